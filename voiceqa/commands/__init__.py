"""The runs of `assess`, `compare`, `embed` and `segment`, from their inputs to their outputs."""
