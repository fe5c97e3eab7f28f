# Overrides that `run.sh --as_paper` applies to every config: the paper's training (section 3.3).
features:
  asr: {pad_to_30s: true}  # only in configs that use Whisper
model: {standardise: false, sigmoid: false, clip: false, dropout: 0}
training:
  encoders: fine_tuned
  frozen_layers: null
  optimiser: sgd
  learning_rate: 1.0e-4
  encoder_learning_rate: null
  momentum: 0.9
  weight_decay: 0
  max_gradient_norm: null
  schedule: plateau
  warmup_epochs: 0
  batch_size: 1
  micro_batch_size: null
  max_epochs: 200
  halve_after_epochs: 4
  stop_after_epochs: 20
  average_epochs: null
  crop_seconds: null
  crop_waveforms: false
  speed_factors: [1]
  balance_classes: false
  threads: null
