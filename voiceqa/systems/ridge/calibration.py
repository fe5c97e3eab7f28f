"""Fit a regressor's `Calibration` on its leave-one-patient-out predictions."""

from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from voiceqa.config.ridge import RidgeConfig
from voiceqa.systems.conformal import COVERAGE, compute_conformal_quantile
from voiceqa.systems.predictor import FloatArray
from voiceqa.systems.ridge.kernel_ridge import SampleGroups, fit_kernel_ridge
from voiceqa.systems.ridge.model import (
    INTERVAL_KNOTS,
    Calibration,
    QualityFeatures,
    compute_error_scale,
    compute_rbf_kernel,
    to_logits,
)

LANDMARK_COUNT = 96
LANDMARK_STD = 0.1
DURATION_ALPHA = 1  # the ridge penalty of the duration correction
# Few training examples are noisy or outliers, so the data may not show that these add variance.
MIN_VARIANCE_COEF = 0.2
MIN_SHIFT_STD = 0.02  # normalised; likewise for the shift by a condition at its limit
MIN_TWO_SIDED_PATIENTS = 50  # with fewer, each 5% tail would rest on one or two patients
KNOT_BANDWIDTH = 0.2  # the std, in normalised ratings, of the weights about an interval knot


def fit_calibration(
    loo_logits: FloatArray,
    labels: FloatArray,
    quality: QualityFeatures,
    groups: SampleGroups,
    config: RidgeConfig,
) -> Calibration:
    """Fit the duration correction, the cross-scale correction and the conformal intervals.

    Args:
        loo_logits: [rows, scales], the regressor's leave-one-patient-out predictions.
        labels: [examples, scales], normalised ratings, with NaN if unrated.
        quality: That of each row.
        groups: The example of each row, and the patient of each example.
        config: The ridge penalty of the cross-scale correction, and the type of the intervals.
    """
    example_count = groups.example_count
    scale_count = labels.shape[1]
    task_count = quality.seconds.shape[1]
    row_labels = labels[groups.source_indices]
    calibration = Calibration(
        median_seconds=np.median(quality.seconds[:example_count], axis=0),
        median_mean_square=np.median(quality.feature_mean_square[:example_count], axis=0) + 1e-6,
        duration_coef=np.zeros((task_count, 2, scale_count)),
        landmarks=make_landmarks(scale_count),
        landmark_coef=np.zeros((LANDMARK_COUNT, scale_count)),
        intercept=np.zeros(scale_count),
        variance_coef=np.zeros(0),
        interval_factors=np.zeros(0),
        shift_coef=np.zeros((1, scale_count)),
    )

    # Only the first task counts: beside speech, a vowel's duration mostly identifies the site.
    deficit = calibration.compute_duration_deficit(quality) * (np.arange(task_count) == 0)
    duration_coef = _fit_duration_coef(loo_logits, to_logits(row_labels), deficit)
    calibration = replace(calibration, duration_coef=duration_coef)
    ratings = calibration.apply_duration_correction(loo_logits, quality)

    # Kernel ridge with a Nystroem approximation, so that no patient's ratings are stored.
    landmarks = calibration.landmarks
    inverse_gram = np.linalg.pinv(compute_rbf_kernel(landmarks, landmarks), 1e-6, hermitian=True)
    kernel_values = compute_rbf_kernel(ratings[:example_count], landmarks)
    kernel = kernel_values @ inverse_gram @ kernel_values.T
    correction = fit_kernel_ridge(
        lambda row: kernel[row],
        _remove_first_scale_component(labels - ratings[:example_count]),
        SampleGroups(groups.patients, np.arange(example_count), np.ones(example_count)),
        alphas=np.array([config.correction_penalty]),
    )
    landmark_coef = inverse_gram @ kernel_values.T @ correction.dual_coef
    calibration = replace(calibration, landmark_coef=landmark_coef, intercept=correction.intercept)
    ratings = (ratings + correction.loo_predictions[groups.source_indices]).clip(0, 1)

    variance_coef = _fit_variance_coef(
        (row_labels - ratings) / compute_error_scale(ratings),
        calibration.compute_variance_features(quality),
    )
    calibration = replace(calibration, variance_coef=variance_coef)
    errors = (row_labels - ratings) / calibration.estimate_error_std(ratings, quality)
    patient_count = len(set(groups.patients))
    if config.two_sided_intervals and patient_count >= MIN_TWO_SIDED_PATIENTS:
        factors = fit_two_sided_factors(errors, ratings, patient_count)
    else:
        quantiles = compute_conformal_quantile(errors, patient_count)
        factors = np.tile(quantiles, (2, len(INTERVAL_KNOTS), 1))
    calibration = replace(calibration, interval_factors=factors)
    if quality.conditions.size:
        calibration = replace(calibration, shift_coef=_fit_shift_coef(ratings, quality, groups))
    return calibration


