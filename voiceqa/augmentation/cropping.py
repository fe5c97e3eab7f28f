"""Crop a recording to one task, to half of each task, or to a short excerpt."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.random import Generator

from voiceqa.audio.dsp import FRAMES_PER_SECOND, find_frame_ranges, split_into_frames, to_frames
from voiceqa.audio.io import SAMPLE_RATE, Waveform, slice_waveform
from voiceqa.segmentation.types import SPEECH, AnnotatedAudio, Segment, sum_segment_seconds

MARGIN_SECONDS = 0.1
PAUSE_SECONDS = 0.5
SENTENCE_SECONDS = 2  # about the duration of a CAPE-V sentence


def partition_segments(recording: AnnotatedAudio) -> tuple[list[Segment], list[Segment]]:
    """Return a recording's speech segments and its vowel segments."""
    speech = [segment for segment in recording.segments if segment.task == SPEECH]
    vowels = [segment for segment in recording.segments if segment.task != SPEECH]
    return speech, vowels


def crop_to_speech(recording: AnnotatedAudio, rng: Generator) -> AnnotatedAudio:
    """Keep only the speech."""
    speech, _ = partition_segments(recording)
    return _concatenate_segments(recording.waveform, speech)


def crop_to_vowels(recording: AnnotatedAudio, rng: Generator) -> AnnotatedAudio:
    """Keep only the vowels."""
    _, vowels = partition_segments(recording)
    return _concatenate_segments(recording.waveform, vowels)


def crop_to_half(
    recording: AnnotatedAudio, rng: Generator, *, is_second_half: bool
) -> AnnotatedAudio:
    """Keep half of the speech, and the first or last vowel. Of a single vowel, keep half."""
    speech, vowels = partition_segments(recording)
    fractions = (0.5, 1.0) if is_second_half else (0.0, 0.5)
    if len(vowels) > 1:
        vowels = vowels[-1:] if is_second_half else vowels[:1]
    else:
        vowels = crop_segments(vowels, *fractions)
    return _concatenate_segments(recording.waveform, vowels + crop_segments(speech, *fractions))


def crop_to_sentence(recording: AnnotatedAudio, rng: Generator) -> AnnotatedAudio:
    """Keep `SENTENCE_SECONDS` of speech from a random phrase onset, or else from its start."""
    speech, _ = partition_segments(recording)
    if not speech:
        return _concatenate_segments(recording.waveform, [])
    onsets = [onset for segment in speech for onset in _find_onsets(recording.waveform, segment)]
    (start,) = rng.choice(onsets or [speech[0].start], 1)
    sentence = Segment(SPEECH, start, start + SENTENCE_SECONDS)
    return _concatenate_segments(recording.waveform, [sentence])


def crop_to_vowel_centre(recording: AnnotatedAudio, rng: Generator) -> AnnotatedAudio:
    """Keep the middle second of the longest vowel, without a margin."""
    _, vowels = partition_segments(recording)
    if not vowels:
        return _concatenate_segments(recording.waveform, [])
    longest = max(vowels, key=lambda vowel: vowel.seconds)
    start = longest.start + max(0, longest.seconds - 1) / 2
    waveform = slice_waveform(recording.waveform, start, min(longest.end, start + 1))
    return AnnotatedAudio(waveform, [Segment(longest.task, 0, len(waveform) / SAMPLE_RATE)])


def trim_vowels(recording: AnnotatedAudio, rng: Generator) -> AnnotatedAudio:
    """Cut 15% off each end of every vowel, as clinics trim its onset and offset."""
    speech, vowels = partition_segments(recording)
    trimmed = [crop_segments([vowel], 0.15, 0.85)[0] for vowel in vowels]
    return _concatenate_segments(recording.waveform, trimmed + speech, vowel_margin_seconds=0)


def crop_segments(
    segments: Sequence[Segment], start_fraction: float, end_fraction: float
) -> list[Segment]:
    """Keep the part of `segments` between two fractions of their total duration."""
    total_seconds = sum_segment_seconds(segments)
    elapsed_seconds = 0.0
    cropped = []
    for segment in segments:
        origin = segment.start - elapsed_seconds
        trimmed = segment.trim(
            origin + start_fraction * total_seconds, origin + end_fraction * total_seconds
        )
        if trimmed.seconds > 0:
            cropped.append(trimmed)
        elapsed_seconds += segment.seconds
    return cropped


def drop_unsegmented_audio(recording: AnnotatedAudio) -> AnnotatedAudio:
    """Keep only the audio within `PAUSE_SECONDS` of a segment, so that effects cost less."""
    is_retained = np.zeros(len(recording.waveform), bool)
    for segment in recording.segments:
        start = max(0, segment.start - PAUSE_SECONDS)
        end = segment.end + PAUSE_SECONDS
        is_retained[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)] = True
    segments = []
    for segment in recording.segments:
        dropped_count = np.count_nonzero(~is_retained[: round(segment.start * SAMPLE_RATE)])
        segments.append(segment.shift(-dropped_count / SAMPLE_RATE))
    return AnnotatedAudio(recording.waveform[is_retained], segments)


def _find_onsets(waveform: Waveform, segment: Segment) -> list[float]:
    """List the start, in seconds, of each phrase in `segment` that is longer than 1 s."""
    frames = split_into_frames(slice_waveform(waveform, *segment.time_range))
    if not len(frames):
        return []
    power = np.square(frames).mean(axis=1)
    is_active = power > np.percentile(power, 90) / 100
    return [
        segment.start + start_frame / FRAMES_PER_SECOND
        for start_frame, end_frame in find_frame_ranges(is_active, max_gap_seconds=0.3)
        if end_frame - start_frame > to_frames(1)
    ]


def _concatenate_segments(
    waveform: Waveform, segments: Iterable[Segment], vowel_margin_seconds: float = MARGIN_SECONDS
) -> AnnotatedAudio:
    """Concatenate the audio of `segments`, each with a margin and between silent pauses."""
    pause = np.zeros(round(PAUSE_SECONDS * SAMPLE_RATE), np.float32)
    parts = [pause]
    output_segments = []
    offset_seconds = PAUSE_SECONDS
    for segment in segments:
        margin = MARGIN_SECONDS if segment.task == SPEECH else vowel_margin_seconds
        excerpt = slice_waveform(waveform, max(0, segment.start - margin), segment.end + margin)
        start = offset_seconds + min(margin, segment.start)
        excerpt_end = offset_seconds + len(excerpt) / SAMPLE_RATE
        end = min(excerpt_end, start + segment.seconds)
        output_segments.append(Segment(segment.task, start, end))
        parts += [excerpt, pause]
        offset_seconds = excerpt_end + PAUSE_SECONDS
    return AnnotatedAudio(np.concatenate(parts), output_segments)
