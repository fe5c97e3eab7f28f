"""Voice activity detection (VAD), from the frame classifier's output or from energy."""

import numpy as np

from voiceqa.audio.dsp import (
    FrameArray,
    FrameRange,
    Mask,
    find_frame_ranges,
    to_decibels,
    to_frames,
)
from voiceqa.segmentation.config import SegmentationConfig
from voiceqa.segmentation.models import VOWEL_CLASSES

DIGITAL_SILENCE_DB = -80  # relative to the loud frames


def compute_voice_probability(probabilities: FrameArray) -> FrameArray:
    """Sum the probabilities of speech and of every vowel: [frames, classes] to [frames]."""
    return probabilities[:, : VOWEL_CLASSES.stop].sum(axis=1)


def find_voice_ranges(
    mask: Mask, voice_probability: FrameArray, config: SegmentationConfig
) -> list[FrameRange]:
    """Find the runs of `mask`, merged across short gaps, that are long and confident enough.

    Args:
        mask: [frames], the active frames to consider.
        voice_probability: [frames].
        config: The VAD thresholds.
    """
    return [
        (start, end)
        for start, end in find_frame_ranges(mask, config.max_gap_seconds)
        if end - start >= to_frames(config.min_segment_seconds)
        and voice_probability[start:end][mask[start:end]].mean()
        >= config.min_mean_voice_probability
    ]


def detect_activity_by_energy(band_power: FrameArray, config: SegmentationConfig) -> Mask:
    """Mark the frames of `band_power`, [frames, bands], whose level exceeds the background's."""
    level_db = to_decibels(band_power.mean(axis=1))
    # The reference is the level that half a second of frames reach, so that a click can't set it.
    level_db -= np.sort(level_db)[-to_frames(0.5) :][0]
    # Audio editors insert digital silence, which must not count as the background.
    has_signal = (level_db > DIGITAL_SILENCE_DB) & band_power.any(axis=1)
    if not has_signal.any():
        return has_signal
    background_db = np.percentile(level_db[has_signal], 5)
    threshold_db = np.clip(
        background_db + config.activity_above_background_db, *config.activity_threshold_limits_db
    )
    return has_signal & (level_db > threshold_db)
