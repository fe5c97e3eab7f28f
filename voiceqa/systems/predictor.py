"""The interface between the `Assessor` and a packed model, and pooling of utterance outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voiceqa.data.class_labels import compute_majority_vote
from voiceqa.segmentation.chunking import ChunksByTask
from voiceqa.segmentation.types import AnnotatedAudio

FloatArray = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Prediction:
    input_type: str  # a key of `ModelMetadata.variation`
    values: FloatArray  # [outputs]: ratings, or the classes' probabilities
    bounds: FloatArray | None = None  # [(low, high), scales]
    predicted_class: int | None = None
    # The factor on `ModelMetadata.variation` for an input of this duration.
    repeatability_scale: float = 1
    # [scales]: the recording's conditions shift the ratings of 90% of voices by no more.
    shift: FloatArray | None = None
    # As in `Assessment`.
    reverberation_db: float | None = None
    bandwidth_hz: float | None = None
    clipped_fraction: float | None = None
    # Set if the conditions exceed the model's limits. It applies to a visit, not to single chunks.
    rejection_reason: str | None = None


class Predictor(Protocol):
    is_thread_safe: bool  # whether several visits may be rated at once

    def infer_task(self, file_name: str) -> str:
        """Return the task that `file_name` implies, or `UNKNOWN_TASK`."""

    def select_chunks(self, recordings: Sequence[AnnotatedAudio]) -> ChunksByTask:
        """Return the chunks of a visit that the model can rate. Raises `UnusableAudio` if none."""

    def predict(self, chunks: ChunksByTask, snr_db: float) -> Prediction:
        """Predict from all `chunks` jointly. `snr_db` is the visit's signal-to-noise ratio.

        Raises `UnusableAudio` if the recording's conditions are beyond the tested ones.
        """

    def embed(self, chunks: ChunksByTask) -> FloatArray:
        """Return the model's input features as a vector whose size is the same for every visit."""


def decode_outputs(
    outputs: FloatArray, ranges: ArrayLike | None, *, is_classification: bool
) -> FloatArray:
    """Convert a network's raw outputs to class probabilities or to ratings.

    Args:
        outputs: [utterances, outputs], logits or ratings.
        ranges: [scales, (low, high)] to clip ratings to, or None for no clipping.
        is_classification: Whether to apply a softmax.
    """
    outputs = outputs.astype(float)
    if is_classification:
        exponentials = np.exp(outputs - outputs.max(axis=1, keepdims=True))
        return exponentials / exponentials.sum(axis=1, keepdims=True)
    return outputs if ranges is None else outputs.clip(*np.transpose(ranges))


def pool_utterances(values: FloatArray) -> tuple[FloatArray, int]:
    """Return the mean of [utterances, outputs], and the majority vote of their argmax."""
    return values.mean(axis=0), compute_majority_vote(values.argmax(axis=1))
