"""Estimate a recording's conditions from its pooled features, and reject the untested ones.

An estimate is a vector with an entry for each field of `Degradation`, in that field's unit, except
that reverberation is in dB. Stored weights depend on the constants here, and hold the limits.
"""

from dataclasses import astuple, dataclass, fields
from functools import cached_property

import numpy as np

from voiceqa.audio.degradation import Degradation
from voiceqa.systems.predictor import FloatArray
from voiceqa.systems.ridge.features import FULL_BANDWIDTH_HZ

DEGRADATION_NAMES = tuple(field.name for field in fields(Degradation))
REVERBERATION = DEGRADATION_NAMES.index("reverberation")
CLIPPING = DEGRADATION_NAMES.index("clipping")
DRY_REVERBERATION_DB = -20.0  # the estimate of a recording without any
_BLEND_RANGE_DB = (-19, -11)  # over which the reverberant fit takes over from the dry one
_MIN_REPORTED_CLIPPING = 0.1  # a lower estimate is within the estimator's error

# The estimates at which a degradation's variance feature is 0, just above those of clean
# recordings, and at which it is 1.
_VARIANCE_FEATURE_RANGES = {
    "reverberation": (-18, 0),
    "clipping": (0.05, 0.2),
    "compression": (0.3, 1.5),
    "speech_coding": (0.3, 1),
    "muffling": (0.3, 0.8),
}
CONDITION_FEATURE_COUNT = len(_VARIANCE_FEATURE_RANGES) + 1


@dataclass(frozen=True)
class _Limit:
    """The highest estimates that are rated. They lie just past those of the training copies."""

    speech: float
    vowel: float  # higher where a vowel's estimate has a larger error
    message: str


_CODEC_MESSAGE = (
    "the sound was compressed at too low a bit rate, which distorts the voice; "
    "use the original recording, or record as WAV or FLAC"
)
_RATE_REMEDY = "as if the file stated a wrong sample rate; export it again at its true rate"
LIMITS = {
    "reverberation": _Limit(
        3,
        3,
        "the room's reverberation is stronger than the model was tested on; "
        "record nearer the microphone, or in a smaller or furnished room",
    ),
    "clipping": _Limit(
        0.22,
        0.28,
        "the sound was clipped, and then filtered or compressed; record again with less gain",
    ),
    "compression": _Limit(1.8, 2, _CODEC_MESSAGE),
    "speech_coding": _Limit(1.05, 1.15, _CODEC_MESSAGE),
    "muffling": _Limit(
        1,
        1,
        "the sound is muffled, with much less bandwidth than a telephone's; "
        "uncover the microphone, or use the unfiltered recording",
    ),
    "slowdown": _Limit(0.45, 0.6, f"the voice is slowed down, {_RATE_REMEDY}"),
    "speedup": _Limit(0.45, 0.6, f"the voice is sped up, {_RATE_REMEDY}"),
}


@dataclass(frozen=True)
class ConditionEstimator:
    """A linear map from one task's standardised features to its estimates."""

    weights: FloatArray  # [features, degradations]
    bias: FloatArray  # [degradations]
    limits: FloatArray  # [degradations]: higher estimates are rejected; infinite if none is

    @cached_property
    def float32_weights(self) -> FloatArray:
        return self.weights.astype(np.float32)

    def __call__(self, standardised: FloatArray) -> FloatArray:
        return standardised @ self.float32_weights + self.bias

    def find_rejection_reason(self, estimates: FloatArray) -> str:
        """Return the cause and the remedy if an estimate exceeds its limit, or else ""."""
        clean = to_estimates(Degradation())
        excess = (estimates - clean) / (self.limits - clean)
        return LIMITS[DEGRADATION_NAMES[excess.argmax()]].message if excess.max() > 1 else ""


def to_estimates(degradation: Degradation) -> FloatArray:
    """Convert a known degradation to the [degradations] targets of the estimator."""
    values = np.array(astuple(degradation), float)
    values[REVERBERATION] = 10 * np.log10(
        degradation.reverberation + 10 ** (DRY_REVERBERATION_DB / 10)
    )
    return values


def compute_blend_weight(estimates: FloatArray) -> FloatArray:
    """Compute the reverberant fit's weight, [..., 1], from [..., degradations] estimates."""
    return np.interp(estimates[..., [REVERBERATION]], _BLEND_RANGE_DB, (0, 1))


def compute_condition_features(estimates: FloatArray, bandwidth_hz: FloatArray) -> FloatArray:
    """Compute variance features, which are 0 for a clean recording and about 1 at the limits.

    The arguments are [samples, degradations] and [samples]. Returns [samples, features].
    """
    columns = [
        (estimates[:, DEGRADATION_NAMES.index(name)] - low) / (high - low)
        for name, (low, high) in _VARIANCE_FEATURE_RANGES.items()
    ]
    return np.column_stack([*columns, FULL_BANDWIDTH_HZ / bandwidth_hz - 1]).clip(0)


def get_reverberation_db(estimates: FloatArray) -> float:
    """Return the reverberation to report."""
    return max(DRY_REVERBERATION_DB, float(estimates[REVERBERATION]))


def get_clipped_fraction(estimates: FloatArray) -> float:
    """Return the clipping to report."""
    return float(estimates[CLIPPING]) if estimates[CLIPPING] >= _MIN_REPORTED_CLIPPING else 0.0
