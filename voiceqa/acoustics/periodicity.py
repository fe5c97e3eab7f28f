"""Frame-level periodicity features: harmonics-to-noise ratio, cepstral peak prominence and f0."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voiceqa.audio.dsp import (
    HOP_LENGTH,
    FrameArray,
    compute_power_spectrum,
    smooth_frames,
    to_decibels,
)
from voiceqa.audio.io import SAMPLE_RATE, Waveform

_WINDOW_LENGTH = 800
_FFT_SIZE = 2048
_FREQUENCIES_HZ = np.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE)
_WINDOW = np.hanning(_WINDOW_LENGTH).astype(np.float32)
_LAGS = np.arange(SAMPLE_RATE // 500, SAMPLE_RATE // 60)  # pitch periods, in samples
# All below 4 kHz, so that a telephone recording gives the same features.
_HARMONICITY_BANDS_HZ = ((60, 1000), (1000, 2200), (2200, 3900))
_LEVEL_BANDS_HZ = ((60, 300), (300, 1000), (1000, 2200), (2200, 3900))


def compute_periodicity_features(waveform: Waveform) -> tuple[FrameArray, FrameArray]:
    """Compute the level and the periodicity features of each frame, at a hop of 20 ms.

    Args:
        waveform: [samples] at 16 kHz.

    Returns:
        The level in dB as [frames], and the features as [frames, 12]: the HNR in three bands (dB),
        the CPP up to 2 and 4 kHz (dB), f0 (octaves), the log absolute gradients of f0 and of the
        level, and the relative level in four bands (dB).
    """
    frames = sliding_window_view(np.pad(waveform, _WINDOW_LENGTH // 2), _WINDOW_LENGTH)[
        : len(waveform) : HOP_LENGTH
    ]
    windowed = (frames - frames.mean(axis=1, keepdims=True)) * _WINDOW
    padded = np.pad(windowed, ((0, 0), (0, _FFT_SIZE - _WINDOW_LENGTH)))
    power = compute_power_spectrum(padded, slice(_get_bins(0, 4000).stop))
    level_db = to_decibels(power[:, _get_bins(100, 3900)].sum(axis=1))

    correlations = [_compute_autocorrelation(power, band) for band in _HARMONICITY_BANDS_HZ]
    peaks = [correlation.max(axis=1).clip(0.01, 0.999) for correlation in correlations]
    # An octave cost, since the autocorrelation is as high at twice the period as at the period.
    octaves = -np.log2(_LAGS[(correlations[0] - 0.03 * np.log2(_LAGS)).argmax(axis=1)])
    features = [
        *(to_decibels(peak / (1 - peak)) for peak in peaks),
        *(_compute_cpp(power, max_hz) for max_hz in (2000, 4000)),
        octaves,
        np.log(np.abs(np.gradient(octaves)) + 0.003),
        np.log(np.abs(np.gradient(level_db)) + 0.05),
        *(
            to_decibels(power[:, _get_bins(*band)].sum(axis=1)) - level_db
            for band in _LEVEL_BANDS_HZ
        ),
    ]
    return level_db, np.stack(features, axis=1)


def _get_bins(low_hz: float, high_hz: float) -> slice:
    return slice(
        int(low_hz * _FFT_SIZE / SAMPLE_RATE) + 1, int(high_hz * _FFT_SIZE / SAMPLE_RATE) + 1
    )


def _compute_autocorrelation(power: FrameArray, band: tuple[int, int]) -> FrameArray:
    band_power = power[:, _get_bins(*band)]
    return band_power @ _build_cosine_basis(band) / (band_power.sum(axis=1, keepdims=True) + 1e-9)


@cache
def _build_cosine_basis(band: tuple[int, int]) -> FrameArray:
    """Return the [bins, lags] matrix from power to autocorrelation, corrected for the window."""
    window_correlation = np.fft.irfft(np.abs(np.fft.rfft(_WINDOW, _FFT_SIZE)) ** 2)
    cycles = np.outer(_FREQUENCIES_HZ[_get_bins(*band)], _LAGS / SAMPLE_RATE)
    return (np.cos(2 * np.pi * cycles) * window_correlation[0] / window_correlation[_LAGS]).astype(
        np.float32
    )


def _compute_cpp(power: FrameArray, max_hz: int) -> FrameArray:
    """Return the cepstral peak prominence in dB as [frames], for the spectrum up to `max_hz`."""
    spectrum_db = to_decibels(
        power[:, : _get_bins(0, max_hz).stop] + 1e-7 * power.max(axis=1, keepdims=True)
    )
    rate = 2 * max_hz
    # A real input would select numpy's float64 transform, which is slower.
    cepstrum = np.fft.irfft(spectrum_db.astype(np.complex64))[:, rate // 1000 : rate // 55]
    cepstrum_db = to_decibels(smooth_frames(cepstrum.T**2, 3) + 1e-6)  # [quefrencies, frames]
    ramp = np.linspace(-1, 1, len(cepstrum_db), dtype=np.float32)
    trend = cepstrum_db.mean(axis=0) + np.outer(ramp, ramp @ cepstrum_db / (ramp @ ramp))
    return (cepstrum_db - trend)[rate // 1000 :].max(axis=0)
