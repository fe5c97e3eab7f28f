# The default model (docs/default_model.md): every scale, from whatever tasks a recording has.
subsets: [recording]
scales: [grade, roughness, breathiness, asthenia, strain, capev_severity, capev_roughness,
         capev_breathiness, capev_strain, capev_pitch, capev_loudness]
features:
  mel: false
  summaries:
    speech:
      - {model: openai/whisper-tiny, layers: [1, 2, 3], int8: true}
      - {model: openai/whisper-base, layers: [1, 2, 3], int8: true}
    vowel:  # deeper layers encode linguistic content, which a vowel lacks
      - {model: openai/whisper-tiny, layers: [1], int8: true}
      - {model: openai/whisper-base, layers: [1], int8: true}
    copies: 8
    excerpts: 4
    distortions: 3
    rooms: $TRAINING_ROOMS
    test_conditions: true
    conditions_per_visit: 3
    test_rooms: $MEASURED_ROOMS
controls:
  - {name: speechocean762, source: $SPEECHOCEAN762}
ridge: {control_weight: 0.15, standardise_on_controls: true}
evaluation: {protocol: kfold, folds: 5, repeats: 3}
