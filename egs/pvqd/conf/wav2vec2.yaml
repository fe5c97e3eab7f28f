# Table 2's first baseline, in our reading: the last layer, averaged, into a linear layer.
base: proposal.yaml
features:
  asr: null
  ssl: {model: facebook/wav2vec2-base, layers: [12]}
  mel: false
model: {head: pooled_linear}