def fit_two_sided_factors(
    errors: FloatArray, ratings: FloatArray, patient_count: int
) -> FloatArray:
    """Compute each tail's conformal quantile among the rows that are rated near each knot.

    Args:
        errors: [rows, scales], standardised, with NaN if unrated.
        ratings: [rows, scales], the normalised predictions.
        patient_count: The number of independent samples among the rows.

    Returns:
        [(below, above), knots, scales].
    """
    tail = (1 - COVERAGE * (1 + 1 / patient_count)) / 2
    factors = np.zeros((2, len(INTERVAL_KNOTS), errors.shape[1]))
    for scale, is_rated in enumerate(~np.isnan(errors.T)):
        for knot, centre in enumerate(INTERVAL_KNOTS):
            weights = np.exp(-0.5 * ((ratings[is_rated, scale] - centre) / KNOT_BANDWIDTH) ** 2)
            low, high = np.quantile(
                errors[is_rated, scale], [tail, 1 - tail], weights=weights, method="inverted_cdf"
            )
            factors[:, knot, scale] = -low, high
    return factors.clip(0)


def _fit_shift_coef(
    ratings: FloatArray, quality: QualityFeatures, groups: SampleGroups
) -> FloatArray:
    """Regress the squared shift of each view's [rows, scales] ratings from its clean view's.

    Returns [features, scales]. A constant and the effect of cropping are fitted too, and dropped.
    """
    sources = groups.source_indices
    is_view = np.arange(len(sources)) >= groups.example_count
    inverse_seconds = 1 / quality.seconds[:, 0]
    cropping = (inverse_seconds - inverse_seconds[sources]).clip(0)
    inputs = np.column_stack([np.ones(len(sources)), cropping, quality.shift_features])
    squares = (ratings - ratings[sources]) ** 2
    # A crop's squared shift is large and heavy-tailed, so it keeps its low weight in the fit.
    row_scales = np.sqrt(groups.sample_weight * is_view)[:, None]
    coefs = [nnls(row_scales * inputs, column)[0][2:] for column in (row_scales * squares).T]
    return np.transpose(coefs).clip(min=MIN_SHIFT_STD**2)


def make_landmarks(scale_count: int) -> FloatArray:
    """Sample [landmarks, scales] near the diagonal where all scales agree, as most voices do."""
    scatter = np.random.default_rng(0).normal(0, LANDMARK_STD, (LANDMARK_COUNT, scale_count))
    return (np.linspace(0, 0.95, LANDMARK_COUNT)[:, None] ** 1.3 + scatter).clip(0, 1)


def _fit_duration_coef(logits: FloatArray, targets: FloatArray, deficit: FloatArray) -> FloatArray:
    """Ridge-regress each scale's errors on the duration deficit, alone and times the logit.

    `logits` and `targets` are [rows, scales], and `deficit` is [rows, tasks].
    Returns [tasks, (offset, gain), scales].
    """
    coefs = []
    for predicted, target in zip(logits.T, targets.T, strict=True):
        is_rated = ~np.isnan(target)
        inputs = np.stack([deficit, deficit * predicted[:, None]], axis=2)[is_rated]
        inputs = inputs.reshape(len(inputs), -1)
        gram = inputs.T @ inputs + DURATION_ALPHA * np.eye(inputs.shape[1])
        coef = np.linalg.solve(gram, inputs.T @ (target - predicted)[is_rated])
        coefs.append(coef.reshape(-1, 2))
    return np.stack(coefs, axis=2)


def _fit_variance_coef(errors: FloatArray, variance_features: FloatArray) -> FloatArray:
    """Regress the squared [rows, scales] errors on [rows, features] by non-negative least squares.

    Returns [features], the coefficients relative to the intercept.
    """
    squares = errors**2 / (np.nanmean(errors**2, axis=0) + 1e-12)
    is_rated = ~np.isnan(squares).all(axis=1)
    inputs = np.column_stack([np.ones(len(variance_features)), variance_features])[is_rated]
    intercept, *coef = nnls(inputs, np.nanmean(squares[is_rated], axis=1))[0]
    return (np.array(coef) / max(intercept, 0.2)).clip(min=MIN_VARIANCE_COEF)


def _remove_first_scale_component(errors: FloatArray) -> FloatArray:
    """Project the first scale's errors out of the [examples, scales] errors.

    Correcting overall severity would learn the training sites' case mix, and not generalise.
    """
    imputed = np.nan_to_num(errors)
    first = imputed[:, :1]
    return errors - first * (first.T @ imputed) / (first.T**2 @ ~np.isnan(errors) + 1e-12)
