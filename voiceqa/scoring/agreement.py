"""Inter-rater and intra-rater reliability (intraclass correlation, ICC), and label noise.

Every function takes `ratings`, one scale's rows of a ratings table, with the columns `visit`,
`rater` and `value`. A rater may have several trials of a visit.
"""

import pandas as pd

from voiceqa.statistics.reliability import (
    PanelRatings,
    estimate_inter_rater_icc,
    estimate_intra_rater_icc,
    group_panel_ratings,
)


def compute_inter_rater_icc(ratings: pd.DataFrame) -> float:
    """Estimate the reliability of a visit's label, as ICC(1,k) over the raters' means."""
    return estimate_inter_rater_icc(_group_ratings(ratings)).average.value


def compute_intra_rater_icc(ratings: pd.DataFrame) -> float:
    """Estimate the reliability of a rater's mean, as ICC(1,k) over that rater's trials."""
    return estimate_intra_rater_icc(_group_ratings(ratings)).average.value


def compute_label_variance(ratings: pd.DataFrame) -> pd.Series:
    """Compute each label's squared standard error: between-rater variance / rater count.

    Returns:
        The variances, indexed by visit, for the visits with at least two raters. Their mean is
        the noise floor: the MSE of a perfect model against the averaged labels.
    """
    by_visit = _compute_rater_means(ratings).groupby("visit")["value"]
    return (by_visit.var() / by_visit.count()).dropna()


def make_leave_one_rater_out_samples(ratings: pd.DataFrame) -> pd.DataFrame:
    """Treat each single trial as a prediction of the other raters' mean.

    Returns:
        The columns `visit`, `label`, `predicted` and `weight`, for the visits with at least two
        raters. The weights of a visit sum to 1.
    """
    means = _compute_rater_means(ratings)
    by_visit = means.groupby("visit")["value"]
    other_rater_count = by_visit.transform("count") - 1
    means["label"] = ((by_visit.transform("sum") - means["value"]) / other_rater_count).round(9)
    samples = ratings.merge(means.loc[other_rater_count > 0, ["visit", "rater", "label"]])
    samples["weight"] = 1 / samples.groupby("visit")["value"].transform("count")
    return samples.rename(columns={"value": "predicted"})[["visit", "label", "predicted", "weight"]]


def _compute_rater_means(ratings: pd.DataFrame) -> pd.DataFrame:
    return ratings.groupby(["visit", "rater"], as_index=False)["value"].mean()


def _group_ratings(ratings: pd.DataFrame) -> PanelRatings:
    return group_panel_ratings(ratings[["visit", "rater", "value"]].itertuples(index=False))
