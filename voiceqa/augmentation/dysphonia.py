"""Simulate dysphonia in a real voice: breathiness, roughness, tremor or aphonia."""

import numpy as np
from numpy.random import Generator

from voiceqa.audio.io import SAMPLE_RATE, Waveform
from voiceqa.augmentation.effects import Signal, compute_istft, compute_stft

_ENVELOPE_QUEFRENCIES = 26  # 1.6 ms, which is shorter than any pitch period


def replace_excitation(waveform: Waveform, excitation: Signal) -> Waveform:
    """Filter `excitation` with the spectral envelope of `waveform`, matching each frame's power."""
    power = np.abs(compute_stft(waveform)) ** 2
    cepstra = np.fft.irfft(np.log(power + 1e-7 * power.max(axis=1, keepdims=True) + 1e-20))
    cepstra[:, _ENVELOPE_QUEFRENCIES : 1 - _ENVELOPE_QUEFRENCIES] = 0
    frequencies_hz = np.linspace(0, SAMPLE_RATE / 2, power.shape[1])
    # The first harmonics come from the glottal source, not from the formants, so attenuate them.
    envelope = (
        np.exp(np.fft.rfft(cepstra).real / 2) * frequencies_hz / np.hypot(frequencies_hz, 500)
    )
    spectra = compute_stft(excitation) * envelope
    gains = np.sqrt(power.sum(axis=1) / ((np.abs(spectra) ** 2).sum(axis=1) + 1e-20))
    result = compute_istft(spectra * gains[:, None], len(waveform))
    return result * np.float32(waveform.std() / (result.std() or 1))


def add_breathiness(waveform: Waveform, noise_fraction: float, rng: Generator) -> Waveform:
    """Replace `noise_fraction` of the power with aspiration noise; 1 gives a whisper."""
    whisper = replace_excitation(waveform, rng.standard_normal(len(waveform), np.float32))
    return (np.sqrt(1 - noise_fraction) * waveform + np.sqrt(noise_fraction) * whisper).astype(
        np.float32
    )


def add_roughness(waveform: Waveform, depth: float, rng: Generator) -> Waveform:
    """Add cycle-to-cycle jitter and shimmer. A `depth` of 1 is severe."""
    timing, gains = (_sample_modulation(len(waveform), 130, rng) for _ in range(2))
    return _apply_time_warp(waveform, 5 * depth * timing) * (1 + 0.4 * depth * gains).clip(
        0
    ).astype(np.float32)


def add_tremor(waveform: Waveform, depth: float, rng: Generator) -> Waveform:
    """Add a slow tremor of pitch and loudness. A `depth` of 1 is severe."""
    timing, gains = (_sample_modulation(len(waveform), 10, rng) for _ in range(2))
    return _apply_time_warp(waveform, 70 * depth * timing) * np.exp(0.8 * depth * gains).astype(
        np.float32
    )


def _sample_modulation(sample_count: int, rate_hz: float, rng: Generator) -> Signal:
    """Sample Gaussian values at `rate_hz`, and interpolate them linearly to the sample rate."""
    positions = np.arange(sample_count) * rate_hz / SAMPLE_RATE
    values = rng.normal(size=int(positions[-1]) + 2)
    return np.interp(positions, np.arange(len(values)), values)


def _apply_time_warp(waveform: Waveform, shifts: Signal) -> Waveform:
    """Resample at positions that are offset by `shifts`, in samples."""
    positions = np.arange(len(waveform))
    return np.interp(positions + shifts, positions, waveform).astype(np.float32)
