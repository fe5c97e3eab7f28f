"""Resolve files, directories, glob patterns and arrays into visits, and read their audio."""

import glob
import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voiceqa.acoustics.measures import LazySegment
from voiceqa.audio.discovery import DirectoryScan, find_audio_files, is_directory, scan_directory
from voiceqa.audio.io import (
    MAX_SECONDS,
    SAMPLE_RATE,
    estimate_duration,
    read_array_channels,
    read_channels,
    read_time_ranges,
    slice_time_ranges,
)
from voiceqa.data.segment_io import SegmentAnnotations, SegmentsArgument, read_segment_annotations
from voiceqa.errors import UnusableAudio, VoiceqaError
from voiceqa.inference.error_isolation import isolate_errors
from voiceqa.segmentation.channel_selection import select_channel
from voiceqa.segmentation.pipeline import SegmentationInput
from voiceqa.segmentation.types import UNKNOWN_TASK, SegmentationResult
from voiceqa.text import replace_control_characters

log = logging.getLogger(__name__)

MAX_LISTED_NAMES = 3

type FilePath = str | os.PathLike[str]
type AudioSource = FilePath | NDArray[np.number]
# What the `Assessor` accepts as one visit: a file, a directory, an array, or a list of them.
type VisitArgument = AudioSource | Sequence[AudioSource]


@dataclass(frozen=True, eq=False)
class AudioInput:
    """A file, a directory or an array of samples, with the name that results give it."""

    source: AudioSource
    display_name: str  # empty for an array
    task: str = UNKNOWN_TASK  # as the user declares it; of a directory, that of all its files

    @property
    def path(self) -> str:
        """The path as it was given, or "" for an array. User segments are keyed by it."""
        return os.fspath(self.source) if isinstance(self.source, str | os.PathLike) else ""


type DecodedInput = tuple[AudioInput, SegmentationInput]


@dataclass(frozen=True)
class VisitInput:
    """The inputs that are rated together."""

    name: str  # becomes `Assessment.file`
    inputs: tuple[AudioInput, ...]
    rejection: UnusableAudio | None = None  # raised when the visit is read


def make_visit_input(audio: VisitArgument | AudioInput | Sequence[AudioInput]) -> VisitInput:
    """Wrap `audio` as one visit, named by its display names joined with " + "."""
    items: list[Any] = [audio]
    # A list of numbers is itself one array of samples.
    if isinstance(audio, list | tuple) and not (audio and isinstance(audio[0], Number)):
        items = list(audio)
    inputs = tuple(item if isinstance(item, AudioInput) else _to_input(item) for item in items)
    return VisitInput(" + ".join(filter(None, (item.display_name for item in inputs))), inputs)


def _to_input(source: AudioSource) -> AudioInput:
    return AudioInput(source, os.fspath(source) if isinstance(source, str | os.PathLike) else "")


def list_recordings(visit: VisitInput) -> list[AudioInput]:
    """Expand a visit's directories, but not their subdirectories, which may be other patients'."""
    recordings: list[AudioInput] = []
    for audio_input in visit.inputs:
        if is_directory(audio_input.path):
            paths = find_audio_files(Path(audio_input.path), recursive=False)
            recordings += [replace(_to_input(path), task=audio_input.task) for path in paths]
        else:
            recordings.append(audio_input)
    return recordings


def list_recording_paths(visits: Iterable[VisitInput]) -> list[str]:
    """List the `AudioInput.path` of every recording of `visits`."""
    return [recording.path for visit in visits for recording in list_recordings(visit)]


def load_user_segments(
    segments: SegmentsArgument, visits: Iterable[VisitInput]
) -> SegmentAnnotations:
    """Read the user's `segments`, and match them with the recordings of `visits`."""
    if segments is None:
        return SegmentAnnotations()
    return read_segment_annotations(segments, list_recording_paths(visits))


def estimate_visit_seconds(visit: VisitInput, sample_rate: float | None) -> float:
    """Estimate a visit's duration without decoding it. Errors give 0: reading reports them."""
    with suppress(Exception):
        return sum(
            estimate_duration(Path(recording.source))
            if isinstance(recording.source, str | os.PathLike)
            else np.size(recording.source) / (sample_rate or SAMPLE_RATE)
            for recording in list_recordings(visit)
        )
    return 0


