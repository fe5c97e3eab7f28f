"""List the items to rate in a directory of recordings, a study's table or a clinic's folder."""

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from voiceqa.audio.discovery import is_audio_file
from voiceqa.data.segment_io import SegmentAnnotations
from voiceqa.data.tables.column_roles import parse_sex
from voiceqa.data.tables.recording_index import list_recording_entries
from voiceqa.data.tables.schema import SchemaOverrides
from voiceqa.data.tables.study import read_study
from voiceqa.errors import UnusableAudio, VoiceqaError
from voiceqa.inference.inputs import (
    AudioInput,
    VisitInput,
    list_recording_paths,
    list_recordings,
    load_user_segments,
    make_visit_input,
)
from voiceqa.listening_test.models import Item
from voiceqa.listening_test.patients import infer_patients
from voiceqa.segmentation.types import UNKNOWN_TASK
from voiceqa.text import replace_control_characters
from voiceqa.web.scanning import read_clinic
from voiceqa.web.storage import is_clinic_directory

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SourceItem:
    """The recordings that are rated as one. Empty fields are unknown."""

    audio: VisitInput
    patient: str = ""
    visit: str = ""
    sex: str = ""

    @property
    def display_name(self) -> str:
        name = f"{self.patient} ({self.visit})" if self.visit else self.audio.name
        return replace_control_characters(name)

    def to_record(self, audio_directory: Path) -> Item:
        """Convert to the key's record, with paths relative to `audio_directory`."""
        tasks_by_file = {}
        for recording in list_recordings(self.audio):
            file = _make_absolute(recording.path).relative_to(audio_directory).as_posix()
            tasks_by_file[file] = "" if recording.task == UNKNOWN_TASK else recording.task
        return Item(
            tasks_by_file=tasks_by_file, patient=self.patient, visit=self.visit, sex=self.sex
        )


@dataclass(frozen=True)
class Source:
    items: list[SourceItem]
    directory: Path | None  # None for a table
    segments: SegmentAnnotations

    def find_audio_directory(self, items: Sequence[SourceItem]) -> Path:
        """Return the absolute directory in which `new-recipe` finds the recordings of `items`."""
        if self.directory:
            return _make_absolute(self.directory)
        paths = list_recording_paths(item.audio for item in items)
        return Path(os.path.commonpath([_make_absolute(path).parent for path in paths]))


def read_source(
    path: Path, audio_directory: Path | None, segments_path: str | None, overrides: SchemaOverrides
) -> Source:
    """Read the items at `path`, which stays unchanged.

    Args:
        path: A directory of recordings, a clinic's folder or a study's table.
        audio_directory: The base of a table's file names, if it is not the table's directory.
        segments_path: The user's segments. They replace a clinic's corrections.
        overrides: The user's corrections of how a table is read.
    """
    if not path.exists():
        raise VoiceqaError(f"{path} does not exist")
    if not path.is_dir():
        source = _read_table(path, audio_directory, overrides)
    elif audio_directory:
        raise VoiceqaError(f"--audio requires a study's table, but {path} is a directory")
    elif is_clinic_directory(path):
        source = _read_clinic(path)
    else:
        source = _read_directory(path)
    if segments_path:
        segments = load_user_segments(segments_path, [item.audio for item in source.items])
        return replace(source, segments=segments)
    return source


def _read_directory(directory: Path) -> Source:
    """Make each recording an item. Names that differ only in task or time are one patient's."""
    entries = list_recording_entries(directory)
    items = []
    for entry, patient in zip(entries, infer_patients(entries), strict=True):
        audio = make_visit_input(entry.path)
        if replace_control_characters(entry.name) != entry.name:  # such as invalid UTF-8
            audio = replace(audio, rejection=UnusableAudio("no table can hold its name; rename it"))
        items.append(SourceItem(audio, patient))
    return Source(items, directory, SegmentAnnotations())


def _read_table(path: Path, audio_directory: Path | None, overrides: SchemaOverrides) -> Source:
    if is_audio_file(path):
        raise VoiceqaError(f"{path} is one recording; name a directory of them, or a study's table")
    study = read_study(path, audio_directory, overrides=overrides)
    sexes: dict[str, set[str]] = defaultdict(set)
    for visit in study.visits:
        sexes[visit.patient] |= {parse_sex(visit.metadata.get("sex", ""))} - {""}
    items = []
    for visit in study.visits:
        inputs = [AudioInput(file, file, visit.get_task(file)) for file in visit.files]
        audio = replace(make_visit_input(inputs), rejection=visit.rejection)
        sex = "".join(sexes[visit.patient]) if len(sexes[visit.patient]) == 1 else ""
        items.append(SourceItem(audio, visit.patient, visit.visit, sex))
    return Source(items, None, SegmentAnnotations())


def _read_clinic(directory: Path) -> Source:
    clinic = read_clinic(directory)
    for problem in clinic.problems:
        log.warning("%s", problem.message)
    items = []
    segments_by_path = {}
    for patient, visits in clinic.list_patients_with_visits():
        for visit in visits:
            inputs = []
            for recording in visit.included_recordings:
                path = str(clinic.get_recording_path(visit, recording))
                inputs.append(AudioInput(path, recording.name, recording.task))
                if recording.segments:
                    segments_by_path[path] = list(recording.segments)
            if inputs:
                items.append(
                    SourceItem(make_visit_input(inputs), patient.name, visit.name, patient.sex)
                )
    return Source(items, directory, SegmentAnnotations(segments_by_path))


def _make_absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (`resolve` would follow links out of a corpus)
