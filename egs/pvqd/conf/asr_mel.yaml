base: proposal.yaml
features: {ssl: null}
