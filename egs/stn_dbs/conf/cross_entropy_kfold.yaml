base: cross_entropy.yaml
evaluation: {protocol: kfold, folds: 5}
