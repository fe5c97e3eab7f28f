base: improved_6_scales.yaml
scales: [grade]
