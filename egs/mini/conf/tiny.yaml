# A reduced version of the paper's model: Whisper-tiny and mel, without an SSL encoder.
subsets: [speech, vowel]
scales: [grade]
features:
  asr: {model: openai/whisper-tiny, layers: [1, 2, 3, 4]}
  mel: true
model:
  dropout: 0.3
training:
  learning_rate: 2.0e-3
  batch_size: 4
  max_epochs: 15
  average_epochs: 2
