"""Statistics of the voice's periodicity: harmonicity, cepstral peak prominence, pitch variation."""

from collections.abc import Sequence

import numpy as np

from voiceqa.audio.dsp import FrameArray
from voiceqa.config.encoders import EncoderConfig
from voiceqa.systems.ridge.blocks import Extractor, TaskAudio

LOUD_RANGE_DB = 15


def open_extractor(encoders: Sequence[EncoderConfig], use_gpu: bool) -> Extractor:
    """Return the extractor of five quantiles, the mean and the SD of each measure."""
    return _extract_features


def _extract_features(audio: TaskAudio) -> FrameArray:
    level_db, measures = map(np.concatenate, zip(*audio.frame_measures, strict=True))
    loud_frames = measures[level_db > np.percentile(level_db, 90) - LOUD_RANGE_DB]
    quantiles = np.percentile(loud_frames, [10, 30, 50, 70, 90], axis=0)
    return np.concatenate([*quantiles, loud_frames.mean(axis=0), loud_frames.std(axis=0)])
