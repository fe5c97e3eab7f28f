"""Signal processing primitives of the augmentations and the test conditions."""

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator
from numpy.typing import NDArray

from voiceqa.audio.dsp import split_into_frames
from voiceqa.audio.io import SAMPLE_RATE, Waveform

type Signal = NDArray[np.floating]

THIRD_OCTAVES_HZ = np.geomspace(40, 8000, 24)
_WINDOW_LENGTH = 512
_WINDOW = np.sin(np.pi * (np.arange(_WINDOW_LENGTH) + 0.5) / _WINDOW_LENGTH).astype(np.float32)


def add_noise(waveform: Waveform, noise: Signal, snr_db: float) -> Waveform:
    """Add `noise` at `snr_db`, relative to the power of the active frames, so ignoring pauses."""
    voice_power = np.square(_select_active_frames(waveform)).mean()
    gain = np.sqrt(voice_power / np.square(noise).mean()) * 10 ** (-snr_db / 20)
    return (waveform + gain * noise).astype(np.float32)


def convolve(waveform: Signal, impulse_response: Signal) -> Waveform:
    """Filter a waveform with an impulse response by overlap-add, and keep its length."""
    hop = 1 << max(10, (len(impulse_response) - 1).bit_length())
    blocks = np.pad(waveform.astype(np.float32), (0, hop - len(waveform) % hop)).reshape(-1, hop)
    spectra = np.fft.rfft(np.pad(blocks, ((0, 0), (0, hop))))
    spectra *= np.fft.rfft(impulse_response.astype(np.float32), 2 * hop)
    heads, tails = np.split(np.fft.irfft(spectra), 2, axis=1)
    heads[1:] += tails[:-1]
    return heads.ravel()[: len(waveform)].astype(np.float32)


def build_equaliser(gains_db: Signal) -> Signal:
    """Design the minimum-phase impulse response with these gains at `THIRD_OCTAVES_HZ`."""
    log_frequencies = np.log(np.fft.rfftfreq(2048, 1 / SAMPLE_RATE) + 1)
    cepstrum = np.fft.irfft(
        np.interp(log_frequencies, np.log(THIRD_OCTAVES_HZ), gains_db) * np.log(10) / 20
    )
    cepstrum[1:1024] *= 2
    cepstrum[1025:] = 0
    return np.fft.irfft(np.exp(np.fft.rfft(cepstrum)))


def sample_ripple_db(std_db: float, rng: Generator) -> Signal:
    """Sample gains for `build_equaliser` that vary smoothly with frequency."""
    ripple = rng.normal(0, std_db, len(THIRD_OCTAVES_HZ))
    return np.convolve(ripple, [0.4, 0.8, 0.4], "same")


def generate_coloured_noise(sample_count: int, rng: Generator) -> Signal:
    """Generate noise with a random spectral slope and random amplitude modulation."""
    slope_db = rng.uniform(-6, 1) * np.log2(THIRD_OCTAVES_HZ.clip(min=150))
    colour_filter = build_equaliser(slope_db + sample_ripple_db(5, rng))
    modulation_db = rng.normal(0, rng.uniform(0, 5), sample_count // 3000 + 2)
    gains = 10 ** (
        np.interp(np.arange(sample_count) / 3000, np.arange(len(modulation_db)), modulation_db) / 20
    )
    return convolve(rng.standard_normal(sample_count, np.float32), colour_filter) * gains


def compute_stft(waveform: Signal) -> NDArray[np.complexfloating]:
    """Compute [frames, bins] from half-overlapping windows of 32 ms."""
    padded = np.pad(waveform, (_WINDOW_LENGTH // 2, _WINDOW_LENGTH))
    return np.fft.rfft(
        sliding_window_view(padded, _WINDOW_LENGTH)[:: _WINDOW_LENGTH // 2] * _WINDOW
    )


def compute_istft(spectra: NDArray[np.complexfloating], sample_count: int) -> Waveform:
    """Invert `compute_stft` by overlap-add."""
    first, second = np.split(np.fft.irfft(spectra) * _WINDOW, 2, axis=1)
    return (first[1:] + second[:-1]).ravel()[:sample_count].astype(np.float32)


def simulate_sample_rate(waveform: Waveform, sample_rate: int) -> Waveform:
    """Resample to a lower rate and back."""
    return soxr.resample(
        soxr.resample(waveform, SAMPLE_RATE, sample_rate), sample_rate, SAMPLE_RATE
    )


def clip_waveform(waveform: Waveform, fraction: float) -> Waveform:
    """Clip `fraction` of the samples of the active frames."""
    limit = np.quantile(np.abs(_select_active_frames(waveform)), 1 - fraction)
    return waveform.clip(-limit, limit).astype(np.float32)


def _select_active_frames(waveform: Waveform) -> Waveform:
    """Return the frames within 30 dB of the loud ones, as [frames, samples]."""
    frames = split_into_frames(waveform)
    powers = np.square(frames).mean(axis=1)
    return frames[powers >= np.percentile(powers, 95) / 1000]
