"""Segment a corpus into utterances: by annotated segments, or by the pipeline of `assess`."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from voiceqa.audio.io import SAMPLE_RATE, measure_duration
from voiceqa.data.datadir import (
    CORPUS_SEGMENTS_FILE,
    USER_SEGMENTS_FILE,
    DataDir,
    Utterance,
    format_kaldi_segments,
    group_by_visit,
)
from voiceqa.data.kaldi_text import parse_kaldi_segment, read_pairs
from voiceqa.data.task_labels import find_named_vowels, should_use_named_vowel
from voiceqa.data.waveforms import load_recording, load_waveform
from voiceqa.errors import VoiceqaError, raise_problems
from voiceqa.files import write_text
from voiceqa.segmentation.channel_selection import Channel
from voiceqa.segmentation.pipeline import SegmentationInput, segment_visit
from voiceqa.segmentation.types import UNKNOWN_TASK, VALID_TASKS, Segment
from voiceqa.segmentation.validation import validate_no_overlap, validate_segment

log = logging.getLogger(__name__)

MAX_LISTED_RECORDINGS = 20

# By the id of a recording: copies of its utterance, each with a task and a span but the same id.
type AnnotatedUtterances = dict[str, list[Utterance]]


def load_visit_audio(utterances: Sequence[Utterance]) -> list[SegmentationInput]:
    """Load a visit's recordings. Utterances that are already cut to a task become user segments."""
    by_recording = defaultdict(list)
    for utterance in utterances:
        by_recording[utterance.recording, utterance.channel].append(utterance)
    inputs = []
    for recording_utterances in by_recording.values():
        # An utterance with its recording's id is the whole recording, which isn't yet segmented.
        segments = [
            _to_segment(utterance)
            for utterance in recording_utterances
            if utterance.span
            and utterance.id != utterance.recording
            and utterance.task != UNKNOWN_TASK
        ]
        segments.sort(key=lambda segment: segment.start)
        first = recording_utterances[0]
        channel = Channel(load_recording(first))
        inputs.append(SegmentationInput(first.recording, channel, first.task, segments or None))
    return inputs


def assign_named_vowels(recordings: DataDir) -> DataDir:
    """Set the task of each recording whose file name gives a vowel that detection misses.

    Every other recording is unchanged, and so are its segments and its cached features.
    """
    named_vowels = find_named_vowels(str(recording.path) for recording in recordings.utterances)
    annotated_ids = {segment.id for segment in recordings.segments}
    assigned = {
        recording.id: replace(recording, task=vowel)
        for recording in recordings.utterances
        if recording.task == UNKNOWN_TASK and recording.id not in annotated_ids
        if (vowel := named_vowels.get(str(recording.path)))
        if should_use_named_vowel(Channel(load_recording(recording)), vowel)
    }
    if assigned:
        names = [recording.path.name for recording in assigned.values()]
        if len(names) > MAX_LISTED_RECORDINGS:
            names[MAX_LISTED_RECORDINGS:] = ["..."]
        log.info("Treated as the vowel in the file name (%d): %s", len(assigned), ", ".join(names))
    utterances = [assigned.get(recording.id, recording) for recording in recordings.utterances]
    return replace(recordings, utterances=utterances)


def segment_recordings(recordings: DataDir, annotated_segments: AnnotatedUtterances) -> DataDir:
    """Make an utterance of each annotated segment, and of each detected one in other recordings.

    Logs a warning for each visit that `voiceqa assess` would reject, with the same segments.
    """
    utterances = []
    for name, visit in tqdm(
        group_by_visit(recordings.utterances).items(), "Segmenting", unit="visit"
    ):
        annotated = [
            utterance
            for recording in visit
            for utterance in _assign_ids(annotated_segments.get(recording.id, []))
        ]
        unannotated = [recording for recording in visit if recording.id not in annotated_segments]
        inputs = load_visit_audio(unannotated)
        segmentation = segment_visit(inputs)
        utterances += annotated
        for recording, segmented in zip(unannotated, segmentation.recordings, strict=True):
            utterances += _assign_ids(
                replace(recording, task=segment.task, span=segment.time_range)
                for segment in segmented.segments
            )
        if annotated:
            segmentation = segment_visit([*load_visit_audio(annotated), *inputs])
        if segmentation.rejection:
            log.warning(
                "%s would not be rated by `voiceqa assess`: %s", name, segmentation.rejection
            )
    return recordings.replace_utterances(utterances)


