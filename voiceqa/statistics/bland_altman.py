"""Bland and Altman's limits of agreement between two methods of measurement."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from voiceqa.statistics.estimates import UPPER_PROBABILITY, Estimate, compute_std, estimate_mean


@dataclass(frozen=True)
class LimitsOfAgreement:
    bias: Estimate  # the mean difference
    std: float  # of a single difference
    low: float  # 95% of single differences lie between `low` and `high`, if they are normal
    high: float


def compute_limits_of_agreement(subjects: Iterable[Sequence[float]]) -> LimitsOfAgreement:
    """Compute the bias and its limits, with equal weight for each subject.

    Args:
        subjects: The differences between the methods for each subject, at least one. Their
            variance is the sum of that between and that within subjects.
    """
    groups = [np.asarray(differences, float) for differences in subjects]
    means = [group.mean() for group in groups]
    bias = estimate_mean(means)
    # A mean of m differences has 1 / m of the variance within, and `var` estimates the remainder.
    remaining_variance = sum(group.var() for group in groups) / max(1, len(groups))
    std = math.sqrt(compute_std(means) ** 2 + remaining_variance)
    margin = NormalDist().inv_cdf(UPPER_PROBABILITY) * std
    return LimitsOfAgreement(bias, std, bias.value - margin, bias.value + margin)
