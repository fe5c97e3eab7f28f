base: improved_5_ffn.yaml
features: {activations: hidden}
training: {learning_rate: 1.0e-4}
