"""Task detection: divide the voice activity into sustained vowels and phrases of speech."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from voiceqa.audio.dsp import (
    FrameArray,
    FrameRange,
    find_frame_ranges,
    smooth_frames,
    to_frames,
)
from voiceqa.segmentation.config import SegmentationConfig
from voiceqa.segmentation.models import FRAME_CLASSES, VOWEL_CLASSES
from voiceqa.segmentation.types import SPEECH, UNKNOWN_TASK, Segment, sum_segment_seconds
from voiceqa.segmentation.vad import compute_voice_probability, find_voice_ranges

# Widths of the moving averages, in frames
_VOICE_SMOOTHING = 3
_SUSTAINED_SMOOTHING = 11
_VOWEL_SMOOTHING = 25


def detect_tasks(
    probabilities: FrameArray, known_task: str, config: SegmentationConfig
) -> list[Segment]:
    """Detect each sustained vowel and each phrase of speech.

    Args:
        probabilities: [frames, len(FRAME_CLASSES)], from the frame classifier.
        known_task: The task of the whole recording, or `UNKNOWN_TASK`. If it is a vowel, each
            repetition is returned under that name, and no speech. If it is `SPEECH`, only a long
            sustained vowel is returned as a vowel.
        config: The VAD and task detection thresholds.

    Returns:
        The segments in time order, on frame boundaries.
    """
    if known_task not in (UNKNOWN_TASK, SPEECH):
        return _detect_repetitions(probabilities, known_task, config)

    voice_probability = _smooth_voice_probability(probabilities)
    is_voice = voice_probability > config.voice_threshold
    vowel_probabilities = probabilities[:, VOWEL_CLASSES]
    margin = vowel_probabilities.sum(axis=1) - probabilities[:, FRAME_CLASSES.index(SPEECH)]
    is_sustained = is_voice & (smooth_frames(margin, _SUSTAINED_SMOOTHING) > 0)
    min_vowel_seconds = config.known_speech_min_vowel_seconds if known_task == SPEECH else 0
    segments: list[Segment] = []
    is_speech = is_voice.copy()
    for start, end in find_voice_ranges(is_sustained, voice_probability, config):
        if end - start >= to_frames(min_vowel_seconds):
            segments += _label_vowels(vowel_probabilities, (start, end), config)
            is_speech[start:end] = False
    for frames in find_voice_ranges(is_speech, voice_probability, config):
        segments += _split_phrases(voice_probability, frames, config)
    return sorted(segments, key=lambda segment: segment.time_range)


def find_longest_voice_run(
    probabilities: FrameArray, vowel: str, config: SegmentationConfig
) -> list[Segment]:
    """Return the longest run of voice activity as `vowel`, or nothing if it is clearly speech."""
    detected = detect_tasks(probabilities, UNKNOWN_TASK, config)
    speech = (segment for segment in detected if segment.task == SPEECH)
    runs = _find_voice_runs(probabilities, vowel, config)
    if not runs or sum_segment_seconds(speech) > config.known_vowel_max_speech_seconds:
        return []
    return [max(runs, key=lambda run: run.seconds)]


def select_repetitions(vowels: Sequence[Segment], known_vowel: str) -> list[Segment]:
    """Select the `vowels` detected as `known_vowel`, or all of them if none was."""
    return [vowel for vowel in vowels if vowel.task == known_vowel] or list(vowels)


def _detect_repetitions(
    probabilities: FrameArray, known_vowel: str, config: SegmentationConfig
) -> list[Segment]:
    """Return each run of voice activity with `known_vowel`, without a prompt or another vowel."""
    detected = detect_tasks(probabilities, UNKNOWN_TASK, config)
    vowels = select_repetitions(
        [segment for segment in detected if segment.task != SPEECH], known_vowel
    )
    repetitions = []
    for run in _find_voice_runs(probabilities, known_vowel, config):
        in_run = [segment for segment in detected if segment.trim(*run.time_range).seconds > 0]
        other_seconds = sum_segment_seconds(segment for segment in in_run if segment not in vowels)
        run_vowels = [replace(segment, task=known_vowel) for segment in in_run if segment in vowels]
        if run_vowels and other_seconds < config.known_vowel_min_prompt_seconds:
            repetitions.append(run)
        else:
            repetitions += run_vowels
    return repetitions


def _find_voice_runs(
    probabilities: FrameArray, vowel: str, config: SegmentationConfig
) -> list[Segment]:
    is_voice = _smooth_voice_probability(probabilities) > config.voice_threshold
    return [
        Segment.from_frames(vowel, start, end)
        for start, end in find_frame_ranges(is_voice, config.known_vowel_max_gap_seconds)
        if end - start >= to_frames(config.known_vowel_min_seconds)
    ]


def _smooth_voice_probability(probabilities: FrameArray) -> FrameArray:
    return smooth_frames(compute_voice_probability(probabilities), _VOICE_SMOOTHING)


def _label_vowels(
    vowel_probabilities: FrameArray, frames: FrameRange, config: SegmentationConfig
) -> Iterator[Segment]:
    """Label a sustained sound as one vowel, or as several if the vowel changes with confidence."""
    start, end = frames
    smoothed = smooth_frames(vowel_probabilities[start:end], _VOWEL_SMOOTHING)
    confident_runs = sorted(
        (run_start, run_end, vowel)
        for vowel, mask in enumerate((smoothed > config.vowel_change_probability).T)
        for run_start, run_end in find_frame_ranges(mask)
        if run_end - run_start >= to_frames(config.vowel_change_seconds)
    )
    change_points = [
        start + (run_end + next_start) // 2
        for (_, run_end, vowel), (next_start, _, next_vowel) in pairwise(confident_runs)
        if vowel != next_vowel
    ]
    for vowel_start, vowel_end in pairwise([start, *change_points, end]):
        vowel = int(vowel_probabilities[vowel_start:vowel_end].sum(axis=0).argmax())
        yield Segment.from_frames(FRAME_CLASSES[VOWEL_CLASSES][vowel], vowel_start, vowel_end)


def _split_phrases(
    voice_probability: FrameArray, frames: FrameRange, config: SegmentationConfig
) -> Iterator[Segment]:
    """Split long speech at minima of `voice_probability`, where the speaker may change."""
    start, end = frames
    max_frames = to_frames(config.max_phrase_seconds)
    min_frames = to_frames(config.max_phrase_seconds / 3)
    while end - start > max_frames:
        earliest = start + min_frames
        latest = min(start + max_frames, end - min_frames)
        boundary = earliest + int(np.argmin(voice_probability[earliest:latest]))
        yield Segment.from_frames(SPEECH, start, boundary)
        start = boundary
    yield Segment.from_frames(SPEECH, start, end)
