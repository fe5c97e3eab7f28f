"""Channel augmentation: microphone response, codecs, gain control and noise suppression."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from voiceqa.audio.dsp import HOP_LENGTH, smooth_frames, split_into_frames, to_decibels
from voiceqa.audio.io import Waveform
from voiceqa.augmentation.codecs import AAC, MP3, OPUS
from voiceqa.augmentation.effects import (
    THIRD_OCTAVES_HZ,
    Signal,
    build_equaliser,
    compute_istft,
    compute_stft,
    convolve,
    sample_ripple_db,
    simulate_sample_rate,
)

TELEPHONE_CUTOFF_HZ = 3400


def simulate_microphone(waveform: Waveform, rng: Generator) -> Waveform:
    """Apply a band-pass filter with a random slope and ripple."""
    octaves = np.log2(THIRD_OCTAVES_HZ)
    low_hz, high_hz = np.exp(rng.uniform(np.log([40, 3500]), np.log([400, 12000])))
    stopband_octaves = (np.log2(low_hz) - octaves).clip(0) + (octaves - np.log2(high_hz)).clip(0)
    gains_db = rng.normal(0, 1.2) * (octaves - 10) - rng.uniform(6, 24) * stopband_octaves
    return convolve(waveform, build_equaliser(gains_db + sample_ripple_db(3, rng)))


def apply_low_pass(waveform: Waveform, muffling: float, rng: Generator) -> Waveform:
    """Apply a low-pass filter with a random slope. `muffling` is defined in `Degradation`."""
    stopband_octaves = (np.log2(THIRD_OCTAVES_HZ / TELEPHONE_CUTOFF_HZ) + muffling).clip(0)
    return convolve(waveform, build_equaliser((-rng.uniform(24, 80) * stopband_octaves).clip(-80)))


def simulate_transmission(waveform: Waveform, rng: Generator) -> Waveform:
    """Apply a low sample rate, a lossy codec, both or neither."""
    if rng.random() < 0.25:
        waveform = lower_sample_rate(waveform, rng)
    if rng.random() < 0.2:
        waveform = apply_audio_codec(waveform, rng.uniform(0, 1.6), rng)
    return waveform


def lower_sample_rate(waveform: Waveform, rng: Generator) -> Waveform:
    """Resample to 8 or 11 kHz and back."""
    return simulate_sample_rate(waveform, int(rng.choice([8000, 8000, 11025])))


def apply_audio_codec(waveform: Waveform, compression: float, rng: Generator) -> Waveform:
    """Apply MP3 or AAC. `compression` is defined in `Degradation`."""
    codec = MP3 if rng.random() < 0.6 else AAC
    return codec.apply(waveform, codec.transparent_bit_rate / 2**compression)


def apply_speech_codec(waveform: Waveform, speech_coding: float, rng: Generator) -> Waveform:
    """Apply Opus with random encoder settings. `speech_coding` is defined in `Degradation`."""
    options = {
        "compression_level": str(rng.choice([2, 5, 10])),
        "application": str(rng.choice(["audio", "voip"])),
    }
    bit_rate = OPUS.transparent_bit_rate / 2**speech_coding
    return replace(OPUS, options=options).apply(waveform, bit_rate)


def apply_gain_control(waveform: Waveform, rng: Generator) -> Waveform:
    """Apply automatic gain control (AGC) with an instant attack and a slow release."""
    level_db = _compute_level_db(waveform)
    release_db = rng.uniform(0.2, 1.5) * np.arange(len(level_db))
    envelope_db = np.maximum.accumulate(level_db + release_db) - release_db
    gains_db = rng.uniform(0.4, 0.9) * -envelope_db.clip(max=0)
    return _apply_gains(waveform, 10 ** (gains_db.clip(max=rng.uniform(8, 24)) / 20))


def apply_noise_gate(waveform: Waveform, rng: Generator) -> Waveform:
    """Mute or attenuate the frames within a few dB of the noise floor."""
    level_db = _compute_level_db(waveform)
    threshold_db = min(-8, float(np.percentile(level_db, 15)) + rng.uniform(2, 8))
    hold_frames = 2 * int(rng.integers(1, 6)) + 1
    is_open = smooth_frames((level_db > threshold_db).astype(float), hold_frames) > 0
    return _apply_gains(waveform, np.where(is_open, 1, rng.choice([0, 0, 0.01, 0.1])))


def apply_spectral_subtraction(waveform: Waveform, rng: Generator) -> Waveform:
    """Subtract the spectrum of the quietest frames, as a phone's noise suppression does."""
    spectra = compute_stft(waveform)
    power = np.abs(spectra) ** 2
    frame_power = power.sum(axis=1)
    noise = power[frame_power <= np.percentile(frame_power, rng.uniform(10, 35))].mean(axis=0)
    gains = 1 - rng.uniform(1, 4) * noise / (smooth_frames(power, 3) + 1e-20)
    floor = 10 ** (-rng.uniform(10, 30) / 20)
    return compute_istft(spectra * gains.clip(floor), len(waveform))


def _compute_level_db(waveform: Waveform) -> Signal:
    """Return each frame's level, relative to the 95th percentile."""
    level_db = to_decibels(np.square(split_into_frames(waveform)).mean(axis=1))
    return level_db - np.percentile(level_db, 95)


def _apply_gains(waveform: Waveform, gains: Signal) -> Waveform:
    """Multiply by one linear gain per frame, interpolated between the frames' centres."""
    frame_positions = np.arange(len(waveform)) / HOP_LENGTH - 0.5
    sample_gains = np.interp(frame_positions, np.arange(len(gains)), gains)
    return (waveform * sample_gains).astype(np.float32)
