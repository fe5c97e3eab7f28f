# Unlike Equation 1, this loss has a gradient for correct predictions too.
base: scdw_ce.yaml
training: {loss: cross_entropy}
