"""Analysis of covariance (ANCOVA): differences between groups, adjusted for a baseline."""

import math
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from voiceqa.statistics.estimates import MIN_VARIANCE, Estimate, make_t_estimate


def estimate_adjusted_differences[G: Hashable](
    pairs_by_group: Mapping[G, Sequence[tuple[float, float]]], reference: G
) -> dict[G, Estimate]:
    """Fit `outcome ~ group + baseline` by least squares, with one slope and one error variance.

    Args:
        pairs_by_group: The (baseline, outcome) of each subject. A group may be empty.
        reference: The key of the group that is subtracted.

    Returns:
        Each other group's adjusted mean outcome minus the reference's. It is NaN if either is
        empty, or if the baseline is constant within all groups and differs between the two.
    """
    differences = {group: Estimate() for group in pairs_by_group if group != reference}
    tables = {group: np.array(pairs, float) for group, pairs in pairs_by_group.items() if pairs}
    if reference not in tables:
        return differences
    baselines, outcomes = np.concatenate([rows - rows.mean(axis=0) for rows in tables.values()]).T
    baseline_squares = float(baselines @ baselines)
    has_slope = baseline_squares > MIN_VARIANCE
    slope = float(baselines @ outcomes) / baseline_squares if has_slope else 0.0
    df = len(outcomes) - len(tables) - has_slope
    variance = float(((outcomes - slope * baselines) ** 2).sum()) / df if df else math.nan
    for group in differences.keys() & tables.keys():
        baseline_gap, outcome_gap = tables[group].mean(axis=0) - tables[reference].mean(axis=0)
        leverage = 1 / len(tables[group]) + 1 / len(tables[reference])
        if has_slope:
            leverage += baseline_gap**2 / baseline_squares
        elif baseline_gap**2 > MIN_VARIANCE:
            continue
        difference = float(outcome_gap - slope * baseline_gap)
        differences[group] = make_t_estimate(difference, math.sqrt(variance * leverage), df)
    return differences
