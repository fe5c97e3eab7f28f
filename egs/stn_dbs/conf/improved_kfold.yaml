base: improved.yaml
evaluation: {protocol: kfold, folds: 5}
