base: tiny_frozen.yaml
training: {encoders: fine_tuned}
