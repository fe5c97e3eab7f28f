# The half of each encoder that the paper leaves out.
base: proposal.yaml
features:
  asr: {layers: [1, 2, 3, 4, 5, 6]}
  ssl: {layers: [1, 2, 3, 4, 5, 6]}
