"""Synthetic negative examples for the frame classifier: noise, tones, music and EGG signals."""

import numpy as np
from numpy.random import Generator

from voiceqa.audio.io import SAMPLE_RATE, Waveform
from voiceqa.augmentation.effects import Signal, convolve

SECONDS = 5
_TIME = np.arange(SECONDS * SAMPLE_RATE) / SAMPLE_RATE
_SCALE = np.array([0, 2, 4, 5, 7, 9, 11, 12, 14, 16, 17, 19, 21, 23, 24])


def synthesise_non_voice(rng: Generator) -> Waveform:
    """Synthesise five seconds of noise, a tone or music."""
    signal = [
        _synthesise_noise,
        _synthesise_tone,
        _synthesise_solo,
        _synthesise_solo,
        _synthesise_ensemble,
        _synthesise_ensemble,
        _synthesise_ensemble,
    ][rng.integers(7)](rng)
    signal = 0.3 * signal / np.abs(signal).max()
    return (signal + rng.normal(0, 10 ** rng.uniform(-5, -2.2), len(signal))).astype(np.float32)


def synthesise_electroglottogram(rng: Generator) -> Waveform:
    """Synthesise the vocal fold contact of a sentence or a vowel: pitch without formants."""

    def sample_modulation(rate_hz: float) -> Signal:
        return np.interp(_TIME * rate_hz, np.arange(1000), rng.normal(size=1000))

    is_speech = rng.random() < 0.6
    pitch_hz = _sample_log_uniform(85, 280, rng) * np.exp(
        (0.12 if is_speech else 0.01) * sample_modulation(4)
    )
    phase = np.cumsum(pitch_hz * (1 + 0.01 * sample_modulation(100))) / SAMPLE_RATE % 1
    closing = rng.uniform(0.02, 0.12)
    closed = rng.uniform(0.35, 0.7)
    contact = np.interp(phase, [0, closing, closed / 2, closed, 1], [0, 1, 0.8, 0.05, 0])
    contact = np.convolve(contact - contact.mean(), np.hanning(rng.integers(4, 14)), "same")
    if is_speech:
        contact *= (2 * sample_modulation(7) + 1.5).clip(0, 1) * np.exp(0.2 * sample_modulation(8))
    noise = _generate_filtered_noise(len(_TIME), rng) * 10 ** rng.uniform(-3, -1.3)
    return (contact / contact.std() + noise + rng.random() * sample_modulation(6)).astype(
        np.float32
    )


