base: improved_3_std.yaml
features: {pooling: [mean]}
training: {learning_rate: 1.5e-4}
