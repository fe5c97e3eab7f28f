"""The return type of every decoder: an audio track, as an iterator over blocks of samples."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

TRUNCATED_MESSAGE = "the file is cut off or damaged; copy or export it again"
NOT_AUDIO_MESSAGE = "the file is not audio, or is cut off; export the recording again as WAV"

BLOCK_FRAMES = 1 << 18

SampleBlock = NDArray[np.float32]  # [frames, channels]


@dataclass(frozen=True)
class Track:
    sample_rate: int
    channel_count: int
    declared_seconds: float | None  # the duration in the header, if it has one
    blocks: Iterator[SampleBlock]  # raises `UnusableAudio` if the file is truncated
