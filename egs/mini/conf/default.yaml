# A reduced default model (docs/default_model.md).
subsets: [recording]
scales: [grade, roughness, breathiness]
features:
  mel: false
  summaries:
    speech: [{model: openai/whisper-tiny, layers: [1]}]
    vowel: [{model: openai/whisper-tiny, layers: [1]}]
    copies: 1
