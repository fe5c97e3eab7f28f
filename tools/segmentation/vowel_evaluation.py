"""Measure how often a file of one sustained vowel, or of another sound, is rated."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from segmentation.corpora import Clip
from segmentation.vowel_examples import mix_noise, synthesise_clip
from voiceqa.augmentation.effects import Signal
from voiceqa.segmentation.channel_selection import Channel
from voiceqa.segmentation.config import DEFAULT_CONFIG, SegmentationConfig
from voiceqa.segmentation.pipeline import SegmentationInput, segment_visit

Row = tuple[str, str]  # the title of a test, and its result
SYNTHETIC_SOUND_COUNT = 100
NOISY_SNR_DB = 5


def format_rate(outcomes: Sequence[bool]) -> str:
    count = sum(outcomes)
    return f"{count / max(1, len(outcomes)):.1%} ({count} of {len(outcomes)})"


def detect_rated_tasks(clip: Clip, config: SegmentationConfig) -> set[str]:
    """Return the tasks detected in `clip` as a file of its own, or none if it is rejected."""
    result = segment_visit([SegmentationInput("", Channel.from_waveform(clip.waveform))], config)
    return (
        set() if result.rejection else {segment.task for segment in result.recordings[0].segments}
    )


def evaluate_vowel_files(
    title: str, clips: Sequence[Clip], config: SegmentationConfig = DEFAULT_CONFIG
) -> Iterator[Row]:
    for label in ("a", "i"):
        outcomes = [
            "a" in detect_rated_tasks(clip, config) for clip in clips if clip.label == label
        ]
        if outcomes:
            yield f"/{label}/ files rated as /a/, {title}", format_rate(outcomes)


def evaluate_noisy_vowels(
    title: str,
    clips: Sequence[Clip],
    sample_noise: Callable[[int], Signal],
    config: SegmentationConfig = DEFAULT_CONFIG,
) -> Row:
    """Add noise to each /a/. `sample_noise` takes the number of samples."""
    outcomes = []
    for clip in clips:
        if clip.label == "a":
            waveform = mix_noise(clip.waveform, sample_noise(len(clip.waveform)), NOISY_SNR_DB)
            outcomes.append(not detect_rated_tasks(replace(clip, waveform=waveform), config))
    return f"/a/ files refused in noise at {NOISY_SNR_DB} dB, {title}", format_rate(outcomes)


def list_rated_outcomes(
    clips: Iterable[Clip], config: SegmentationConfig = DEFAULT_CONFIG
) -> list[bool]:
    """Return whether each clip passes segmentation. Crying babies are voices, and are skipped."""
    return [bool(detect_rated_tasks(clip, config)) for clip in clips if "baby" not in clip.speaker]


def evaluate_synthetic_sounds() -> Row:
    rng = np.random.default_rng(1)  # not the seed of the training examples
    clips = (synthesise_clip("other", index, rng) for index in range(SYNTHETIC_SOUND_COUNT))
    return "Synthetic tones, music and noise rated", format_rate(list_rated_outcomes(clips))
