base: default.yaml
evaluation: {protocol: kfold, folds: 5}
