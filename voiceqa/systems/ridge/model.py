"""The default model: from pooled features to ratings with 90% intervals. It needs only numpy.

There is one regressor for speech, one for a vowel and one for both. Each is a linear map to the
logits of the ratings, followed by a calibration: a duration correction, a cross-scale correction
and conformal intervals. A regressor may blend two such maps by the estimated reverberation.
A normalised rating is a rating rescaled to [0, 1].
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from voiceqa.data.class_labels import compute_bin_probabilities, to_probabilities
from voiceqa.systems.predictor import FloatArray
from voiceqa.systems.ridge.conditions import (
    ConditionEstimator,
    compute_blend_weight,
    compute_condition_features,
)
from voiceqa.systems.ridge.features import POOLED_TASKS, PooledFeatures, TaskFeatures

REGRESSOR_TASKS = {"both": POOLED_TASKS, "speech": ("speech",), "vowel": ("vowel",)}

# Stored weights depend on these constants and on `compute_error_scale`. A change to one of them
# requires a new `serialisation.FORMAT_VERSION`.
ARCSINH_GAIN = 1.5  # arcsinh limits the influence of an outlying feature
LOGIT_MARGIN = 0.12  # lets a finite logit reach the ends of a scale
RBF_GAMMA = 3
MIN_DURATION_SECONDS = 0.7  # shorter durations are clipped to this
INTERVAL_KNOTS = np.linspace(0, 1, 5)  # the normalised ratings at which interval factors are stored
NORMAL_90_PERCENT_QUANTILE = 1.645  # of the absolute value

type ScaleRanges = dict[str, tuple[float, float]]  # each scale's lowest and highest rating


def to_logits(normalised_ratings: FloatArray) -> FloatArray:
    """Apply the logit transform, with `LOGIT_MARGIN`, to ratings in [0, 1]."""
    return np.log((normalised_ratings + LOGIT_MARGIN) / (1 + LOGIT_MARGIN - normalised_ratings))


def to_normalised_ratings(logits: FloatArray) -> FloatArray:
    """Invert `to_logits`, and clip the result to [0, 1]."""
    return (0.5 + (0.5 + LOGIT_MARGIN) * np.tanh(logits / 2)).clip(0, 1)


def compute_rbf_kernel(normalised_ratings: FloatArray, landmarks: FloatArray) -> FloatArray:
    """Compute exp(-gamma |x - y|^2) as [rows, landmarks].

    The arguments are [rows, scales] and [landmarks, scales].
    """
    return np.exp(-RBF_GAMMA * ((normalised_ratings[:, None] - landmarks) ** 2).sum(axis=2))


def compute_error_scale(normalised_ratings: FloatArray) -> FloatArray:
    """Compute the relative std of a rating's error, which is largest in the middle of a scale."""
    return np.sqrt(normalised_ratings * (1 - normalised_ratings) + 0.03)


@dataclass(frozen=True)
class Standardiser:
    """Standardises one task's features, and compresses outliers with arcsinh."""

    mean: FloatArray  # [features]
    std: FloatArray  # [features]

    def __call__(self, vectors: FloatArray) -> FloatArray:
        scaled = vectors - self.mean
        scaled *= ARCSINH_GAIN / self.std
        return np.arcsinh(scaled, out=scaled)


@dataclass(frozen=True)
class QualityFeatures:
    """The duration and quality of a regressor's input. The first three are [samples, tasks]."""

    seconds: FloatArray
    snr_db: FloatArray
    feature_mean_square: FloatArray  # of the standardised features; high for an outlier
    # [samples, features], from `compute_condition_features`; no columns without an estimator.
    conditions: FloatArray

    @classmethod
    def from_tasks(
        cls,
        tasks: Sequence[TaskFeatures],
        standardised: Sequence[FloatArray],
        estimates: FloatArray | None,
    ) -> Self:
        """Describe one sample by its tasks, their standardised vectors and its `estimates`."""
        values = [
            (task.seconds, task.snr_db, vector @ vector / len(vector))
            for task, vector in zip(tasks, standardised, strict=True)
        ]
        conditions: FloatArray = np.zeros((1, 0))
        if estimates is not None:
            bandwidth_hz = np.array([tasks[0].bandwidth_hz])
            conditions = compute_condition_features(estimates[None], bandwidth_hz)
        seconds, snr_db, mean_squares = np.array(values).T[:, None]
        return cls(seconds, snr_db, mean_squares, conditions)

    @property
    def noise(self) -> FloatArray:
        """The [samples] noise level, which is 1 at an SNR of 15 dB."""
        return 10 ** ((15 - self.snr_db.min(axis=1).clip(min=10)) / 15)

    @property
    def shift_features(self) -> FloatArray:
        """The [samples, features] by which a recording's conditions can shift its ratings."""
        return np.column_stack([self.noise, self.conditions])


