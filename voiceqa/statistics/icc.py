"""Intraclass correlations (ICC) with 95% intervals, in Shrout and Fleiss's (1979) notation."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

import numpy as np
from numpy.typing import ArrayLike

from voiceqa.statistics.distributions import compute_f_quantile
from voiceqa.statistics.estimates import MIN_VARIANCE, UPPER_PROBABILITY, Estimate


@dataclass(frozen=True)
class IntraclassCorrelation:
    """The reliability of one rating of a target, and that of the mean of its ratings."""

    single: Estimate = Estimate()  # noqa: RUF009 (immutable)
    average: Estimate = Estimate()  # noqa: RUF009
    target_count: int = 0


def compute_one_way_icc(targets: Iterable[Sequence[float]]) -> IntraclassCorrelation:
    """Compute ICC(1,1) and ICC(1,k), for which the raters may differ between targets.

    Args:
        targets: The ratings of each target, at least one. If their counts differ, k is the
            ANOVA's adjusted mean count and the intervals are approximate.

    Returns:
        NaN with fewer than two targets, if no target has two ratings, or if all means are equal.
    """
    groups = list(targets)
    sizes = np.array([len(group) for group in groups], int)
    between_df = len(groups) - 1
    within_df = int(sizes.sum()) - len(groups)
    if between_df < 1 or within_df < 1:
        return IntraclassCorrelation(target_count=len(groups))
    values = np.concatenate(groups, dtype=float)
    means = np.repeat(np.add.reduceat(values, sizes.cumsum() - sizes) / sizes, sizes)
    mean_square_between = float(((means - values.mean()) ** 2).sum()) / between_df
    mean_square_within = float(((values - means) ** 2).sum()) / within_df
    if mean_square_between < MIN_VARIANCE:
        return IntraclassCorrelation(target_count=len(groups))

    ratio = mean_square_within / mean_square_between  # 1 / F, which stays finite if raters agree
    average = Estimate(
        1 - ratio,
        1 - ratio * compute_f_quantile(UPPER_PROBABILITY, between_df, within_df),
        1 - ratio / compute_f_quantile(UPPER_PROBABILITY, within_df, between_df),
    )
    k = float(len(values) - (sizes**2).sum() / len(values)) / between_df
    return IntraclassCorrelation(_apply_spearman_brown(average, 1 / k), average, len(groups))


def compute_two_way_icc(
    ratings: ArrayLike, sample_weight: ArrayLike | None = None
) -> IntraclassCorrelation:
    """Compute ICC(2,1) and ICC(2,k): two-way random effects, absolute agreement.

    Args:
        ratings: Shape [targets, raters], without missing values.
        sample_weight: Shape [targets]. Their sum, an integer, is taken as the number of targets:
            with 1 / m for each of a subject's m targets, the subject counts once.

    Returns:
        NaN with fewer than two targets or raters, or if all targets' means are equal.
    """
    table = np.atleast_2d(np.asarray(ratings, float))
    weights = np.ones(len(table)) if sample_weight is None else np.asarray(sample_weight, float)
    n = round(weights.sum())
    k = table.shape[1]
    if n < 2 or k < 2 or table.mean(axis=1).var() < MIN_VARIANCE:
        return IntraclassCorrelation(target_count=n if table.size else 0)
    rater_means = weights @ table / n
    target_effects = table.mean(axis=1) - rater_means.mean()
    residuals = table - rater_means - target_effects[:, None]
    error_df = (n - 1) * (k - 1)
    mean_square_targets = k * float(weights @ target_effects**2) / (n - 1)
    mean_square_raters = n * float(rater_means.var(ddof=1))
    mean_square_error = float((weights @ residuals**2).sum()) / error_df
    noise = (k * mean_square_raters + (k * n - k - n) * mean_square_error) / n

    def compute_icc(f_quantile: float) -> float:
        signal = mean_square_targets / f_quantile
        return (signal - mean_square_error) / (signal + noise)

    icc = compute_icc(1)
    # Satterthwaite's approximation of the degrees of freedom.
    rater_term = k * icc * mean_square_raters
    error_term = (n * (1 + (k - 1) * icc) - k * icc) * mean_square_error
    df_denominator = rater_term**2 / (k - 1) + error_term**2 / error_df
    df = (rater_term + error_term) ** 2 / df_denominator if df_denominator else error_df
    single = Estimate(
        icc,
        compute_icc(compute_f_quantile(UPPER_PROBABILITY, n - 1, df)),
        compute_icc(1 / compute_f_quantile(UPPER_PROBABILITY, df, n - 1)),
    )
    return IntraclassCorrelation(single, _apply_spearman_brown(single, k), n)


def _apply_spearman_brown(reliability: Estimate, factor: float) -> Estimate:
    """Convert `reliability` to that of `factor` times as many ratings."""
    converted = []
    for value in astuple(reliability):
        variance = factor * value + (1 - value)
        converted.append(factor * value / variance if variance > 0 else -math.inf)
    return Estimate(*converted)
