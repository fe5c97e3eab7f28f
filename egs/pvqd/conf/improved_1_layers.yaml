# The files improved_<n>_*.yaml are the steps from proposal.yaml to improved.yaml.
base: asr.yaml
features:
  asr: {layers: [1, 2, 3, 4, 5, 6]}
