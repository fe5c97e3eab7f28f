# What `run.sh --table NAME` trains and prints. `paper` holds the figures of Dang et al. (2024).
tables:
  "1":
    title: "Table 1: the sets"
    layout: sizes
    paper: {"": [247, 60, 79, 20, 71, 17]}

  "5":
    title: "Table 5: three-class Grade"
    note: The paper's figures are for its private corpus, and compare with ours only on that.
    layout: classes
    figures: [confusion, cases, curves]
    rows:
      - label: SCDW-CE
        conf: scdw_ce.yaml
        paper:  # precision, recall and F1, each as in the columns; then accuracy at both levels
          "": [0.452, 0.488, 0.543, 0.642, 0.528, 0.437, 0.606, 0.529,
               0.442, 0.414, 0.526, 0.530, 0.437, 0.529]
      - {label: Cross-entropy, conf: cross_entropy.yaml}
      - {label: Ordinal, conf: ordinal.yaml}
      - {label: Improved network, conf: improved.yaml}

  kfold:
    title: The three losses, the improved network and the default model, by cross-validation
    layout: classes
    figures: [confusion]
    rows:
      - {label: SCDW-CE, conf: scdw_ce_kfold.yaml}
      - {label: Cross-entropy, conf: cross_entropy_kfold.yaml}
      - {label: Ordinal, conf: ordinal_kfold.yaml}
      - {label: Improved network, conf: improved_kfold.yaml}
      - {label: Default model, conf: default_kfold.yaml}
