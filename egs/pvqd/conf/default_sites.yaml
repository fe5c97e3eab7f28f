# Leave-one-site-out cross-validation: each site is tested by a model trained on the others.
base: default.yaml
evaluation: {protocol: sites, repeats: 1}
features:
  summaries: {test_conditions: false, test_rooms: ""}
