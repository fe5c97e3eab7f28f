"""Examples for the speaker encoder: sessions in which several speakers share one channel.

Diarization compares speakers in one room and on one microphone, so each session is augmented as a
whole.
"""

from dataclasses import dataclass

import numpy as np
import soxr
from numpy.random import Generator

from segmentation.corpora import Clip
from segmentation.simulation import Scene, SceneSimulator
from voiceqa.audio.dsp import HOP_LENGTH
from voiceqa.audio.io import SAMPLE_RATE, Waveform
from voiceqa.augmentation.dysphonia import replace_excitation
from voiceqa.segmentation.features import FEATURE_SIZE, compute_segmentation_features

SPEEDS = (0.82, 0.88, 0.94, 1, 1.06, 1.13, 1.2)  # speed perturbation; each is another speaker
CORPUS_PROBABILITIES = {"PVQD": 0.5, "Saarbrücken": 0.32, "speechocean762": 0.18}
SESSION_SPEAKERS = 16
# The clip labels of each speaker's crops. A speaker without such a clip gives speech instead.
CROP_LABELS = (("speech",), ("speech",), ("a",), ("speech", "a", "i", "u"))
CROP_FRAMES = 96


@dataclass(frozen=True)
class Session:
    features: np.ndarray  # [SESSION_SPEAKERS, len(CROP_LABELS), CROP_FRAMES, FEATURE_SIZE]
    speaker_labels: np.ndarray  # [SESSION_SPEAKERS], one label for each speaker and speed


def simulate_session(simulator: SceneSimulator) -> Session:
    """Sample speakers of one corpus, and pass their crops through one random channel."""
    rng = simulator.rng
    corpus = rng.choice(list(CORPUS_PROBABILITIES), p=list(CORPUS_PROBABILITIES.values()))
    speakers = list(simulator.clips_by_speaker.values())
    is_eligible = [
        clips[0].corpus == corpus and any(clip.label == "speech" for clip in clips)
        for clips in speakers
    ]
    # A speaker with a single clip has only overlapping crops, which are trivial to match.
    weights = np.array([min(len(clips), 2) ** 2 for clips in speakers]) * is_eligible
    indices = rng.choice(len(speakers), SESSION_SPEAKERS, replace=False, p=weights / weights.sum())
    speed_indices = rng.integers(len(SPEEDS), size=SESSION_SPEAKERS)
    waveform = np.concatenate(
        [
            _sample_crop(clip, SPEEDS[speed_index], simulator)
            for index, speed_index in zip(indices, speed_indices, strict=True)
            for clip in _sample_clips(speakers[index], rng)
        ]
    )
    if rng.random() < 0.75:
        frame_count = len(waveform) // HOP_LENGTH
        scene = Scene(waveform, np.zeros(frame_count, int), np.full(frame_count, np.nan))
        waveform = simulator.augment_scene(scene, min_snr_db=12).waveform
    features = compute_segmentation_features(waveform).astype(np.float16)
    return Session(
        features.reshape(SESSION_SPEAKERS, len(CROP_LABELS), CROP_FRAMES, FEATURE_SIZE),
        indices * len(SPEEDS) + speed_indices,
    )


def _sample_clips(clips: list[Clip], rng: Generator) -> list[Clip]:
    """Sample a clip for each of `CROP_LABELS`, with as few repetitions as possible."""
    queue = [clips[index] for index in rng.permutation(len(clips))]
    sampled = []
    for labels in CROP_LABELS:
        matches = [index for index, clip in enumerate(queue) if clip.label in labels] or [
            index for index, clip in enumerate(queue) if clip.label == "speech"
        ]
        sampled.append(queue.pop(matches[0]))
        queue.append(sampled[-1])
    return sampled


def _sample_crop(clip: Clip, speed: float, simulator: SceneSimulator) -> Waveform:
    rng = simulator.rng
    length = CROP_FRAMES * HOP_LENGTH
    source_length = round(length * speed)
    magnitude = np.abs(clip.waveform)
    loud_indices = np.flatnonzero(magnitude > 0.05 * magnitude.max())
    waveform = clip.waveform[loud_indices[0] : loud_indices[-1]]
    start = rng.integers(max(1, len(waveform) - source_length))
    waveform = soxr.resample(waveform[start : start + source_length], speed, 1, "QQ")
    waveform = simulator.simulate_dysphonia(np.resize(waveform, length), probability=0.04)
    if rng.random() < 0.03:  # a pitch break must not change the speaker embedding
        cycles = np.arange(length) * rng.uniform(80, 400) / SAMPLE_RATE
        waveform = replace_excitation(waveform, np.diff(cycles.astype(int), prepend=0).astype("f"))
    return (waveform * 10 ** (rng.normal(0, 3) / 20) / waveform.std()).astype(np.float32)
