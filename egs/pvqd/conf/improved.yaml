# A network that rates better than the paper's frozen one, and trains on a CPU.
# `run.sh --table improved_steps` shows what each departure from proposal.yaml contributes.
subsets: [speech, vowel]
scales: [grade, roughness, breathiness, asthenia, strain]
features:
  asr: {model: openai/whisper-small, layers: [1, 2, 3, 4, 5, 6]}
  mel: false
  activations: ffn
  pooling: [mean, std]
model: {head: linear_probe, sigmoid: true}
training:
  loss: mse
  optimiser: adam
  learning_rate: 3.0e-5  # Adam moves each of 36,864 weights per scale by about this much
  schedule: cosine
  warmup_epochs: 1
  batch_size: 16
  max_epochs: 12
  stop_after_epochs: 12
  speed_factors: [0.9, 1, 1.1]
