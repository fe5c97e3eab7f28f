"""Shrinkage for domain adaptation: weight the fitted residual by its leave-one-out gain."""

from dataclasses import dataclass

import numpy as np

from voiceqa.systems.predictor import FloatArray
from voiceqa.systems.ridge.kernel_ridge import Mask


@dataclass(frozen=True)
class Shrinkage:
    """The adapted logits are base_logits + residual_weight * residual + offset."""

    residual_weight: FloatArray  # [scales], from 0 to 1
    offset: FloatArray  # [scales]


def fit_shrinkage(
    errors: FloatArray, loo_residuals: FloatArray, base_logits: FloatArray, is_shared: Mask
) -> Shrinkage:
    """Regress the base model's errors on the leave-one-out residuals, and shrink the fit.

    Args:
        errors: [examples, scales], the target logits minus `base_logits`; NaN if unrated.
        loo_residuals: [examples, scales], the leave-one-patient-out predictions of `errors`.
        base_logits: [examples, scales], the base model's predictions.
        is_shared: [scales], whether the base model has the scale. If not, there is no prediction
            to shrink towards, and the residual keeps the weight 1.
    """
    residual_weights = np.ones(len(is_shared))
    offsets = np.zeros(len(is_shared))
    for scale in np.flatnonzero(is_shared):
        is_rated = ~np.isnan(errors[:, scale])
        error = errors[is_rated, scale]
        residual = loo_residuals[is_rated, scale]
        # Near the ends of a scale, a large error in the logit is a small error in the rating.
        sample_weight = np.cosh(base_logits[is_rated, scale] / 2) ** -4
        mean_error = np.average(error, weights=sample_weight)
        mean_residual = np.average(residual, weights=sample_weight)
        slope = _fit_shrunk_slope(residual - mean_residual, error - mean_error, sample_weight)
        intercept = _fit_shrunk_slope(np.ones(len(error)), error, sample_weight)
        residual_weights[scale] = np.clip(slope, 0, 1)
        offsets[scale] = intercept - residual_weights[scale] * mean_residual
    return Shrinkage(residual_weights, offsets)


def _fit_shrunk_slope(x: FloatArray, y: FloatArray, sample_weight: FloatArray) -> float:
    """Fit the slope of y on x with James-Stein shrinkage: within one standard error, it is 0."""
    sum_of_squares = sample_weight @ x**2 + 1e-12
    slope = float(sample_weight @ (x * y) / sum_of_squares)
    variance = float(np.sum((sample_weight * x * (y - slope * x)) ** 2) / sum_of_squares**2)
    return slope * max(0, 1 - variance / (slope**2 + 1e-12))
