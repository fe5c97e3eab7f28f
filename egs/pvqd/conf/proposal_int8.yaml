# Encoders quantised to int8: stage 3 is faster, and its features differ slightly from the paper's.
base: proposal.yaml
features:
  asr: {int8: true}
  ssl: {int8: true}