def _sample_log_uniform(low: float, high: float, rng: Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _generate_filtered_noise(sample_count: int, rng: Generator) -> Signal:
    frequencies_hz = np.fft.rfftfreq(sample_count, 1 / SAMPLE_RATE) + 1
    order = rng.choice([1, 2, 4, 30])
    low = _sample_log_uniform(10, 600, rng)
    high = _sample_log_uniform(700, 16_000, rng)
    gains = frequencies_hz ** rng.uniform(-1, 0.3) / (
        1 + (low / frequencies_hz) ** order + (frequencies_hz / high) ** order
    )
    noise = np.fft.irfft(np.fft.rfft(rng.normal(size=sample_count)) * gains, sample_count)
    return noise / noise.std()


def _synthesise_noise(rng: Generator) -> Signal:
    """Synthesise stationary, modulated or gated noise, sometimes with a motor's hum."""
    swell = np.sin(2 * np.pi * _sample_log_uniform(0.3, 6, rng) * _TIME)
    envelope = [1, 1, 1 + rng.uniform(0.3, 1) * swell, swell > 0][rng.integers(4)]
    hum = _synthesise_tone(rng) * rng.choice([0, 0, 0, 1])
    return (_generate_filtered_noise(len(_TIME), rng) + hum) * envelope


def _sample_timbre(rng: Generator) -> Signal:
    """Sample the amplitudes of a timbre's harmonics."""
    harmonics = np.arange(1, rng.choice([1, 2, 3, 5, 8, 15, 40, 80]) + 1)
    amplitudes = harmonics ** -rng.uniform(0.3, 2) * np.exp(
        rng.normal(0, rng.choice([0, 0.6]), len(harmonics))
    )
    return amplitudes * (harmonics % 2 if rng.random() < 0.25 else 1)


def _render_wavetable(frequencies_hz: Signal, timbre: Signal) -> Signal:
    spectrum = np.concatenate([[0], timbre[: max(1, int(7800 / frequencies_hz.max()))] * 1j])
    period = np.fft.irfft(spectrum, 8192)
    return (
        period[(np.cumsum(frequencies_hz) * 8192 / SAMPLE_RATE).astype(int) % 8192] / period.std()
    )


def _synthesise_tone(rng: Generator) -> Signal:
    """Synthesise a steady tone, a vibrato, a siren or a sweep."""
    wave = np.sin(2 * np.pi * _sample_log_uniform(0.5, 7, rng) * _TIME)
    bend = [0 * wave, 0 * wave, 0.01 * wave, 0.3 * wave, rng.uniform(-0.5, 0.5) * _TIME]
    frequencies_hz = _sample_log_uniform(50, 2000, rng) * 2 ** bend[rng.integers(5)]
    return _render_wavetable(frequencies_hz, _sample_timbre(rng))


def _synthesise_melody(
    pitch_hz: float, beat_seconds: float, note_count: int, rng: Generator
) -> Signal:
    timbre = _sample_timbre(rng)
    decay = rng.choice([0, 0.5, 2, 5, 12])
    vibrato = rng.choice([0, 0, 0.002, 0.01])
    attack = _sample_log_uniform(0.003, 0.1, rng)
    melody = np.zeros(len(_TIME))
    start = 0
    while start < len(melody):
        time = _TIME[: round(beat_seconds * rng.choice([1, 1, 1, 2]) * SAMPLE_RATE)]
        time = time[: len(melody) - start]
        envelope = np.exp(-decay * time) * np.minimum(time / attack, time[::-1] / 0.01).clip(0, 1)
        for step in _SCALE[rng.integers(8) :: 2][:note_count]:
            wave = np.sin(2 * np.pi * rng.uniform(4.5, 6.5) * time)
            frequencies_hz = pitch_hz * 2 ** (step / 12) * (1 + vibrato * wave)
            melody[start : start + len(time)] += envelope * _render_wavetable(
                frequencies_hz, timbre
            )
        start += len(time)
    return melody / melody.std()


def _synthesise_drums(beat_seconds: float, rng: Generator) -> Signal:
    time = _TIME[:4000]
    kick = np.sin(2 * np.pi * np.cumsum(50 + 100 * np.exp(-30 * time)) / SAMPLE_RATE)
    drums = np.zeros(len(_TIME))
    for signal in (
        kick,
        _generate_filtered_noise(len(time), rng),
        np.diff(rng.normal(size=len(time) + 1)),
    ):
        hits = np.zeros(len(_TIME))
        beats = hits[:: round(beat_seconds * SAMPLE_RATE)]
        beats[:] = (rng.random(len(beats)) < 0.6) * rng.random()
        drums += convolve(hits, signal * np.exp(-time / _sample_log_uniform(0.01, 0.1, rng)))
    return drums / (drums.std() or 1)


def _synthesise_solo(rng: Generator) -> Signal:
    note_count = int(rng.choice([1, 1, 2, 3, 4]))
    return _synthesise_melody(
        _sample_log_uniform(100, 600, rng), _sample_log_uniform(0.12, 2, rng), note_count, rng
    )


def _synthesise_ensemble(rng: Generator) -> Signal:
    beat = _sample_log_uniform(0.12, 0.5, rng)
    tracks = [
        _synthesise_melody(_sample_log_uniform(35, 80, rng), 2 * beat, 1, rng),
        _synthesise_melody(_sample_log_uniform(100, 300, rng), 4 * beat, 3, rng),
        _synthesise_melody(_sample_log_uniform(200, 700, rng), beat, 1, rng),
        _synthesise_drums(beat, rng),
    ]
    mix = np.exp(rng.normal(0, 1, len(tracks))) @ np.array(tracks)
    tail = rng.normal(size=SAMPLE_RATE) * np.exp(-_TIME[:SAMPLE_RATE] / rng.uniform(0.05, 0.3))
    return mix + rng.random() * convolve(mix, tail / np.linalg.norm(tail))
