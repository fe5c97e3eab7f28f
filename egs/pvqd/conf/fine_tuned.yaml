# The paper's architecture and layers, fine-tuned in batches. It is meant for a GPU.
base: proposal.yaml
training:
  encoders: fine_tuned
  frozen_layers: 0  # only the convolutions
  optimiser: adamw
  learning_rate: 1.0e-3
  encoder_learning_rate: 5.0e-5
  weight_decay: 0.01
  max_gradient_norm: 1
  schedule: cosine
  warmup_epochs: 2
  batch_size: 16
  micro_batch_size: 16
  max_epochs: 15
  stop_after_epochs: 15
  crop_waveforms: true
  crop_seconds: 1.98  # the 99 frames of the shortest chunk, so that all crops share one batch
