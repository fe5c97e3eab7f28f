"""Sustained voice detection, for the vowels that the frame classifier misses, and their SNR.

The frame classifier takes some steady or disordered vowels for another sound, above all without
their onset. This step locates the loud sounds by level, and classifies each as a whole. Its
multilayer perceptrons (MLPs), which tools/train_sustained_voice.py and tools/train_vowel_snr.py
train, use no output of the frame classifier, so that they make different errors.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load

from voiceqa.acoustics.periodicity import compute_periodicity_features
from voiceqa.audio.dsp import HOP_LENGTH, FrameArray, FrameRange, find_frame_ranges, to_frames
from voiceqa.audio.io import SAMPLE_RATE, Waveform
from voiceqa.segmentation.channel_selection import Channel
from voiceqa.segmentation.config import SegmentationConfig
from voiceqa.segmentation.features import (
    MEL_BAND_COUNT,
    compute_segmentation_features,
    get_relative_level_db,
)
from voiceqa.segmentation.models import make_damaged_model_error
from voiceqa.segmentation.types import Segment

WINDOW_CLASSES = ("a", "i", "vowel", "other")
MAX_WINDOW_SECONDS = 2
SNR_UNIT_DB = 5  # of the output of the SNR estimator
_EDGE_FRAMES = 2  # their analysis windows extend into the zero padding


def detect_sustained_vowels(
    channel: Channel, min_voice_probability: float, config: SegmentationConfig
) -> list[Segment]:
    """Locate and label the sustained vowels of a recording.

    Args:
        channel: The recording.
        min_voice_probability: The threshold on the duration-weighted mean over its loud sounds.
        config: The other thresholds, and the path of the weights.

    Returns:
        The vowels in time order, or nothing if the recording is not a sustained voice.
    """
    sounds = _find_loud_sounds(channel, config)
    if not sounds:
        return []
    vowel_probabilities = np.array([_classify_sound(channel, frames, config) for frames in sounds])
    frame_counts = [end - start for start, end in sounds]
    if np.average(vowel_probabilities.sum(axis=1), weights=frame_counts) < min_voice_probability:
        return []
    return [
        Segment.from_frames(WINDOW_CLASSES[probabilities.argmax()], *frames)
        for frames, probabilities in zip(sounds, vowel_probabilities, strict=True)
        if probabilities.sum() >= min_voice_probability
    ]


def recover_vowels(
    channel: Channel, segments: Sequence[Segment], config: SegmentationConfig
) -> list[Segment]:
    """Add the vowels, and the parts of vowels, that lie between the detected `segments`.

    Returns:
        All segments in time order. A recovered part is merged with the vowel that it adjoins.
    """
    recovered = list(segments)
    for frames in _find_loud_sounds(channel, config, segments):
        probabilities = _classify_sound(channel, frames, config)
        vowel = Segment.from_frames(WINDOW_CLASSES[probabilities.argmax()], *frames)
        adjoining = [
            segment
            for segment in recovered
            if segment.task == vowel.task
            and segment.trim(*vowel.time_range).seconds >= -config.max_gap_seconds
        ]
        if adjoining and probabilities.max() >= config.continued_vowel_threshold:
            times = [time for segment in (vowel, *adjoining) for time in segment.time_range]
            recovered = [segment for segment in recovered if segment not in adjoining]
            recovered.append(replace(vowel, start=min(times), end=max(times)))
        elif (
            vowel.seconds >= config.missed_vowel_min_seconds
            and probabilities.max() >= config.missed_vowel_threshold
        ):
            recovered.append(vowel)
    return sorted(recovered, key=lambda segment: segment.time_range)


def estimate_vowel_snr_db(waveform: Waveform, config: SegmentationConfig) -> float:
    """Estimate the SNR of a 16 kHz sustained vowel from the vowel alone. It saturates near 26 dB.

    The estimator is trained to ignore the voice's own noise, which has the vowel's formants.
    """
    return max(0, SNR_UNIT_DB * _run_mlp(waveform, config.vowel_snr_weights_path).item())


def compute_window_features(waveform: Waveform) -> FrameArray:
    """Pool the spectrum, its variation and the periodicity of a 16 kHz window into [73]."""
    frames = slice(_EDGE_FRAMES, -_EDGE_FRAMES)
    mel = compute_segmentation_features(waveform)[frames, :MEL_BAND_COUNT]
    level_db, periodicity = compute_periodicity_features(waveform / (np.abs(waveform).max() or 1))
    mel_variation = np.concatenate([mel.std(axis=0), np.abs(np.diff(mel, axis=0)).mean(axis=0)])
    statistics = [
        mel.mean(axis=0).reshape(-1, 2).mean(axis=1),
        np.log(mel_variation.reshape(-1, 8).mean(axis=1) + 1e-3),
        np.median(periodicity[frames], axis=0),
        np.log(periodicity[frames].std(axis=0) + 1e-3),
        np.log([level_db[frames].std() + 0.01]),
    ]
    return np.concatenate(statistics, dtype=np.float32)


def _find_loud_sounds(
    channel: Channel, config: SegmentationConfig, excluded_segments: Sequence[Segment] = ()
) -> list[FrameRange]:
    """Find the runs of loud frames whose duration is plausible for a sustained vowel."""
    is_loud = get_relative_level_db(channel.features) > config.sustained_min_level_db
    for segment in excluded_segments:
        is_loud[to_frames(segment.start) : to_frames(segment.end)] = False
    min_frames = to_frames(config.min_voice_seconds)
    max_frames = to_frames(config.sustained_max_seconds)
    return [
        (start, end)
        for start, end in find_frame_ranges(is_loud, config.max_gap_seconds)
        if min_frames <= end - start <= max_frames
    ]


def _classify_sound(channel: Channel, frames: FrameRange, config: SegmentationConfig) -> FrameArray:
    """Return the probabilities of the vowels in `WINDOW_CLASSES`."""
    start, end = frames
    waveform = channel.recording.waveform[start * HOP_LENGTH : end * HOP_LENGTH]
    logits = _run_mlp(waveform, config.sustained_voice_weights_path)
    exponentials = np.exp(logits - logits.max())
    return exponentials[:-1] / exponentials.sum()


def _run_mlp(waveform: Waveform, weights_path: Path) -> FrameArray:
    """Return the MLP's mean output over equal windows of `waveform`."""
    weights = _load_weights(weights_path)
    window_count = math.ceil(len(waveform) / (MAX_WINDOW_SECONDS * SAMPLE_RATE))
    windows = np.array_split(waveform, window_count)
    features = np.array([compute_window_features(window) for window in windows])
    hidden = np.maximum(features @ weights["hidden_weight"] + weights["hidden_bias"], 0)
    output: FrameArray = hidden.mean(axis=0) @ weights["output_weight"] + weights["output_bias"]
    return output


@cache
def _load_weights(path: Path) -> dict[str, FrameArray]:
    try:
        return load(path.read_bytes())
    except (OSError, SafetensorError) as error:
        raise make_damaged_model_error(path) from error
