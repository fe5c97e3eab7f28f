base: ordinal.yaml
evaluation: {protocol: kfold, folds: 5}
