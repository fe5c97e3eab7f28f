# Table 3: one model for all five scales.
base: proposal.yaml
scales: [grade, roughness, breathiness, asthenia, strain]
