"""Split-half repeatability, from the held-out predictions for two halves of each visit."""

import pandas as pd

from voiceqa.systems.conformal import compute_conformal_quantile

MIN_REPEATABILITY_VISITS = 5  # with predictions for both halves


def compute_repeatability(
    halves: tuple[pd.DataFrame, ...], outputs: list[str]
) -> dict[str, dict[str, float]]:
    """Compute the 90% quantile of held-out split-half differences, by input type and output."""
    first, second = (half.groupby(["heard", "repeat", "visit"])[outputs].mean() for half in halves)
    variation = {}
    for input_type, differences in (first - second).dropna().groupby("heard"):
        if differences.index.get_level_values("visit").nunique() >= MIN_REPEATABILITY_VISITS:
            margins = compute_conformal_quantile(differences.to_numpy()).round(4).tolist()
            variation[input_type] = dict(zip(outputs, margins, strict=True))
    return variation
