"""Quantiles of the F and t distributions, since the plain install has no scipy."""

import math
from functools import lru_cache
from itertools import count

_BISECTION_STEPS = 60
_TOLERANCE = 1e-14
_MIN_DENOMINATOR = 1e-300


@lru_cache(maxsize=1024)
def compute_f_quantile(probability: float, numerator_df: float, denominator_df: float) -> float:
    """Invert the F distribution's CDF. The degrees of freedom are > 0, and may be fractional."""
    a, b = numerator_df / 2, denominator_df / 2
    # With x = 1 / (1 + exp(-logit)), which follows a beta distribution, F = exp(logit) * b / a.
    low, high = -200.0, 200.0
    for _ in range(_BISECTION_STEPS):
        logit = (low + high) / 2
        if _compute_beta_cdf(logit, a, b) < probability:
            low = logit
        else:
            high = logit
    return math.exp(high) * b / a


def compute_t_quantile(probability: float, df: float) -> float:
    """Invert the CDF of Student's t distribution with `df` degrees of freedom."""
    squared = compute_f_quantile(abs(2 * probability - 1), 1, df)
    return math.copysign(math.sqrt(squared), probability - 0.5)


def _compute_beta_cdf(logit: float, a: float, b: float) -> float:
    """Compute the regularised incomplete beta function at x = 1 / (1 + exp(-`logit`))."""
    log_x = -math.log1p(math.exp(-logit))
    log_complement = -math.log1p(math.exp(logit))
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    factor = math.exp(a * log_x + b * log_complement - log_beta)
    x = math.exp(log_x)
    if x < (a + 1) / (a + b + 2):  # the continued fraction converges quickly below this point
        return factor / (a * _evaluate_continued_fraction(x, a, b))
    return 1 - factor / (b * _evaluate_continued_fraction(math.exp(log_complement), b, a))


def _evaluate_continued_fraction(x: float, a: float, b: float) -> float:
    """Evaluate the incomplete beta function's 1 + d1 / (1 + d2 / ...), by Lentz's method."""
    value = 1.0
    numerator_ratio = 1.0
    denominator_ratio = 0.0
    for index in count(1):
        m = index // 2
        term = -(a + m) * (a + b + m) if index % 2 else m * (b - m)
        term *= x / ((a + index - 1) * (a + index))
        numerator_ratio = (1 + term / numerator_ratio) or _MIN_DENOMINATOR
        denominator_ratio = 1 / ((1 + term * denominator_ratio) or _MIN_DENOMINATOR)
        step = numerator_ratio * denominator_ratio
        value *= step
        if not abs(step - 1) > _TOLERANCE:  # also true for NaN
            break
    return value
