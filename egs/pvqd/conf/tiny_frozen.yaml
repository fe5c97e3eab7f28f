# The frozen counterpart of tiny_fine_tuned.yaml: the paper's optimiser, at a size that a CPU can fine-tune.
base: proposal_sgd.yaml
features:
  asr: {model: openai/whisper-tiny, layers: [1, 2, 3, 4]}
  ssl: null
training: {max_epochs: 15}
