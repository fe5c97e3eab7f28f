base: proposal.yaml
features: {asr: null}
