"""Compute the agreement of a listening test's raters on one scale, and each rater's bias."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

from voiceqa.listening_test.answers import Response
from voiceqa.listening_test.models import Scale
from voiceqa.statistics.estimates import Estimate, compute_std, estimate_mean
from voiceqa.statistics.icc import IntraclassCorrelation, compute_two_way_icc
from voiceqa.statistics.kappa import compute_weighted_kappa
from voiceqa.statistics.reliability import (
    PanelRatings,
    estimate_inter_rater_icc,
    estimate_intra_rater_icc,
    group_panel_ratings,
)

type RatingPairs = list[tuple[float, float]]


@dataclass(frozen=True)
class RaterStatistics:
    """One rater on one scale. But for the `intra_` fields, each item's first trial is used."""

    rater: str
    item_count: int
    mean: float
    std: float
    bias: Estimate  # the mean difference from the other raters' mean of the same item
    difference_std: float
    kappa: float  # with each other rater, averaged
    intra_icc: IntraclassCorrelation
    intra_kappa: float


@dataclass(frozen=True)
class ScaleAgreement:
    """The panel on one scale. A kappa is NaN on a visual analogue scale."""

    scale: Scale
    label_icc: IntraclassCorrelation  # one-way, over the raters' means of all their trials
    one_way_icc: IntraclassCorrelation  # over first trials
    two_way_icc: IntraclassCorrelation  # over first trials of the items that every rater rated
    kappa: float
    intra_icc: IntraclassCorrelation
    intra_kappa: float
    raters: list[RaterStatistics]


def compute_scale_agreement(scale: Scale, responses: Sequence[Response]) -> ScaleAgreement:
    """Compute all statistics of `scale`, from `responses` in the order of the playlists."""
    rated = [response for response in responses if scale.name in response.answer.valid_ratings]
    raters = list(dict.fromkeys(response.rater for response in rated))
    ratings = group_panel_ratings(
        (response.presentation.item_index, response.rater, response.answer.ratings[scale.name])
        for response in rated
    )
    first_trials: PanelRatings = {
        item: {rater: trials[:1] for rater, trials in trials_by_rater.items()}
        for item, trials_by_rater in ratings.items()
    }
    complete_rows = [
        [row[rater][0] for rater in raters] for row in ratings.values() if len(row) == len(raters)
    ]
    return ScaleAgreement(
        scale=scale,
        label_icc=estimate_inter_rater_icc(ratings),
        one_way_icc=estimate_inter_rater_icc(first_trials),
        two_way_icc=compute_two_way_icc(complete_rows),
        kappa=_average_kappas(
            scale, (_pair_raters(ratings, *pair) for pair in combinations(raters, 2))
        ),
        intra_icc=estimate_intra_rater_icc(ratings),
        intra_kappa=_average_kappas(scale, (_pair_trials(ratings, rater) for rater in raters)),
        raters=[_compute_rater_statistics(scale, ratings, rater, raters) for rater in raters],
    )


def _compute_rater_statistics(
    scale: Scale, ratings: PanelRatings, rater: str, raters: Sequence[str]
) -> RaterStatistics:
    rows = {item: row for item, row in ratings.items() if rater in row}
    values = [row[rater][0] for row in rows.values()]
    differences = [
        row[rater][0] - fmean(row[other][0] for other in row if other != rater)
        for row in rows.values()
        if len(row) > 1
    ]
    other_raters = [other for other in raters if other != rater]
    return RaterStatistics(
        rater=rater,
        item_count=len(values),
        mean=fmean(values),
        std=compute_std(values),
        bias=estimate_mean(differences),
        difference_std=compute_std(differences),
        kappa=_average_kappas(scale, (_pair_raters(rows, rater, other) for other in other_raters)),
        intra_icc=estimate_intra_rater_icc({item: {rater: rows[item][rater]} for item in rows}),
        intra_kappa=_average_kappas(scale, [_pair_trials(rows, rater)]),
    )


def _pair_raters(ratings: PanelRatings, first: str, second: str) -> RatingPairs:
    return [
        (row[first][0], row[second][0])
        for row in ratings.values()
        if first in row and second in row
    ]


def _pair_trials(ratings: PanelRatings, rater: str) -> RatingPairs:
    trials = (row.get(rater, []) for row in ratings.values())
    return [(values[0], values[1]) for values in trials if len(values) > 1]


def _average_kappas(scale: Scale, pair_lists: Iterable[RatingPairs]) -> float:
    """Average the defined kappas of `pair_lists`, weighted by the lengths of the lists."""
    kappas = []
    weights = []
    if scale.has_buttons:
        for pairs in pair_lists:
            kappa = compute_weighted_kappa([pair[0] for pair in pairs], [pair[1] for pair in pairs])
            if not math.isnan(kappa):
                kappas.append(kappa)
                weights.append(len(pairs))
    return fmean(kappas, weights) if kappas else math.nan
