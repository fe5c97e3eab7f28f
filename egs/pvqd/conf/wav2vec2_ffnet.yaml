# Table 2's second baseline, in our reading: the same into a feed-forward network.
base: wav2vec2.yaml
model: {head: pooled_ffnet}
