# The default model (docs/default_model.md). It is fitted on Grade itself, which is then binned.
scales: [grade]
classes: {names: [mild, moderate, severe], edges: [1, 2]}
features:
  mel: false
  summaries:
    speech: &encoders  # unused, since the corpus has no speech
      - {model: openai/whisper-tiny, layers: [1], int8: true}
      - {model: openai/whisper-base, layers: [1], int8: true}
    vowel: *encoders
    vowels: [vowel]  # the task name of concatenated vowels
