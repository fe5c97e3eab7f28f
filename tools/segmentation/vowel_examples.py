"""Examples for the sustained voice classifier and the vowel SNR estimator: augmented crops."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import soxr
from numpy.random import Generator

from segmentation.corpora import Clip, compute_frame_power
from segmentation.non_speech import synthesise_electroglottogram, synthesise_non_voice
from segmentation.simulation import SceneSimulator
from voiceqa.audio.dsp import HOP_LENGTH, FrameArray
from voiceqa.audio.io import SAMPLE_RATE, Waveform
from voiceqa.audio.synthesis import random_voice, sustain
from voiceqa.augmentation import channel, dysphonia
from voiceqa.augmentation.effects import (
    Signal,
    convolve,
    generate_coloured_noise,
    simulate_sample_rate,
)
from voiceqa.augmentation.reverb import simulate_rir
from voiceqa.segmentation.sustained_voice import MAX_WINDOW_SECONDS, compute_window_features

SYNTHETIC = "synthetic"
# By corpus and label. Minsk2020 is absent: it is the test corpus, and its licence is the GPL.
EXAMPLE_COUNTS = {
    ("PVQD", "a"): 2600,
    ("Saarbrücken", "a"): 2200,
    ("telephone", "a"): 800,
    ("PVQD", "i"): 1400,
    ("Saarbrücken", "i"): 1400,
    ("Saarbrücken", "u"): 800,
    (SYNTHETIC, "voice"): 500,
    ("ESC-10", "other"): 4800,
    ("PVQD", "speech"): 600,
    ("speechocean762", "speech"): 300,
    (SYNTHETIC, "other"): 2200,
    (SYNTHETIC, "egg"): 400,
}
SNR_EXAMPLE_COUNTS = {
    ("PVQD", "a"): 2600,
    ("Saarbrücken", "a"): 2600,
    ("telephone", "a"): 800,
    ("PVQD", "i"): 800,
    ("Saarbrücken", "i"): 1200,
}
SNR_RANGE_DB = (-2, 26)  # of the added noise; a crop without any is labelled with the maximum
CROP_SECONDS = (0.5, MAX_WINDOW_SECONDS)


@dataclass(frozen=True)
class Example:
    corpus: str
    speaker: str
    label: str
    features: FrameArray
    snr_db: float | None = None


def generate_examples(clips: Sequence[Clip]) -> Iterator[Example]:
    """Yield `EXAMPLE_COUNTS` examples, cycling through the `clips` of each corpus and label."""
    rng = np.random.default_rng(0)
    add_noise = partial(_add_random_noise, rng=rng)
    grouped = defaultdict(list)
    for clip in clips:
        grouped[clip.corpus, clip.label].append(clip)
    for (corpus, label), example_count in EXAMPLE_COUNTS.items():
        sources = grouped[corpus, label]
        for index in range(example_count):
            if corpus == SYNTHETIC:
                clip = synthesise_clip(label, index, rng)
            else:
                clip = sources[index % len(sources)]
            waveform = _augment_crop(_sample_crop(clip, rng), clip.label, rng, add_noise)
            yield Example(corpus, clip.speaker, clip.label, compute_window_features(waveform))


def generate_snr_examples(clips: Sequence[Clip]) -> Iterator[Example]:
    """Yield `SNR_EXAMPLE_COUNTS` crops of vowels, of which two thirds have added noise."""
    rng = np.random.default_rng(0)
    simulator = SceneSimulator(list(clips), rng)
    for (corpus, label), example_count in SNR_EXAMPLE_COUNTS.items():
        sources = simulator.clips[corpus, label]
        for index in range(example_count):
            clip = sources[index % len(sources)]
            crop = _sample_crop(clip, rng)
            if rng.random() < 2 / 3:
                snr_db = rng.uniform(*SNR_RANGE_DB)
                noise = simulator.sample_noise(len(crop))
            else:
                snr_db = SNR_RANGE_DB[1]
                noise = np.zeros_like(crop)
            add_noise = partial(mix_noise, noise=noise, snr_db=snr_db)
            features = compute_window_features(_augment_crop(crop, label, rng, add_noise))
            yield Example(corpus, clip.speaker, label, features, snr_db)


def mix_noise(waveform: Waveform, noise: Signal, snr_db: float) -> Waveform:
    """Add `noise` at `snr_db`, which is measured above 100 Hz as for the frame classifier."""
    noise = noise.astype(np.float32)
    power_ratio = compute_frame_power(waveform).mean() / compute_frame_power(noise).mean()
    return waveform + noise * np.float32(np.sqrt(power_ratio / 10 ** (snr_db / 10)))


def synthesise_clip(label: str, index: int, rng: Generator) -> Clip:
    """Synthesise a vowel if `label` is `voice`, an EGG if it is `egg`, or else another sound."""
    if label == "voice":
        label = str(rng.choice(list("aaiueo")))
        waveform = sustain(random_voice(rng.uniform(0, 3), rng), label, 2.5, rng)
    elif label == "egg":
        waveform = synthesise_electroglottogram(rng)
    else:
        waveform = synthesise_non_voice(rng)
    return Clip(SYNTHETIC, f"{label} {index}", label, Path(), waveform)


def _sample_crop(clip: Clip, rng: Generator) -> Waveform:
    """Crop around a frame within 20 dB of the loudest, at a random speed."""
    speed = np.exp(rng.normal(0, 0.2 if clip.label == "other" else 0.06))
    length = min(len(clip.waveform), round(rng.uniform(*CROP_SECONDS) * speed * SAMPLE_RATE))
    power = compute_frame_power(clip.waveform)
    centre = rng.choice(np.flatnonzero(power >= power.max() / 100)) * HOP_LENGTH
    start = np.clip(centre - length // 2, 0, len(clip.waveform) - length)
    return soxr.resample(clip.waveform[start : start + length], speed, 1, "LQ")


def _augment_crop(
    waveform: Waveform, label: str, rng: Generator, add_noise: Callable[[Waveform], Waveform]
) -> Waveform:
    """Apply random dysphonia and reverb, then `add_noise`, and then random channel effects."""
    if label not in ("other", "egg"):
        if rng.random() < 0.15:
            waveform = dysphonia.add_tremor(waveform, rng.uniform(0.2, 1), rng)
        if rng.random() < 0.1:
            waveform = dysphonia.add_roughness(waveform, rng.uniform(0.3, 1.3), rng)
        if rng.random() < 0.1:
            waveform = dysphonia.add_breathiness(waveform, rng.uniform(0.05, 1), rng)
    if rng.random() < 0.2:
        waveform = convolve(waveform, simulate_rir(rng))
    waveform = add_noise(waveform)
    if rng.random() < 0.5:
        waveform = channel.simulate_microphone(waveform, rng)
    if rng.random() < 0.15:
        waveform = simulate_sample_rate(waveform, int(rng.choice([8000, 11025])))
    return waveform


def _add_random_noise(waveform: Waveform, rng: Generator) -> Waveform:
    if rng.random() >= 0.4:
        return waveform
    snr_db = rng.uniform(0, 35)
    return mix_noise(waveform, generate_coloured_noise(len(waveform), rng), snr_db)
