"""Data augmentation for training. Robustness is measured with `test_conditions.py` instead."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import soxr
from numpy.random import Generator

from voiceqa.audio.degradation import Degradation
from voiceqa.audio.io import SAMPLE_RATE, Waveform
from voiceqa.augmentation import channel
from voiceqa.augmentation.cropping import crop_segments, drop_unsegmented_audio, partition_segments
from voiceqa.augmentation.effects import (
    Signal,
    add_noise,
    clip_waveform,
    convolve,
    generate_coloured_noise,
)
from voiceqa.augmentation.noise_corpus import trim_rir
from voiceqa.augmentation.reverb import measure_reverberation, perturb_rir, simulate_rir
from voiceqa.segmentation.types import AnnotatedAudio, Segment, sum_segment_seconds

SPEECH_CROP_SECONDS = (1.2, 8)
VOWEL_CROP_SECONDS = (0.6, 2.5)
DISTORTED_SPEECH_SECONDS = (2.5, 6)
DISTORTED_VOWEL_SECONDS = (1, 3)
MEASURED_RIR_PROBABILITY = 0.7
RECORDED_NOISE_PROBABILITY = 0.5
# By field of `Degradation`: the probability that it is a distortion's type, and its range.
# A distortion by reverberation is a hall, whatever the value.
DISTORTIONS = {
    "reverberation": (0.14, (1, 1)),
    "clipping": (0.22, (0.1, 0.7)),
    "compression": (0.1, (1.2, 2.5)),
    "speech_coding": (0.22, (1.3, 2.1)),
    "muffling": (0.1, (0.8, 2.2)),
    "slowdown": (0.11, (0.6, 1.5)),
    "speedup": (0.11, (0.6, 1.5)),
}
# The same for the milder degradations of the other views, which the ratings must withstand.
MILD_DEGRADATIONS = {
    "clipping": (0.08, (0, 0.15)),
    "compression": (0.16, (0, 1.6)),
    "speech_coding": (0.08, (0, 1.2)),
    "muffling": (0.04, (0, 0.8)),
}


@dataclass(frozen=True)
class DegradedAudio(AnnotatedAudio):
    degradation: Degradation


@dataclass(frozen=True)
class Augmenter:
    """Random augmentation. Any measured RIRs and noises replace some of the simulated ones."""

    rirs: Sequence[Waveform] = ()
    noises: Sequence[Waveform] = ()

    def augment_recording(self, recording: AnnotatedAudio, rng: Generator) -> DegradedAudio:
        """Degrade a recording, after randomly halving its speech or trimming its vowels."""
        speech, vowels = partition_segments(recording)
        if rng.random() < 0.4:  # reduces the dependence on the spoken text
            start_fraction = rng.random()
            wrapped_around = crop_segments(speech, 0, start_fraction - 0.5)
            speech = wrapped_around + crop_segments(speech, start_fraction, start_fraction + 0.5)
        if rng.random() < 0.35:
            fractions = rng.uniform([0, 0.75], [0.25, 1])
            vowels = [crop_segments([vowel], *fractions)[0] for vowel in vowels]
        audio = drop_unsegmented_audio(AnnotatedAudio(recording.waveform, speech + vowels))
        return self._apply_effects(audio, _sample_degradation(MILD_DEGRADATIONS, rng), rng)

    def sample_crop(self, recording: AnnotatedAudio, rng: Generator) -> AnnotatedAudio:
        """Crop the speech and one vowel at random, and degrade them with probability 0.4."""
        crop = _crop_tasks(recording, SPEECH_CROP_SECONDS, VOWEL_CROP_SECONDS, rng)
        if rng.random() < 0.4:
            return self._apply_effects(crop, _sample_degradation(MILD_DEGRADATIONS, rng), rng)
        return crop

    def sample_distortion(self, recording: AnnotatedAudio, rng: Generator) -> DegradedAudio:
        """Crop at random, and apply a degradation that is too strong for a valid rating."""
        crop = _crop_tasks(recording, DISTORTED_SPEECH_SECONDS, DISTORTED_VOWEL_SECONDS, rng)
        degradation = _sample_degradation(DISTORTIONS, rng)
        return self._apply_effects(crop, degradation, rng, room_probability=0.3)

    def _apply_effects(
        self,
        recording: AnnotatedAudio,
        degradation: Degradation,
        rng: Generator,
        room_probability: float = 0.65,
    ) -> DegradedAudio:
        """Apply `degradation`, and a random subset of speed, room, noise and device effects."""
        waveform = recording.waveform
        segments = recording.segments
        speed = 2 ** (degradation.speedup - degradation.slowdown)
        if speed == 1 and rng.random() < 0.6:  # simulates a shorter or longer vocal tract
            speed = rng.uniform(0.9, 1.1)
        if speed != 1:
            waveform = soxr.resample(waveform, SAMPLE_RATE * speed, SAMPLE_RATE)
            segments = [segment.perturb_speed(speed) for segment in segments]
        if degradation.reverberation or rng.random() < room_probability:
            rir = self._sample_rir(rng, is_hall=degradation.reverberation > 0)
            waveform = convolve(waveform, rir)
            degradation = replace(degradation, reverberation=measure_reverberation(rir))
        if degradation.muffling:
            waveform = channel.apply_low_pass(waveform, degradation.muffling, rng)
        if rng.random() < 0.5:
            noise = self._sample_noise(len(waveform), rng)
            waveform = add_noise(waveform, noise, rng.uniform(15, 40))
        return DegradedAudio(_simulate_device(waveform, degradation, rng), segments, degradation)

    def _sample_rir(self, rng: Generator, *, is_hall: bool) -> Signal:
        if self.rirs and not is_hall and rng.random() < MEASURED_RIR_PROBABILITY:
            return perturb_rir(trim_rir(self.rirs[int(rng.integers(len(self.rirs)))]), rng)
        return simulate_rir(rng, is_hall=is_hall)

    def _sample_noise(self, sample_count: int, rng: Generator) -> Signal:
        if self.noises and rng.random() < RECORDED_NOISE_PROBABILITY:
            noise = self.noises[int(rng.integers(len(self.noises)))]
            return np.resize(np.roll(noise, rng.integers(len(noise))), sample_count)
        return generate_coloured_noise(sample_count, rng)


def _sample_degradation(
    distributions: Mapping[str, tuple[float, tuple[float, float]]], rng: Generator
) -> Degradation:
    """Sample at most one field, by its probability, uniformly from its range."""
    draw = rng.random()
    for name, (probability, limits) in distributions.items():
        if (draw := draw - probability) < 0:
            return Degradation(**{name: rng.uniform(*limits)})
    return Degradation()


def _simulate_device(waveform: Waveform, degradation: Degradation, rng: Generator) -> Waveform:
    """Apply the clipping and the codecs of `degradation`, among random effects of a device."""
    if degradation.clipping:
        waveform = clip_waveform(waveform, degradation.clipping)
    if rng.random() < 0.6:
        waveform = channel.simulate_microphone(waveform, rng)
    if rng.random() < 0.15:
        waveform = channel.apply_spectral_subtraction(waveform, rng)
    if rng.random() < 0.2:
        waveform = channel.apply_gain_control(waveform, rng)
    if rng.random() < 0.25:
        waveform = channel.lower_sample_rate(waveform, rng)
    if degradation.compression:
        waveform = channel.apply_audio_codec(waveform, degradation.compression, rng)
    if degradation.speech_coding:
        waveform = channel.apply_speech_codec(waveform, degradation.speech_coding, rng)
    return waveform


def _crop_tasks(
    recording: AnnotatedAudio,
    speech_limits_seconds: tuple[float, float],
    vowel_limits_seconds: tuple[float, float],
    rng: Generator,
) -> AnnotatedAudio:
    """Crop the speech, and one of the vowels, at random."""
    speech, vowels = partition_segments(recording)
    vowels = [vowels[rng.integers(len(vowels))]] if vowels else []
    speech = _crop_randomly(speech, speech_limits_seconds, rng)
    vowels = _crop_randomly(vowels, vowel_limits_seconds, rng)
    return drop_unsegmented_audio(AnnotatedAudio(recording.waveform, speech + vowels))


def _crop_randomly(
    segments: list[Segment], limits_seconds: tuple[float, float], rng: Generator
) -> list[Segment]:
    """Crop at a uniform offset, to a duration that is log-uniform within `limits_seconds`."""
    total_seconds = sum_segment_seconds(segments) or 1
    fraction = min(1, np.exp(rng.uniform(*np.log(limits_seconds))) / total_seconds)
    start_fraction = rng.uniform(0, 1 - fraction)
    return crop_segments(segments, start_fraction, start_fraction + fraction)
