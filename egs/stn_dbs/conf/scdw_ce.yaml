# The paper's model for three-class Grade, on frozen, cached features, with Equation 1 as its loss.
scales: [grade]
classes: {names: [mild, moderate, severe], edges: [1, 2]}  # [0, 1], (1, 2], (2, 3]
features:
  asr: {model: openai/whisper-small, layers: [7, 8, 9, 10, 11, 12]}
  ssl: {model: rinna/japanese-hubert-base, layers: [7, 8, 9, 10, 11, 12]}
  mel: true
training:
  loss: scdw_ce
  optimiser: adam
  learning_rate: 1.0e-3
  batch_size: 8
  max_epochs: 7
  halve_after_epochs: 2
  stop_after_epochs: 4
  average_epochs: 2  # a moving average of the weights, which varies less than a checkpoint
  crop_seconds: 1  # a new random crop of each utterance in every epoch, for speed
  balance_classes: true