def apply_annotated_segments(
    recordings: DataDir, annotated_segments: AnnotatedUtterances
) -> list[Utterance]:
    """Cut the annotated recordings, and leave the others whole for the default model."""
    if not annotated_segments:
        return list(recordings.utterances)
    utterances = []
    for recording in recordings.utterances:
        if recording.id in annotated_segments:
            utterances += _assign_ids(annotated_segments[recording.id])
        else:  # in Kaldi, every utterance of a directory has a segment, or none has
            duration_seconds = round(measure_duration(recording.path), 3)
            utterances.append(replace(recording, span=(0, duration_seconds)))
    return utterances


def write_corpus_segments(segments: Sequence[Utterance], directory: Path) -> None:
    """Store the segments that came with a corpus for stage 2, replacing any earlier ones."""
    by_recording: AnnotatedUtterances = defaultdict(list)
    for utterance in segments:
        by_recording[utterance.id].append(utterance)
    text = format_kaldi_segments(
        utterance for repetitions in by_recording.values() for utterance in _assign_ids(repetitions)
    )
    if text:
        write_text(directory / CORPUS_SEGMENTS_FILE, text)
    else:
        (directory / CORPUS_SEGMENTS_FILE).unlink(missing_ok=True)


def read_annotated_segments(directory: Path, recordings: DataDir) -> AnnotatedUtterances:
    """Read and validate the segments in data/all. Per recording, the user's take precedence."""
    corpus_segments = _read_annotations(directory / CORPUS_SEGMENTS_FILE, recordings)
    return corpus_segments | _read_annotations(directory / USER_SEGMENTS_FILE, recordings)


def _assign_ids(repetitions: Iterable[Utterance]) -> list[Utterance]:
    """Sort one recording's utterances by time, and name each `<recording>-<task>-<repetition>`."""
    counts: Counter[str] = Counter()
    utterances = []
    for utterance in sorted(repetitions, key=lambda utterance: utterance.span or ()):
        counts[utterance.task] += 1
        utterance_id = f"{utterance.id}-{utterance.task}-{counts[utterance.task]:02d}"
        utterances.append(replace(utterance, id=utterance_id))
    return utterances


def _to_segment(utterance: Utterance) -> Segment:
    assert utterance.span
    return Segment(utterance.task, *utterance.span)


def _read_annotations(path: Path, recordings: DataDir) -> AnnotatedUtterances:
    if not path.exists():
        return {}
    by_id = {recording.id.casefold(): recording for recording in recordings.utterances}
    annotations: AnnotatedUtterances = defaultdict(list)
    errors = []
    for key, value in read_pairs(path).items():
        try:
            utterance = _resolve_annotation(key, value, by_id)
            for other in annotations[utterance.id]:
                validate_no_overlap(_to_segment(utterance), _to_segment(other))
            annotations[utterance.id].append(utterance)
        except VoiceqaError as error:
            errors.append(f"{key}: {error}")
    raise_problems(f"{path} can't be used", errors)
    return annotations


def _resolve_annotation(key: str, value: str, by_id: dict[str, Utterance]) -> Utterance:
    """Find the recording and the task of one line of `segments`, and validate its times."""
    entry = parse_kaldi_segment(value)
    recording = by_id.get(entry.recording.casefold())
    if recording is None:
        raise VoiceqaError(f"wav.scp has no recording {entry.recording}")
    key_prefix = key.casefold().rsplit("-", 2)[0]
    if by_id.get(key_prefix, recording) is not recording:
        raise VoiceqaError(
            f"the id names the recording {by_id[key_prefix].id}, "
            f"but the line names {entry.recording}"
        )
    words = re.findall("[a-z]+", key.casefold().removeprefix(entry.recording.casefold()))
    tasks = [word for word in words if word in VALID_TASKS]
    if not tasks:
        raise VoiceqaError(
            f"the id must name a task ({', '.join(VALID_TASKS)}), as in {entry.recording}-a-01"
        )
    assert entry.time_range
    segment = Segment(tasks[-1], *(round(seconds, 3) for seconds in entry.time_range))
    recording = replace(recording, task=segment.task, channel=entry.channel)
    duration_seconds = len(load_waveform(recording)) / SAMPLE_RATE
    validate_segment(segment, duration_seconds)
    return replace(recording, span=segment.trim(0, round(duration_seconds, 3)).time_range)
