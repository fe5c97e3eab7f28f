"""Input features of the segmentation models: log-mel spectrum, autocorrelation and level."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voiceqa.audio.dsp import (
    HOP_LENGTH,
    FrameArray,
    compute_power_spectrum,
    to_decibels,
    to_frames,
)
from voiceqa.audio.io import SAMPLE_RATE, Waveform

MEL_BAND_COUNT = 64
PITCH_COUNT = 48
FEATURE_SIZE = MEL_BAND_COUNT + PITCH_COUNT + 1
_WINDOW_LENGTH = 2 * HOP_LENGTH
_FREQUENCIES_HZ = np.fft.rfftfreq(_WINDOW_LENGTH, 1 / SAMPLE_RATE)
_PITCH_BINS = slice(2, 100)  # 50 Hz to 2.5 kHz
_DYNAMIC_RANGE_DB = 70  # below the reference level; anything lower is treated as silence
_BLOCK_FRAMES = 256


def compute_segmentation_features(waveform: Waveform) -> FrameArray:
    """Compute the gain-invariant features of a 16 kHz waveform.

    Returns:
        [frames, FEATURE_SIZE]. Frame n is centred at (n + 0.5) * 20 ms. The columns are the
        log-mel spectrum relative to the frame's power, the autocorrelation at `PITCH_COUNT`
        pitches, and the level relative to the recording's loud frames.
    """
    peak = max(waveform.max(), -waveform.min()) or 1
    padding = (HOP_LENGTH // 2, HOP_LENGTH // 2 + max(0, HOP_LENGTH - len(waveform)))
    frames = sliding_window_view(np.pad(waveform / peak, padding), _WINDOW_LENGTH)[::HOP_LENGTH]
    features = np.concatenate(
        [
            _compute_raw_features(frames[start : start + _BLOCK_FRAMES])
            for start in range(0, len(frames), _BLOCK_FRAMES)
        ]
    )

    mel = features[:, :MEL_BAND_COUNT]
    correlations = features[:, MEL_BAND_COUNT:-1]
    power = mel.mean(axis=1, keepdims=True)
    # The power that half a second of frames reach, so that neither a click nor a long silence
    # sets the reference.
    reference_power = max(np.sort(power[:, 0])[-to_frames(0.5) :][0], 1e-4 * power.max(), 1e-12)
    floor = reference_power * 10 ** (-_DYNAMIC_RANGE_DB / 10)
    correlations *= power / (power + floor)
    features[:, -1:] = to_decibels((power + floor) / reference_power) / 20 + 1
    mel[:] = to_decibels((mel + floor) / (power + floor) + 1e-6) / 20 + 1
    return features


def get_relative_level_db(features: FrameArray) -> FrameArray:
    """Return each frame's level in dB, relative to the recording's loud frames, as [frames]."""
    return 20 * (features[:, -1] - 1)


def _compute_raw_features(frames: FrameArray) -> FrameArray:
    """Map [frames, samples] to mel power, autocorrelation and a zero column for the level."""
    window, mel_filters, cosines = _build_transforms()
    power = compute_power_spectrum((frames - frames.mean(axis=1, keepdims=True)) * window)
    magnitude = np.sqrt(power[:, _PITCH_BINS])  # compressed, so that no single harmonic dominates
    correlations = magnitude @ cosines / (magnitude.sum(axis=1, keepdims=True) + 1e-12)
    max_pooled = 3 * np.maximum(correlations[:, :PITCH_COUNT], correlations[:, PITCH_COUNT:])
    return np.hstack([power @ mel_filters, max_pooled, np.zeros_like(power[:, :1])])


@cache
def _build_transforms() -> tuple[FrameArray, FrameArray, FrameArray]:
    """Return the Hann window, the mel filterbank, and the cosine basis of the autocorrelation."""
    edges_hz = 700 * (np.geomspace(1 + 70 / 700, 1 + 7600 / 700, MEL_BAND_COUNT + 2) - 1)
    triangles = [
        np.interp(_FREQUENCIES_HZ, edges, [0, 1, 0]) for edges in sliding_window_view(edges_hz, 3)
    ]
    mel_filters = np.transpose([triangle / triangle.sum() for triangle in triangles])
    # Two adjacent pitches are max-pooled into each feature.
    pitches_hz = np.geomspace(60, 520, 2 * PITCH_COUNT).reshape(-1, 2).T.ravel()
    cosines = np.cos(2 * np.pi * _FREQUENCIES_HZ[_PITCH_BINS, None] / pitches_hz)
    window = np.hanning(_WINDOW_LENGTH)
    return window.astype(np.float32), mel_filters.astype(np.float32), cosines.astype(np.float32)
