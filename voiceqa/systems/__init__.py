"""The model families, behind the protocols `System` and `Predictor`. See `registry.py`."""
