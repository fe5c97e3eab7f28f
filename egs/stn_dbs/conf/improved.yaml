# The network of egs/pvqd/conf/improved.yaml, for three-class Grade.
scales: [grade]
classes: {names: [mild, moderate, severe], edges: [1, 2]}
features:
  asr: {model: openai/whisper-small, layers: [1, 2, 3, 4, 5, 6]}
  mel: false
  activations: ffn
  pooling: [mean, std]
model: {head: linear_probe}
training:
  loss: ordinal
  optimiser: adam
  learning_rate: 3.0e-5
  schedule: cosine
  warmup_epochs: 1
  batch_size: 16
  max_epochs: 12
  stop_after_epochs: 12
  speed_factors: [0.9, 1, 1.1]
  balance_classes: true
