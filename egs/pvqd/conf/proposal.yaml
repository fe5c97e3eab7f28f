# The paper's model on frozen, cached features, with an optimiser that converges in minutes.
subsets: [speech, vowel]
scales: [grade]
features:
  asr: {model: openai/whisper-small, layers: [7, 8, 9, 10, 11, 12]}
  ssl: {model: facebook/hubert-base-ls960, layers: [7, 8, 9, 10, 11, 12]}
  mel: true
model:
  head: adapter_lstm
  adapter_size: 120
  lstm_size: 16
training:
  loss: mae
  optimiser: adam
  learning_rate: 1.0e-3
  batch_size: 8
  max_epochs: 7
  halve_after_epochs: 2
  stop_after_epochs: 4
  average_epochs: 2  # a moving average of the weights, which varies less than a checkpoint
  crop_seconds: 1  # a new random crop of each utterance in every epoch, for speed
