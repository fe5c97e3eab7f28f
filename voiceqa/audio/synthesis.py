"""Source-filter synthesis of voices with graded dysphonia, to test a recipe without a corpus."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voiceqa.audio.io import SAMPLE_RATE, Waveform

FORMANTS_HZ = {
    "a": (750, 1200, 2600),
    "i": (290, 2250, 3000),
    "u": (320, 850, 2300),
    "e": (480, 1900, 2600),
    "o": (470, 820, 2500),
}
_BANDWIDTHS_HZ = (90, 110, 160)


@dataclass(frozen=True)
class Voice:
    pitch_hz: float
    tract_scale: float  # multiplies the formants
    roughness: float  # 0 to 3: jitter and shimmer
    breathiness: float  # 0 to 3: breath noise

    @property
    def grade(self) -> float:
        return max(self.roughness, self.breathiness)


def random_voice(grade: float, random: np.random.Generator) -> Voice:
    """Draw a voice with roughness or breathiness at `grade` (0 to 3), and the other at 80-100%."""
    roughness, breathiness = random.permutation([grade, grade * random.uniform(0.8, 1)])
    return Voice(random.uniform(100, 230), random.uniform(0.95, 1.1), roughness, breathiness)


def sustain(voice: Voice, vowel: str, seconds: float, random: np.random.Generator) -> Waveform:
    """Synthesise `seconds` of a sustained `vowel` (a, i, u, e or o) at 16 kHz, with RMS 0.1."""
    sample_count = round(seconds * SAMPLE_RATE)
    frequencies_hz = np.fft.rfftfreq(sample_count, 1 / SAMPLE_RATE)
    response = 1 / (1 + 1j * frequencies_hz / 300)  # glottal roll-off and lip radiation combined
    for formant, bandwidth in zip(FORMANTS_HZ[vowel], _BANDWIDTHS_HZ, strict=True):
        centre = formant * voice.tract_scale
        response *= centre**2 / (centre**2 - frequencies_hz**2 + 1j * frequencies_hz * bandwidth)
    waveform = np.fft.irfft(
        np.fft.rfft(_synthesise_glottal_source(voice, sample_count, random)) * response,
        sample_count,
    )
    return _apply_fade(0.1 * waveform / waveform.std())


def babble(voice: Voice, seconds: float, random: np.random.Generator) -> Waveform:
    """Synthesise at least `seconds` of pseudo-speech: short vowels, fricatives and closures."""
    parts: list[Waveform] = []
    while sum(map(len, parts)) < seconds * SAMPLE_RATE:
        vowel = str(random.choice(list(FORMANTS_HZ)))
        parts.append(sustain(voice, vowel, random.uniform(0.12, 0.25), random))
        consonant = np.diff(random.normal(size=round(random.uniform(0.06, 0.12) * SAMPLE_RATE)))
        parts.append(_apply_fade(consonant * random.choice([0, 0.01])))
    return np.concatenate(parts)


def record(takes: list[Waveform], random: np.random.Generator) -> Waveform:
    """Concatenate `takes` with 0.5 s of silence around each, and add noise at -80 dBFS."""
    pause = np.zeros(SAMPLE_RATE // 2)
    waveform: NDArray[np.float64] = np.concatenate(
        [pause, *(part for waveform in takes for part in (waveform, pause))]
    )
    return (waveform + random.normal(0, 1e-4, len(waveform))).astype(np.float32)


def _synthesise_glottal_source(
    voice: Voice, sample_count: int, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Return a pulse train with jitter, shimmer and aspiration noise, as [sample_count]."""
    period = SAMPLE_RATE / voice.pitch_hz
    cycle_count = int(1.5 * sample_count / period) + 2
    jitter = 0.003 + 0.012 * voice.roughness
    shimmer = 0.02 + 0.1 * voice.roughness
    times = np.cumsum(period * rng.normal(1, jitter, cycle_count))
    amplitudes = rng.normal(1, shimmer, cycle_count)[times < sample_count - 1]
    times = times[times < sample_count - 1]
    # Linear interpolation, since rounding the pulse times would add jitter.
    pulses = np.zeros(sample_count)
    pulses[times.astype(int)] += amplitudes * (1 - times % 1)
    pulses[times.astype(int) + 1] += amplitudes * (times % 1)
    breath_std = 10 ** ((10 * voice.breathiness - 32) / 20) * pulses.std()
    return pulses + rng.normal(0, breath_std, sample_count)


def _apply_fade(waveform: NDArray[np.floating]) -> Waveform:
    ramp = np.minimum(np.arange(len(waveform)), np.arange(len(waveform))[::-1]) / (
        0.02 * SAMPLE_RATE
    )
    return (waveform * ramp.clip(max=1)).astype(np.float32)
