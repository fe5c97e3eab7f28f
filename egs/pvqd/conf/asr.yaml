base: proposal.yaml
features: {ssl: null, mel: false}
