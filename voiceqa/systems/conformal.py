"""Conformal prediction: calibrate 90% conformal intervals on the errors of held-out patients."""

import numpy as np

from voiceqa.systems.predictor import FloatArray

COVERAGE = 0.9
MIN_CALIBRATION_PATIENTS = 9  # the smallest n for which COVERAGE * (n + 1) / n <= 1


def compute_conformal_quantile(errors: FloatArray, patient_count: int | None = None) -> FloatArray:
    """Compute the quantile 0.9 (n + 1) / n of each scale's absolute errors.

    Args:
        errors: [samples, scales], with NaN where a sample has no rating.
        patient_count: An upper bound on n, since the samples of one patient are not independent.

    Returns:
        [scales], the half-width that covers a new sample's error with probability `COVERAGE`.
    """
    quantiles = []
    for scale_errors in errors.T:
        scores = np.abs(scale_errors[~np.isnan(scale_errors)])
        sample_count = min(len(scores), patient_count or len(scores))
        quantiles.append(np.quantile(scores, min(1, COVERAGE * (1 + 1 / sample_count))))
    return np.array(quantiles)


def compute_variation(repeatability: FloatArray, shift: FloatArray) -> FloatArray:
    """Compute the 90% quantile of the difference between two recordings like one that was rated.

    Args:
        repeatability: That quantile for two repetitions under the same conditions.
        shift: The 90% quantile of the shift by the recording's conditions, which each one has.
    """
    return np.sqrt(repeatability**2 + 2 * shift**2)
