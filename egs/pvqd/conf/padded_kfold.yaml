base: padded.yaml
evaluation: {protocol: kfold, folds: 5, repeats: 1}
