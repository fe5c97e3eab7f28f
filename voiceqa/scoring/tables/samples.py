"""Helpers for tables of predictions with the columns `<scale>`, `_label`, `_low` and `_high`."""

import pandas as pd


def to_samples(predictions: pd.DataFrame, scale: str) -> pd.DataFrame:
    """Return the rated rows in the form that the bootstrap takes."""
    samples = predictions[["patient", "repeat"]]
    labels = predictions[f"{scale}_label"]
    return samples.assign(label=labels, predicted=predictions[scale]).dropna()


def format_coverage(predictions: pd.DataFrame, scale: str) -> str:
    """Format the fraction of labels inside their prediction interval."""
    rated = predictions.dropna(subset=f"{scale}_label")
    is_covered = rated[f"{scale}_label"].between(rated[f"{scale}_low"], rated[f"{scale}_high"])
    return f"{is_covered.mean():.0%}" if len(is_covered) else "-"
