# The paper's optimiser, on the same cached features. It needs many more epochs.
base: proposal.yaml
training:
  average_epochs: null
  crop_seconds: null
  optimiser: sgd
  learning_rate: 1.0e-4
  momentum: 0.9
  batch_size: 1
  max_epochs: 200
  halve_after_epochs: 4
  stop_after_epochs: 20
