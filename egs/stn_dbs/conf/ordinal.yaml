# Like Equation 1, this loss penalises distant classes more; unlike it, it always has a gradient.
base: scdw_ce.yaml
training: {loss: ordinal}
