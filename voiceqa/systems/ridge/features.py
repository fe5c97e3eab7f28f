"""Pooled features, the default model's input: one vector per task and feature block of a visit."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voiceqa.audio.bandwidth import estimate_bandwidth_hz
from voiceqa.audio.degradation import Degradation
from voiceqa.audio.io import SAMPLE_RATE, Waveform
from voiceqa.config.encoders import EncoderConfig
from voiceqa.config.features import FeaturesConfig
from voiceqa.config.loading import Settings
from voiceqa.config.ridge import DEFAULT_BLOCKS
from voiceqa.errors import UnusableAudio, VoiceqaError
from voiceqa.parallel import get_thread_count
from voiceqa.plugins import RECIPE_ROOT
from voiceqa.segmentation.chunking import ChunksByTask, sum_chunk_seconds
from voiceqa.systems.ridge.blocks import TaskAudio, load_feature_block

POOLED_TASKS = ("speech", "vowel")
FULL_BANDWIDTH_HZ = SAMPLE_RATE // 2
_MIN_FULL_BANDWIDTH_HZ = 7000  # resampling to 16 kHz alone leaves a cutoff above this
_BANDWIDTH_SECONDS = 5  # of a task, from which its bandwidth is estimated


@dataclass(frozen=True)
class TaskFeatures:
    blocks: Mapping[str, NDArray[np.float32]]  # may read from disk on each access
    seconds: float  # the duration of the pooled audio
    snr_db: float
    bandwidth_hz: float = FULL_BANDWIDTH_HZ
    degradation: Degradation | None = None  # what augmentation applied, if that was recorded

    @property
    def vector(self) -> NDArray[np.float32]:
        """The concatenation of the blocks."""
        return np.concatenate(list(self.blocks.values()))


type PooledFeatures = dict[str, TaskFeatures]  # by detected task


@dataclass(frozen=True)
class TrainingExample:
    """A visit to train on."""

    patient: str
    ratings: NDArray[np.floating] | None  # [scales], with NaN if unrated; None for a control
    clean: PooledFeatures
    augmentations: Sequence[PooledFeatures] = ()
    crops: Sequence[PooledFeatures] = ()
    distortions: Sequence[PooledFeatures] = ()  # they train only the condition estimators
    visit: str = ""  # identifies its rows in a shared kernel

    @property
    def views(self) -> list[PooledFeatures]:
        return [self.clean, *self.augmentations, *self.crops, *self.distortions]


class PooledFeatureSettings(Settings):
    """The settings that determine the features of given chunks, as a packed model stores them."""

    blocks: tuple[str, ...]
    speech: tuple[EncoderConfig, ...]
    vowel: tuple[EncoderConfig, ...]
    vowels: tuple[str, ...] = ("a",)  # that make up the task `vowel`

    @classmethod
    def from_features(cls, features: FeaturesConfig) -> Self:
        """Take the settings from `features.summaries`."""
        assert features.summaries
        return cls(**{name: getattr(features.summaries, name) for name in cls.model_fields})

    def get_cache_key_fields(self) -> dict[str, object]:
        """Return the fields to hash. An encoder is identified by its revision, not by its path."""
        fields: dict[str, object] = {
            task: [encoder.model_dump(exclude={"model"}) for encoder in getattr(self, task)]
            for task in POOLED_TASKS
        }
        # Defaults are omitted, so that the keys of existing caches stay valid.
        if self.blocks != DEFAULT_BLOCKS:
            fields["blocks"] = self.blocks
        if self.vowels != ("a",):
            fields["vowels"] = self.vowels
        return fields


class PooledFeatureExtractor:
    """Extracts pooled features from the chunks of `tasks`. Thread-safe."""

    def __init__(
        self,
        settings: PooledFeatureSettings,
        tasks: Iterable[str] = POOLED_TASKS,
        code_root: Path | None = RECIPE_ROOT,
        *,
        use_gpu: bool = False,
    ) -> None:
        self.extractors = {
            task: {
                block: load_feature_block(block, code_root)(getattr(settings, task), use_gpu)
                for block in settings.blocks
            }
            for task in tasks
        }

    def __call__(self, chunks: ChunksByTask, snr_db: float) -> PooledFeatures:
        features = {}
        # A pool that outlived the call would have no threads in a forked process, and hang it.
        with ThreadPoolExecutor(get_thread_count()) as executor:
            for task, task_chunks in chunks.items():
                audio = TaskAudio([chunk.waveform for chunk in task_chunks], executor)
                extractors = self.extractors[task].items()
                blocks = {
                    name: _validate_vector(name, extract(audio)) for name, extract in extractors
                }
                seconds = sum_chunk_seconds(task_chunks)
                features[task] = TaskFeatures(
                    blocks, seconds, snr_db, _estimate_bandwidth_hz(audio.pieces)
                )
        return features


def _estimate_bandwidth_hz(chunks: list[Waveform]) -> float:
    waveform = np.concatenate(chunks[:3])[: _BANDWIDTH_SECONDS * SAMPLE_RATE]
    bandwidth_hz = estimate_bandwidth_hz(waveform, SAMPLE_RATE)
    return bandwidth_hz if bandwidth_hz < _MIN_FULL_BANDWIDTH_HZ else FULL_BANDWIDTH_HZ


def _validate_vector(block: str, features: ArrayLike) -> NDArray[np.float32]:
    vector = np.asarray(features, np.float32)
    if vector.ndim != 1:
        raise VoiceqaError(f"the block {block} must give a vector, got shape {vector.shape}")
    if not np.isfinite(vector).all():  # depends on the recording, so a batch continues
        raise UnusableAudio(f"the block {block} must give a vector of finite numbers")
    return vector
