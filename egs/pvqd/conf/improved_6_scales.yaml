base: improved.yaml
training: {speed_factors: [1]}