@dataclass(frozen=True)
class Calibration:
    """Converts a regressor's logits to ratings with intervals, given the input's quality."""

    median_seconds: FloatArray  # [tasks], over the training examples
    median_mean_square: FloatArray  # [tasks], over the training examples
    duration_coef: FloatArray  # [tasks, (offset, gain), scales], of the duration correction
    landmarks: FloatArray  # [landmarks, scales], the RBF centres of the cross-scale correction
    landmark_coef: FloatArray  # [landmarks, scales], its coefficients
    intercept: FloatArray  # [scales], its intercept
    variance_coef: FloatArray  # [features], of `compute_variance_features`
    # [(below, above), knots, scales]: conformal quantiles of the standardised errors.
    interval_factors: FloatArray
    # [features, scales], of `QualityFeatures.shift_features`; zeros without an estimator.
    shift_coef: FloatArray

    def __call__(self, logits: FloatArray, quality: QualityFeatures) -> FloatArray:
        """Map [samples, scales] logits to normalised [samples, (rating, low, high), scales]."""
        ratings = self.apply_cross_scale_correction(self.apply_duration_correction(logits, quality))
        distances = np.abs(ratings[..., None] - INTERVAL_KNOTS) / INTERVAL_KNOTS[1]
        factors = np.einsum("vsk,dks->dvs", (1 - distances).clip(0), self.interval_factors)
        below, above = factors * self.estimate_error_std(ratings, quality)
        return np.stack([ratings, ratings - below, ratings + above], axis=1).clip(0, 1)

    def estimate_shift(self, quality: QualityFeatures) -> FloatArray:
        """Estimate the 90% quantile of the conditions' shift: normalised [samples, scales]."""
        return NORMAL_90_PERCENT_QUANTILE * np.sqrt(quality.shift_features @ self.shift_coef)

    def compute_duration_deficit(self, quality: QualityFeatures) -> FloatArray:
        """Compute max(0, 1 / seconds - 2 / median_seconds) as [samples, tasks], in 1/s."""
        return (1 / quality.seconds.clip(min=MIN_DURATION_SECONDS) - 2 / self.median_seconds).clip(
            0
        )

    def apply_duration_correction(self, logits: FloatArray, quality: QualityFeatures) -> FloatArray:
        """Remove a short input's bias from [samples, scales] logits; return normalised ratings."""
        offsets, gains = np.einsum(
            "vt,tks->kvs", self.compute_duration_deficit(quality), self.duration_coef
        )
        return to_normalised_ratings(logits + offsets + gains * logits)

    def apply_cross_scale_correction(self, ratings: FloatArray) -> FloatArray:
        """Correct each of the [samples, scales] normalised ratings, using the other scales."""
        correction = compute_rbf_kernel(ratings, self.landmarks) @ self.landmark_coef
        return (ratings + correction + self.intercept).clip(0, 1)

    def compute_variance_features(self, quality: QualityFeatures) -> FloatArray:
        """Compute [samples, features]: duration deficits, noise, outlier score and conditions."""
        outlier_score = (
            (quality.feature_mean_square / self.median_mean_square - 1).clip(0).mean(axis=1)
        )
        deficit = self.compute_duration_deficit(quality)
        return np.column_stack([deficit, quality.noise, outlier_score, quality.conditions])

    def estimate_error_std(self, ratings: FloatArray, quality: QualityFeatures) -> FloatArray:
        """Estimate the relative std of the error of [samples, scales] normalised ratings."""
        variance_factor = 1 + self.compute_variance_features(quality) @ self.variance_coef
        return compute_error_scale(ratings) * np.sqrt(variance_factor)[:, None]


