"""An estimate with its confidence interval, and the mean, SD and effect size of a sample."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from voiceqa.statistics.distributions import compute_t_quantile

UPPER_PROBABILITY = 0.975  # of a two-sided 95% interval
MIN_VARIANCE = 1e-20  # anything below it is rounding error


@dataclass(frozen=True)
class Estimate:
    """A statistic and the limits of its 95% confidence interval. Each is NaN if undefined."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


def compute_std(values: ArrayLike) -> float:
    """Compute the sample standard deviation, which needs two `values`."""
    array = np.asarray(values, float)
    return float(array.std(ddof=1)) if array.size > 1 else math.nan


def estimate_mean(values: ArrayLike) -> Estimate:
    """Estimate the mean of independent `values`, such as paired differences, with a t interval."""
    array = np.asarray(values, float)
    if not array.size:
        return Estimate()
    standard_error = compute_std(array) / math.sqrt(array.size)
    return make_t_estimate(float(array.mean()), standard_error, array.size - 1)


def make_t_estimate(value: float, standard_error: float, df: int) -> Estimate:
    """Return `value` with its t interval, which is NaN if `df` is 0."""
    margin = compute_t_quantile(UPPER_PROBABILITY, df) * standard_error if df else math.nan
    return Estimate(value, value - margin, value + margin)


def compute_effect_size(differences: ArrayLike) -> float:
    """Compute Cohen's d_z: the mean of paired `differences` over their SD. NaN if all are equal."""
    std = compute_std(differences)
    return estimate_mean(differences).value / std if std**2 > MIN_VARIANCE else math.nan
