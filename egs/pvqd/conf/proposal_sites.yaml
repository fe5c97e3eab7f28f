base: proposal.yaml
evaluation: {protocol: sites}
