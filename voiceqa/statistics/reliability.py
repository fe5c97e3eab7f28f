"""The reliability of a panel's ratings on one scale, in which any rating may be missing."""

from collections.abc import Hashable, Iterable
from statistics import fmean

from voiceqa.statistics.icc import IntraclassCorrelation, compute_one_way_icc

# By visit and then by rater, the value of each trial.
type PanelRatings = dict[Hashable, dict[Hashable, list[float]]]


def group_panel_ratings(rows: Iterable[tuple[Hashable, Hashable, float]]) -> PanelRatings:
    """Group (visit, rater, value) rows. A rater's trials of a visit stay in the order of `rows`."""
    ratings: PanelRatings = {}
    for visit, rater, value in rows:
        ratings.setdefault(visit, {}).setdefault(rater, []).append(value)
    return ratings


def estimate_inter_rater_icc(ratings: PanelRatings) -> IntraclassCorrelation:
    """Compute the one-way ICC over the raters' means. `average` is that of a visit's label."""
    return compute_one_way_icc(
        [fmean(trials) for trials in trials_by_rater.values()]
        for trials_by_rater in ratings.values()
    )


def estimate_intra_rater_icc(ratings: PanelRatings) -> IntraclassCorrelation:
    """Compute the one-way ICC over the trials of each visit that a rater rated more than once."""
    return compute_one_way_icc(
        trials
        for trials_by_rater in ratings.values()
        for trials in trials_by_rater.values()
        if len(trials) > 1
    )
