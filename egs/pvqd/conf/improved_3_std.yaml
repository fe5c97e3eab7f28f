base: improved_4_sigmoid.yaml
model: {sigmoid: false}
training: {learning_rate: 7.0e-5}
