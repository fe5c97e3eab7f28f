base: scdw_ce.yaml
evaluation: {protocol: kfold, folds: 5}