@dataclass(frozen=True)
class Regressor:
    """A linear map from the standardised features of a set of tasks to logits, with calibration."""

    # The fits are one for all recordings, or one for dry and one for reverberant recordings.
    weights: FloatArray  # [features, fits * scales]
    bias: FloatArray  # [fits * scales]
    calibration: Calibration

    @cached_property
    def float32_weights(self) -> FloatArray:
        """The weights are stored in float16, which numpy multiplies slowly."""
        return self.weights.astype(np.float32)


def blend_fits(logits: FloatArray, scale_count: int, estimates: FloatArray | None) -> FloatArray:
    """Reduce [..., fits * scales] logits to [..., scales], by the estimated reverberation."""
    dry, reverberant = logits[..., :scale_count], logits[..., -scale_count:]
    return dry if estimates is None else dry + compute_blend_weight(estimates) * (reverberant - dry)


@dataclass(frozen=True)
class VisitPrediction:
    """One regressor's output for a visit, in the units of the scales."""

    scales: list[str]
    ratings: FloatArray  # [(rating, low, high), scales]
    shift: FloatArray  # [scales]: the recording's conditions move 90% of voices by no more
    # The test-retest variation at this duration, relative to that at half the median duration.
    repeatability_scale: float
    estimates: FloatArray | None  # [degradations], of the regressor's first task
    rejection_reason: str  # empty unless the conditions are beyond the tested ones

    def get_ratings(self, scales: Sequence[str]) -> FloatArray:
        """Return [(rating, low, high), scales]."""
        return self.ratings[:, [self.scales.index(scale) for scale in scales]]

    def get_shift(self, scales: Sequence[str]) -> FloatArray:
        """Return the [scales] shifts."""
        return self.shift[[self.scales.index(scale) for scale in scales]]

    def compute_probabilities(
        self, outputs: Sequence[str], scale: str, edges: Sequence[float]
    ) -> FloatArray:
        """Compute [classes]: from one regression output per class, or by binning `scale`."""
        if outputs[0] in self.scales:
            return to_probabilities(self.get_ratings(outputs)[0])
        rating, low, high = self.get_ratings([scale]).ravel().tolist()
        return compute_bin_probabilities(rating, max(rating - low, high - rating), edges)


@dataclass(frozen=True)
class RidgeModel:
    scales: ScaleRanges
    standardisers: dict[str, Standardiser]  # by task
    regressors: dict[str, Regressor]  # by their names in `REGRESSOR_TASKS`
    estimators: dict[str, ConditionEstimator] = field(default_factory=dict)  # by task

    def select_regressors(self, tasks: Collection[str]) -> list[str]:
        """List the regressors that apply to `tasks`, starting with the one that uses the most."""
        return [name for name in self.regressors if set(REGRESSOR_TASKS[name]) <= set(tasks)]

    def predict(self, pooled_features: PooledFeatures, regressor_name: str) -> VisitPrediction:
        """Rate one visit. Its conditions are estimated from speech, if the regressor uses that."""
        task_names = REGRESSOR_TASKS[regressor_name]
        tasks = [pooled_features[name] for name in task_names]
        regressor = self.regressors[regressor_name]
        calibration = regressor.calibration
        vectors = [self.standardisers[name](pooled_features[name].vector) for name in task_names]
        estimates = None
        rejection_reason = ""
        if estimator := self.estimators.get(task_names[0]):
            estimates = estimator(vectors[0])
            rejection_reason = estimator.find_rejection_reason(estimates)
        logits = np.concatenate(vectors) @ regressor.float32_weights + regressor.bias
        logits = blend_fits(logits, len(self.scales), estimates)
        quality = QualityFeatures.from_tasks(tasks, vectors, estimates)
        lowest, highest = np.transpose(list(self.scales.values()))
        return VisitPrediction(
            scales=list(self.scales),
            ratings=lowest + (highest - lowest) * calibration(logits[None], quality)[0],
            shift=(highest - lowest) * calibration.estimate_shift(quality)[0],
            repeatability_scale=_compute_repeatability_scale(
                tasks[0].seconds, calibration.median_seconds[0]
            ),
            estimates=estimates,
            rejection_reason=rejection_reason,
        )


def _compute_repeatability_scale(seconds: float, median_seconds: float) -> float:
    if median_seconds <= MIN_DURATION_SECONDS:  # format version 1 has no durations
        return 1
    return float(np.sqrt(median_seconds / 2 / min(seconds, median_seconds)))
