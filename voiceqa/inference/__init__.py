"""Inference with a packed model: the `Assessor`, its pipeline, its inputs and its results."""
