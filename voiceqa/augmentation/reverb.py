"""Room impulse responses (RIRs) for training. The test conditions use other RIRs."""

import numpy as np
import soxr
from numpy.random import Generator

from voiceqa.audio.io import SAMPLE_RATE
from voiceqa.augmentation.effects import (
    THIRD_OCTAVES_HZ,
    Signal,
    build_equaliser,
    convolve,
    sample_ripple_db,
)

_DIRECT_SAMPLES = round(0.0035 * SAMPLE_RATE)  # of a trimmed RIR, whose peak is at 1 ms
_EARLY_SAMPLES = round(0.05 * SAMPLE_RATE)
_VOICE_BAND_HZ = (200, 3000)


def simulate_rir(rng: Generator, *, is_hall: bool = False) -> Signal:
    """Sample an RIR: the direct path, strong early reflections, and a coloured diffuse tail."""
    rt60 = rng.uniform(1.5, 5) if is_hall else rng.uniform(0.15, 0.9)
    times = np.arange(round(rt60 * SAMPLE_RATE)) / SAMPLE_RATE
    noise = rng.normal(size=len(times))
    low_passed = np.convolve(noise, np.hanning(9) / 4, "same")
    tail = low_passed * 1e-3 ** (times / rt60) + (noise - low_passed) * 1e-3 ** (times / rt60 * 1.5)
    tail *= (times / rng.uniform(0.003, 0.03)).clip(max=1)
    tail /= np.linalg.norm(tail)

    # Reflections from a desk and the nearest walls cause comb filtering, unlike a diffuse tail.
    early = np.zeros(len(times))
    delays = np.exp(rng.uniform(np.log(0.0007), np.log(0.03), rng.integers(2, 16)))
    early[(delays * SAMPLE_RATE).astype(int)] = rng.uniform(-0.5, 1, len(delays))
    early_fraction = rng.uniform(0, 0.1) if is_hall else rng.uniform(0.1, 0.8)
    reverb = (
        np.sqrt(early_fraction) * early / np.linalg.norm(early) + np.sqrt(1 - early_fraction) * tail
    )

    slope_db = rng.normal(-0.5, 1.5) * np.log2(THIRD_OCTAVES_HZ / 600)
    response = convolve(reverb, build_equaliser(slope_db + sample_ripple_db(4, rng)))
    direct_to_reverberant_db = rng.uniform(-25, -8) if is_hall else rng.uniform(-6, 12)
    response *= 10 ** (-direct_to_reverberant_db / 20) / np.linalg.norm(response)
    response[0] += 1
    return response


def perturb_rir(rir: Signal, rng: Generator) -> Signal:
    """Scale a measured room's size, and with probability 0.5 move the microphone closer."""
    perturbed: Signal = soxr.resample(rir, SAMPLE_RATE, SAMPLE_RATE * rng.uniform(0.8, 1.25))
    if rng.random() < 0.5:
        perturbed[_DIRECT_SAMPLES:] *= 10 ** (rng.uniform(-15, 0) / 20)
    return perturbed


def measure_reverberation(rir: Signal) -> float:
    """Return the energy of `rir` after 50 ms, relative to that before, in the voice's band."""
    frequencies_hz = np.fft.rfftfreq(1 << 16, 1 / SAMPLE_RATE)
    in_band = (frequencies_hz > _VOICE_BAND_HZ[0]) & (frequencies_hz < _VOICE_BAND_HZ[1])
    early, late = (
        np.square(np.abs(np.fft.rfft(part, 1 << 16)[in_band])).sum()
        for part in np.split(np.pad(rir, (0, _EARLY_SAMPLES)), [_EARLY_SAMPLES])
    )
    return float(late / early)
