"""Frame-level signal processing: wide-band power spectra, and runs of consecutive frames.

The bands are wide enough that pitch and harmonics are not resolved.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from voiceqa.audio.io import SAMPLE_RATE, Waveform

FRAMES_PER_SECOND = 50
HOP_LENGTH = SAMPLE_RATE // FRAMES_PER_SECOND
_WINDOW_LENGTH = 2 * HOP_LENGTH
_BLOCK_FRAMES = 256
_DB_PER_LOG = 10 / math.log(10)
# Mel-spaced within the telephone band, so that the source sample rate has no effect.
_EDGES_HZ = 700 * (np.geomspace(1 + 100 / 700, 1 + 3900 / 700, 16) - 1)
FrameArray = NDArray[np.floating]
Mask = NDArray[np.bool_]
FrameRange = tuple[int, int]  # the first frame, and one past the last


def compute_band_power(waveform: Waveform) -> FrameArray:
    """Compute the power density in 14 triangular mel bands from 100 to 3900 Hz.

    Args:
        waveform: [samples] at 16 kHz.

    Returns:
        Linear power as [frames, bands]. Frame n is centred at (n + 0.5) / FRAMES_PER_SECOND s.
    """
    frequencies_hz = np.fft.rfftfreq(_WINDOW_LENGTH, 1 / SAMPLE_RATE)
    corners = sliding_window_view(_EDGES_HZ, 3)
    triangles = np.array([np.interp(frequencies_hz, corner, [0, 1, 0]) for corner in corners])
    filters = (triangles / triangles.sum(axis=1, keepdims=True)).T.astype(np.float32)
    window = np.hanning(_WINDOW_LENGTH).astype(np.float32)

    padded = np.pad(
        waveform, (HOP_LENGTH // 2, HOP_LENGTH // 2 + max(0, HOP_LENGTH - len(waveform)))
    )
    frames = sliding_window_view(padded, _WINDOW_LENGTH)[::HOP_LENGTH]
    blocks = []
    for start in range(0, len(frames), _BLOCK_FRAMES):
        power = compute_power_spectrum(frames[start : start + _BLOCK_FRAMES] * window)
        blocks.append(power @ filters)
    return np.concatenate(blocks).astype(np.float64)


def compute_power_spectrum(frames: FrameArray, bins: slice = slice(None)) -> FrameArray:
    """Compute the squared magnitude of the real FFT of [frames, samples], as [frames, bins].

    Zero-pad `frames` beforehand if needed: numpy uses SIMD only where it doesn't pad.
    """
    # With the default `norm`, numpy transforms float32 in float64, which is several times slower.
    spectrum = np.fft.rfft(frames, norm="forward")[:, bins]
    return np.square(np.abs(spectrum) * frames.shape[1])


def split_into_frames(waveform: Waveform) -> Waveform:
    """View a waveform as [frames, samples], without a copy."""
    return waveform[: len(waveform) // HOP_LENGTH * HOP_LENGTH].reshape(-1, HOP_LENGTH)


def to_decibels(power: FrameArray) -> FrameArray:
    """Convert power to dB."""
    return _DB_PER_LOG * np.log(power + 1e-20)  # numpy's log10 is slow without AVX-512


def smooth_frames(frames: FrameArray, width: int) -> FrameArray:
    """Compute the moving average along axis 0, over an odd `width`, with edge padding."""
    padding = [(width // 2, width // 2)] + [(0, 0)] * (frames.ndim - 1)
    padded = np.pad(frames, padding, mode="edge")
    # Adding shifted copies is faster than a reduction over a short axis.
    shifted = (padded[offset : offset + len(frames)] for offset in range(1, width))
    return sum(shifted, start=padded[: len(frames)]) / width


def to_frames(seconds: float) -> int:
    """Convert seconds to a number of frames."""
    return round(seconds * FRAMES_PER_SECOND)


def find_frame_ranges(mask: Mask, max_gap_seconds: float = 0) -> list[FrameRange]:
    """Find the runs of True in `mask` ([frames]), merged across gaps up to `max_gap_seconds`."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    ranges: list[FrameRange] = []
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        if ranges and start - ranges[-1][1] <= to_frames(max_gap_seconds):
            ranges[-1] = (ranges[-1][0], end)
        else:
            ranges.append((start, end))
    return ranges
