# Table 4's last row. It is also our reading of OAPVNet in Table 2 (section 4.3).
base: proposal.yaml
features: {asr: null, mel: false}
