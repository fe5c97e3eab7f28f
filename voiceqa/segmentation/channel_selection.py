"""Channel selection: find the microphone among channels that may hold an EGG, clicks or hum."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from voiceqa.audio.dsp import FrameArray
from voiceqa.audio.io import SAMPLE_RATE, Recording, Waveform, add_path_to_errors, read_channels
from voiceqa.errors import UnusableAudio
from voiceqa.segmentation.features import compute_segmentation_features
from voiceqa.segmentation.models import (
    FRAME_CLASSES,
    MAX_SNR_DB,
    FrameClassification,
    classify_frames,
)
from voiceqa.segmentation.vad import compute_voice_probability


@dataclass
class Channel:
    """One channel, with a cache of the analysis that channel selection and segmentation share."""

    recording: Recording
    has_alternatives: bool = False  # whether it was selected over a channel with different samples

    @classmethod
    def from_waveform(cls, waveform: Waveform) -> Self:
        """Wrap a 16 kHz waveform. Clipping is not measured; it affects only a visit's rejection."""
        return cls(Recording(waveform, SAMPLE_RATE, channel=0, clipped_seconds=0))

    @cached_property
    def features(self) -> FrameArray:
        return compute_segmentation_features(self.recording.waveform)

    @cached_property
    def classification(self) -> FrameClassification:
        return classify_frames(self.features)


def compute_channel_score(channel: Channel) -> float:
    """Sum the voice activity, weighted by SNR. A sustained /a/, the patient's, counts double."""
    probabilities = channel.classification.probabilities
    a_probability = probabilities[:, FRAME_CLASSES.index("a")]
    activity = compute_voice_probability(probabilities) ** 2 * (1 + a_probability)
    return float(activity @ (0.5 + channel.classification.snr_db / MAX_SNR_DB))


def select_channel(recordings: Iterable[Recording], channel_index: int | None = None) -> Channel:
    """Select the channel at the zero-based `channel_index`, or else the one with the best score.

    Raises:
        UnusableAudio: No channel has that index.
    """
    best = None
    channel_count = 0
    for recording in recordings:
        channel_count += 1
        if channel_index is not None:
            if recording.channel == channel_index:
                return Channel(recording)
        elif best is None:
            best = Channel(recording)
        elif not np.array_equal(recording.waveform, best.recording.waveform):
            best = max(best, Channel(recording), key=compute_channel_score)
            best.has_alternatives = True
    if best is None:
        channels = "one channel" if channel_count == 1 else f"{channel_count} channels"
        raise UnusableAudio(f"the recording has only {channels}; name another")
    return best


def read_voice_channel(path: Path, channel_index: int | None = None) -> Waveform:
    """Read the channel that `select_channel` selects, at 16 kHz. Errors include `path`."""
    with add_path_to_errors(path):
        return select_channel(read_channels(path), channel_index).recording.waveform
