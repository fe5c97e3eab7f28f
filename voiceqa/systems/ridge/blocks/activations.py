"""Statistics pooling of the feed-forward network (FFN) activations of pretrained encoders."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial, reduce

import numpy as np

from voiceqa.config.encoders import EncoderConfig
from voiceqa.encoders.onnx.model import Float32Array, OnnxModel
from voiceqa.systems.ridge.blocks import Extractor, TaskAudio

# Quantiles of the frame level that separate roughly pauses and stops, consonants, and vowels.
LOUDNESS_EDGES = (0.25, 0.6)
LOUDNESS_GROUP_COUNT = len(LOUDNESS_EDGES) + 1

# `ActivationStatistics` in torch or in ONNX Runtime: (waveform, groups) -> [sums].
type StatisticsBackend = Callable[[Float32Array, Float32Array], list[Float32Array]]


def open_extractor(encoders: Sequence[EncoderConfig], use_gpu: bool) -> Extractor:
    """Load `encoders`, and return the extractor of their activation statistics."""
    return partial(
        _extract_features, [_open_encoder(encoder, use_gpu=use_gpu) for encoder in encoders]
    )


@cache
def _open_encoder(encoder: EncoderConfig, *, use_gpu: bool) -> StatisticsBackend:
    if use_gpu and not encoder.int8:
        from voiceqa.encoders.activation_statistics import load_torch_backend

        return load_torch_backend(encoder, use_gpu=True)
    # Each chunk is encoded on a single thread, so results don't depend on the thread count.
    return OnnxModel("summaries", encoder, thread_count=1)


def _extract_features(encoders: list[StatisticsBackend], audio: TaskAudio) -> Float32Array:
    levels_db = [level_db for level_db, _ in audio.frame_measures]
    groups = _group_by_loudness(np.concatenate(levels_db))
    groups_by_chunk = np.split(groups, np.cumsum([*map(len, levels_db)])[:-1], axis=1)
    frame_counts = groups.sum(axis=1)
    delta_count = groups.shape[1] - len(audio.pieces)
    # Submit the jobs of all encoders before awaiting any, so that no thread is idle.
    outputs = [audio.threads.map(encoder, audio.pieces, groups_by_chunk) for encoder in encoders]
    return np.concatenate(
        [_compute_statistics(_sum_chunks(sums), frame_counts, delta_count) for sums in outputs]
    )


def _group_by_loudness(level_db: np.ndarray) -> Float32Array:
    """Assign frames to loudness groups: one-hot [groups, frames], with the loudest group last."""
    ranks = level_db.argsort(kind="stable").argsort() / len(level_db)
    return (np.digitize(ranks, LOUDNESS_EDGES) == np.arange(LOUDNESS_GROUP_COUNT)[:, None]).astype(
        "f"
    )


def _sum_chunks(outputs: Iterable[list[Float32Array]]) -> np.ndarray:
    return reduce(np.add, (sums.astype(float) for (sums,) in outputs))


def _compute_statistics(
    sums: np.ndarray, frame_counts: Float32Array, delta_count: float
) -> Float32Array:
    """Compute each activation's mean in the loudest group, std per group and mean absolute delta.

    Args:
        sums: [2 * groups + 1, activations], from `ActivationStatistics`.
        frame_counts: [groups].
        delta_count: The number of pairs of consecutive frames.

    Returns:
        [(groups + 2) * activations].
    """
    means, mean_squares = sums[:-1].reshape(2, LOUDNESS_GROUP_COUNT, -1) / frame_counts[:, None]
    stds = np.sqrt((mean_squares - means**2).clip(0))
    return np.concatenate([means[-1], *stds, sums[-1] / delta_count]).astype("f")