def read_segmentation_inputs(
    visit: VisitInput, sample_rate: float | None, channel: int | None, segments: SegmentAnnotations
) -> Iterator[DecodedInput]:
    """Decode a visit's recordings, one at a time to bound the memory.

    Args:
        visit: The inputs to read.
        sample_rate: Of the arrays among them, in Hz.
        channel: The 1-based channel, or None to select the one with the voice.
        segments: The user's segments, by path.

    Raises:
        UnusableAudio: A recording can't be read, or together they exceed `MAX_SECONDS`.
        VoiceqaError: `channel` is invalid.
    """
    if channel is not None and not (isinstance(channel, int | np.integer) and channel >= 1):
        raise VoiceqaError(f"channel must be an integer >= 1, got {channel!r}")
    if visit.rejection:
        raise visit.rejection
    if not visit.inputs:
        raise UnusableAudio("no recording is given")
    recordings = list_recordings(visit)
    if not recordings:
        raise UnusableAudio("there are no audio files in it")
    total_seconds = 0.0
    for index, recording in enumerate(recordings, 1):
        name = recording.display_name or f"array {index}"
        try:
            with isolate_errors():
                if isinstance(recording.source, str | os.PathLike):
                    channels = read_channels(Path(recording.source))
                else:
                    channels = read_array_channels(recording.source, sample_rate)
                selected = select_channel(channels, None if channel is None else channel - 1)
                seconds = len(selected.recording.waveform) / SAMPLE_RATE
                user_segments = segments.get_segments(recording.path, seconds)
        except UnusableAudio as error:
            if len(recordings) == 1:
                raise
            raise UnusableAudio(f"{name}: {error}") from error
        total_seconds += seconds
        if total_seconds > MAX_SECONDS + 1:
            raise UnusableAudio(f"together these are longer than {MAX_SECONDS // 60} minutes")
        yield recording, SegmentationInput(name, selected, user_segments=user_segments)


def list_task_repetitions(
    visit: VisitInput, sample_rate: float | None, segmentation: SegmentationResult
) -> list[LazySegment]:
    """List a visit's segments, each with a reader of its samples at the source's sample rate."""
    repetitions = []
    for audio_input, segmented in zip(list_recordings(visit), segmentation.recordings, strict=True):
        source, channel = audio_input.source, segmented.recording.channel
        if isinstance(source, str | os.PathLike):
            read = partial(read_time_ranges, Path(source), channel)
        else:
            read = partial(slice_time_ranges, source, sample_rate, channel)
        repetitions += [
            LazySegment(segment.task, segment.time_range, read) for segment in segmented.segments
        ]
    return repetitions


def expand_globs(names: Iterable[str]) -> list[str]:
    """Expand `*` and `?`, as Windows' shells don't. A pattern without a match stays as it is."""
    expanded = []
    for name in names:
        matches = []
        if ("*" in name or "?" in name) and not os.path.lexists(name):
            pattern = name.replace("[", "[[]")  # brackets are common in names, and rare in patterns
            matches = sorted(glob.glob(pattern))  # noqa: PTH207
        expanded += matches or [name]
    return expanded


def find_visits(paths: Iterable[str], *, together: bool) -> list[VisitInput]:
    """Resolve a command's `paths` into visits, searching directories recursively.

    Each file is a visit. With `together`, the files among `paths` are one visit, and the files of
    each directory, at any depth, are another: two patients are never rated as one.
    """
    visits: list[VisitInput] = []
    grouped_files: list[str] = []
    scans: list[DirectoryScan] = []
    for path in expand_globs(paths):
        if is_directory(path):
            scans.append(scan_directory(Path(path)))
            # A directory without audio is a visit too, so that it gets a row with the reason.
            visits += _group_files(path, scans[-1], together=together) or [make_visit_input(path)]
        elif together:
            grouped_files.append(path)
        else:
            visits.append(make_visit_input(path))
    _log_skipped_files(scans)
    return [make_visit_input(grouped_files), *visits] if grouped_files else visits


def _group_files(root: str, scan: DirectoryScan, *, together: bool) -> list[VisitInput]:
    inputs_by_visit: dict[str, list[AudioInput]] = defaultdict(list)
    for path in scan.recordings:
        relative_path = path.relative_to(root)
        file = os.path.join(root, *relative_path.parts)  # noqa: PTH118 (keeps `root` as typed)
        directory = str(path.parent) if relative_path.parent.parts else root
        visit_name = directory if together and not is_directory(path) else file
        inputs_by_visit[visit_name].append(_to_input(file))
    return [VisitInput(name, tuple(inputs)) for name, inputs in inputs_by_visit.items()]


def _log_skipped_files(scans: Sequence[DirectoryScan]) -> None:
    names_by_reason = {
        "not audio": [path.name for scan in scans for path in scan.not_audio],
        "hidden": [path.name for scan in scans for path in scan.hidden],
    }
    summaries = []
    for reason, names in names_by_reason.items():
        listed = names if len(names) <= MAX_LISTED_NAMES else [*names[:MAX_LISTED_NAMES], "..."]
        if names:
            summaries.append(f"{len(names)} as {reason} ({', '.join(listed)})")
    if summaries:
        log.warning("Left out %s", replace_control_characters(" and ".join(summaries)))
