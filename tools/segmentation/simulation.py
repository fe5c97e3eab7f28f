"""Simulate training scenes from clips, with a class label and an SNR for each frame."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import soxr
from numpy.random import Generator

from segmentation.corpora import Clip, compute_frame_power, read_mono
from segmentation.non_speech import synthesise_electroglottogram, synthesise_non_voice
from voiceqa.audio.dsp import HOP_LENGTH, find_frame_ranges, smooth_frames, to_decibels, to_frames
from voiceqa.audio.io import SAMPLE_RATE, Waveform
from voiceqa.audio.synthesis import FORMANTS_HZ, babble, random_voice, sustain
from voiceqa.augmentation import channel, dysphonia
from voiceqa.augmentation.effects import Signal, convolve, generate_coloured_noise
from voiceqa.augmentation.reverb import simulate_rir
from voiceqa.segmentation.features import MEL_BAND_COUNT, compute_segmentation_features
from voiceqa.segmentation.models import FRAME_CLASSES, MAX_SNR_DB

SCENE_FRAMES = 400
IGNORE_INDEX = -100  # the label of an unannotated frame
BACKGROUND = FRAME_CLASSES.index("background")
STATIONARY_SOUNDS = ("chainsaw", "rain", "helicopter", "sea_waves", "fire_crackling", "clock_tick")

SamplingWeights = dict[tuple[str, str], float]  # by corpus and label

VISIT_WEIGHTS: SamplingWeights = {
    ("PVQD", "speech"): 20,
    ("Saarbrücken", "speech"): 8,
    ("speechocean762", "speech"): 6,
    ("PVQD", "a"): 14,
    ("telephone", "a"): 4,
    ("Saarbrücken", "a"): 3,
    ("PVQD", "i"): 5,
    ("Saarbrücken", "i"): 4,
    ("Saarbrücken", "u"): 7,
    ("Saarbrücken", "vowel"): 0.5,
    ("synthetic", "voice"): 7,
    ("ESC-10", "other"): 8,
    ("synthetic", "other"): 2,
}
NON_VOICE_WEIGHTS: SamplingWeights = {
    ("ESC-10", "other"): 14,
    ("synthetic", "other"): 5,
    ("synthetic", "egg"): 2,
    ("Saarbrücken", "egg"): 2,
}


@dataclass(frozen=True)
class Scene:
    waveform: Waveform
    classes: np.ndarray  # [frames]
    snr_db: np.ndarray  # [frames], NaN without voice, or where it is unknown


class SceneSimulator:
    def __init__(self, clips: list[Clip], rng: Generator) -> None:
        self.rng = rng
        self.clips: dict[tuple[str, str], list[Clip]] = defaultdict(list)
        self.clips_by_path = defaultdict(list)
        self.clips_by_speaker: dict[tuple[str, str], list[Clip]] = defaultdict(list)
        for clip in clips:
            self.clips[clip.corpus, clip.label].append(clip)
            self.clips_by_path[clip.path].append(clip)
            self.clips_by_speaker[clip.corpus, clip.speaker].append(clip)
        for key in (("PVQD", "speech"), ("PVQD", "a"), ("Saarbrücken", "speech")):
            # Oversample the least periodic voices: they are rare, and often misclassified.
            ordered = sorted(self.clips[key], key=_compute_periodicity)
            self.clips[key] += 3 * ordered[: len(ordered) // 6]
        sounds = self.clips["ESC-10", "other"]
        self.noises = [
            clip
            for clip in sounds
            if any(category in clip.speaker for category in STATIONARY_SOUNDS)
        ]

    def sample_scene(self) -> Scene:
        """Sample an excerpt of a real visit, spliced tasks, or spliced non-voice sounds."""
        draw = self.rng.random()
        if draw < 0.2:
            scene = self._sample_real_scene()
        else:
            scene = self._sample_spliced_scene(NON_VOICE_WEIGHTS if draw < 0.42 else VISIT_WEIGHTS)
        return self.augment_scene(scene) if self.rng.random() < 0.85 else scene

    def augment_scene(self, scene: Scene, min_snr_db: float = -2) -> Scene:
        """Apply random reverb, noise and channel effects, and update the labels."""
        rng = self.rng
        waveform = scene.waveform
        snr_db = scene.snr_db
        if rng.random() < 0.45:
            waveform = convolve(waveform, simulate_rir(rng))
        if rng.random() < 0.6:
            waveform, snr_db = self._add_noise(replace(scene, waveform=waveform), min_snr_db)
        if rng.random() < 0.5:
            waveform = channel.simulate_microphone(waveform, rng)
        if rng.random() < 0.1:
            limit = np.abs(waveform).max() * rng.uniform(0.1, 0.8)
            waveform = waveform.clip(-limit, limit).astype(np.float32)
        if rng.random() < 0.12:
            waveform = channel.apply_gain_control(waveform, rng)
        if rng.random() < 0.2:
            waveform = channel.apply_noise_gate(waveform, rng)
        elif rng.random() < 0.1:
            waveform = channel.apply_spectral_subtraction(waveform, rng)
            snr_db = snr_db * np.nan
        waveform = np.resize(channel.simulate_transmission(waveform, rng), len(scene.waveform))
        classes = scene.classes.copy()
        snr_db = snr_db.copy()
        if rng.random() < 0.2:  # silence that an audio editor inserted
            start = rng.integers(len(classes))
            gap = slice(start, start + rng.integers(10, 100))
            waveform.reshape(-1, HOP_LENGTH)[gap] *= rng.choice([0, 1e-3, 1e-2])
            classes[gap] = BACKGROUND
            snr_db[gap] = np.nan
        return Scene(waveform, classes, snr_db)

    def simulate_dysphonia(self, waveform: Waveform, probability: float = 0.1) -> Waveform:
        """Add tremor and roughness, each with `probability`, and breathiness with 1.5 times it."""
        rng = self.rng
        if rng.random() < probability:
            waveform = dysphonia.add_tremor(waveform, rng.uniform(0.2, 1), rng)
        if rng.random() < probability:
            waveform = dysphonia.add_roughness(waveform, rng.uniform(0.3, 1.3), rng)
        if rng.random() < 1.5 * probability:
            waveform = dysphonia.add_breathiness(waveform, min(1, rng.uniform(0.05, 1.5)), rng)
        return waveform

    def _sample_clip(self, clips: list[Clip]) -> Clip:
        return clips[self.rng.integers(len(clips))]

    def _sample_real_scene(self) -> Scene:
        path = self._sample_clip(self.clips["PVQD", "speech"]).path
        waveform = _read_cached(path)
        power = compute_frame_power(waveform)
        is_quiet = smooth_frames(power, 5) < max(
            3 * np.percentile(power, 5), np.percentile(power, 90) / 3000
        )
        classes = np.where(is_quiet, BACKGROUND, IGNORE_INDEX)
        snr_db = np.full(len(power), np.nan)
        for clip in self.clips_by_path[path]:
            assert clip.time_range
            frames = slice(to_frames(clip.time_range[0]), to_frames(clip.time_range[1]))
            classes[frames] = _label_frames(power[frames], clip.label, clip.snr_db)
            snr_db[frames] = np.where(classes[frames] == BACKGROUND, np.nan, clip.snr_db)
        start_frame = self.rng.integers(max(1, len(power) - SCENE_FRAMES))
        return _pad_or_truncate(
            Scene(
                waveform[start_frame * HOP_LENGTH : len(power) * HOP_LENGTH],
                classes[start_frame:],
                snr_db[start_frame:],
            )
        )

    def _sample_spliced_scene(self, weights: SamplingWeights) -> Scene:
        rng = self.rng
        parts = []
        length = 0
        max_pause = rng.choice([0, 20, 50, 50, 120])
        min_length = SCENE_FRAMES if rng.random() < 0.75 else 1  # a file of one task
        while length < min_length:
            pause = int(rng.integers(max_pause + 1))
            parts += [
                _pad_or_truncate(Scene(np.zeros(0, "f"), np.zeros(0, int), np.zeros(0)), pause)
            ]
            parts += [self._sample_task(weights)]
            length += pause + len(parts[-1].classes)
        scene = Scene(
            np.concatenate([part.waveform for part in parts]),
            np.concatenate([part.classes for part in parts]),
            np.concatenate([part.snr_db for part in parts]),
        )
        scene = _pad_or_truncate(
            scene, min(SCENE_FRAMES, length + int(rng.integers(max_pause + 1)))
        )
        floor = rng.normal(0, 10 ** rng.uniform(-5, -2.8), len(scene.waveform))
        return replace(scene, waveform=(scene.waveform + floor).astype(np.float32))

    def _sample_task(self, weights: SamplingWeights) -> Scene:
        rng = self.rng
        probabilities = np.array(list(weights.values()))
        corpus, label = list(weights)[
            rng.choice(len(weights), p=probabilities / probabilities.sum())
        ]
        snr_db = 60.0
        if corpus == "synthetic":
            waveform, label = _synthesise_clip(label, rng)
        else:
            clip = self._sample_clip(self.clips[corpus, label])
            waveform = clip.waveform
            snr_db = clip.snr_db
        is_voice = label not in ("other", "egg")
        log_speed_std = 0.06 if is_voice else 0.22
        waveform = soxr.resample(waveform, np.exp(rng.normal(0, log_speed_std)), 1, "QQ")
        if label != "speech" and len(waveform) > SAMPLE_RATE and rng.random() < 0.5:
            crop_length = rng.integers(SAMPLE_RATE * 6 // 10, len(waveform))
            start = rng.integers(len(waveform) - crop_length + 1)
            waveform = waveform[start : start + crop_length]
        elif label in ("i", "u") and len(waveform) < 2 * SAMPLE_RATE:
            # These clips are short, and the model must not classify them by duration.
            waveform = np.concatenate([waveform, waveform[::-1], waveform][: rng.integers(1, 4)])
        waveform = waveform[: min(SCENE_FRAMES, len(waveform) // HOP_LENGTH) * HOP_LENGTH]
        if is_voice:
            waveform = self.simulate_dysphonia(waveform, 0.2 if corpus == "Saarbrücken" else 0.1)
        classes = _label_frames(
            compute_frame_power(waveform), "other" if label == "egg" else label, snr_db
        )
        gain = 10 ** (rng.normal(0, 5) / 20) / (waveform.std() + 1e-9)
        is_known = (classes != BACKGROUND) & is_voice
        return Scene(waveform * np.float32(gain), classes, np.where(is_known, snr_db, np.nan))

    def _add_noise(self, scene: Scene, min_snr_db: float) -> tuple[Waveform, np.ndarray]:
        rng = self.rng
        sample_count = len(scene.waveform)
        noise = self.sample_noise(sample_count)
        if rng.random() < 0.2:  # the noise starts or stops within the scene
            edge = rng.integers(sample_count)
            noise[slice(edge) if rng.random() < 0.5 else slice(edge, None)] *= 0.03
        power = compute_frame_power(scene.waveform)
        noise_power = compute_frame_power(noise.astype(np.float32))
        is_active = scene.classes != BACKGROUND
        level = power[is_active].mean() if is_active.any() else power.mean()
        target_snr_db = min_snr_db + rng.triangular(0, 10, 42)
        gain = level / noise_power.mean() * 10 ** (-target_snr_db / 10)
        snr_db = scene.snr_db.copy()
        for start, end in find_frame_ranges(~np.isnan(snr_db)):
            ratios = gain * smooth_frames(noise_power, 25)[start:end] / power[start:end].mean()
            snr_db[start:end] = -to_decibels(ratios + 10 ** (-snr_db[start:end] / 10))
        waveform = (scene.waveform + np.sqrt(gain) * noise).astype(np.float32)
        return waveform, snr_db.clip(max=MAX_SNR_DB)

    def sample_noise(self, sample_count: int) -> Signal:
        """Sample white or coloured noise, a real or synthetic sound, or babble."""
        rng = self.rng
        draw = rng.random()

        def repeat_clip(clip: Clip) -> Signal:
            rolled = np.roll(clip.waveform, rng.integers(len(clip.waveform)))
            return np.resize(rolled / (rolled.std() + 1e-9), sample_count)

        if draw < 0.1:
            return rng.normal(size=sample_count)
        if draw < 0.5:
            return generate_coloured_noise(sample_count, rng)
        if draw < 0.75:
            return repeat_clip(self._sample_clip(self.noises))
        if draw < 0.82:
            return np.resize(synthesise_non_voice(rng), sample_count)
        talkers = [
            self._sample_clip(self.clips["PVQD", "speech"]) for _ in range(rng.integers(4, 9))
        ]
        return np.sum([repeat_clip(talker) for talker in talkers], axis=0)


_read_cached = lru_cache(maxsize=None)(read_mono)


def _compute_periodicity(clip: Clip) -> float:
    return float(
        np.median(compute_segmentation_features(clip.waveform)[:, MEL_BAND_COUNT:-1].max(axis=1))
    )


def _label_frames(power: np.ndarray, label: str, snr_db: float) -> np.ndarray:
    """Give a clip's class to its active frames and its short pauses, and background to the rest."""
    range_db = min(32 if label != "other" else 25, snr_db - 2)
    is_active = power > np.percentile(power, 95 if label != "other" else 100) * 10 ** (
        -range_db / 10
    )
    classes = np.full(len(power), BACKGROUND)
    for start, end in find_frame_ranges(is_active, 0.3):
        classes[start:end] = FRAME_CLASSES.index(label) if end - start > 3 else BACKGROUND
    return classes


def _pad_or_truncate(scene: Scene, length: int = SCENE_FRAMES) -> Scene:
    """Truncate or pad a scene to `length` frames."""
    padding = max(0, length - len(scene.classes))
    return Scene(
        np.pad(scene.waveform, (0, padding * HOP_LENGTH))[: length * HOP_LENGTH],
        np.pad(scene.classes, (0, padding), constant_values=BACKGROUND)[:length],
        np.pad(scene.snr_db, (0, padding), constant_values=np.nan)[:length],
    )


def _synthesise_clip(label: str, rng: Generator) -> tuple[Waveform, str]:
    if label == "egg":
        return synthesise_electroglottogram(rng), label
    if label == "other":
        return synthesise_non_voice(rng), label
    voice = random_voice(rng.uniform(0, 3), rng)
    if rng.random() < 0.1:
        voice = replace(voice, breathiness=6)
    if rng.random() < 0.3:
        return babble(voice, rng.uniform(1.5, 5), rng), "speech"
    vowel = str(rng.choice(["a", *FORMANTS_HZ]))
    waveform = sustain(voice, vowel, rng.uniform(0.6, 4), rng)
    return waveform, vowel if vowel in "aiu" else "vowel"
