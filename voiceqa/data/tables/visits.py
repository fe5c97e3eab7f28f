"""Group records into visits, so that each recording belongs to one visit of one patient."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from voiceqa.audio.discovery import find_audio_files, is_directory
from voiceqa.data.tables.identity import UNKNOWN_PERSON
from voiceqa.data.tables.recording_index import RecordingEntry
from voiceqa.data.tables.records import RatingKey, Record
from voiceqa.data.task_labels import has_several_named_tasks, select_single_task

type _FileKey = tuple[str, str]


@dataclass
class Visit:
    patient: str
    visit: str  # its name
    recordings: list[RecordingEntry] = field(default_factory=list)
    ratings: dict[RatingKey, float] = field(default_factory=dict)  # people's
    tasks_by_file: dict[str, set[str]] = field(default_factory=dict)  # of the rows that list it
    records: list[Record] = field(default_factory=list, repr=False, compare=False)

    @property
    def files(self) -> list[str]:
        return [str(entry.path) for entry in self.recordings]

    def get_task(self, file: str | Path) -> str:
        """Return the task that the table declares for one of `files`, or `UNKNOWN_TASK`."""
        return select_single_task(self.tasks_by_file.get(str(file), ()))

    def declare_tasks(self, record: Record) -> None:
        """Assign a record's tasks to its recordings, unless their names imply several."""
        if not has_several_named_tasks(entry.name for entry in record.recordings):
            for entry in record.recordings:
                self.tasks_by_file.setdefault(str(entry.path), set()).update(record.tasks)


@dataclass
class RatedVisit(Visit):
    metadata: dict[str, object] = field(default_factory=dict)  # the site and the `details` columns


def group_into_visits[V: Visit](
    records: Iterable[Record], create_visit: Callable[[str, str], V], errors: list[str]
) -> list[V]:
    """Merge the records that have the same `patient` and `visit`, in order of first occurrence.

    Where two records give one rating different values, the later one is a further trial.

    Args:
        records: With their final `patient`, `visit` and `recordings`.
        create_visit: Creates an empty visit from (patient, visit).
        errors: Extended for each record whose patient is unknown, or that lists a recording of
            another visit. Such a record is left out.
    """
    visits: dict[tuple[str, str], V] = {}
    owners: dict[_FileKey, Record] = {}
    for record in records:
        if error := _claim_recordings(record, owners) if record.patient else UNKNOWN_PERSON:
            errors.append(f"{record.location}: {error}")
            continue
        key = (record.patient, record.visit)
        visit = visits.setdefault(key, create_visit(*key))
        visit.records.append(record)
        visit.recordings += record.recordings
        visit.declare_tasks(record)
        for rating_key, value in record.ratings:
            if visit.ratings.setdefault(rating_key, value) != value:
                visit.ratings[rating_key._replace(trial=f"row {record.row.number}")] = value
    for visit in visits.values():
        entries = {_make_key(entry): entry for entry in visit.recordings}.values()
        paths = {entry.path for entry in entries}  # a listed directory includes its files
        visit.recordings = [entry for entry in entries if entry.path.parent not in paths]
    return list(visits.values())


def _claim_recordings(record: Record, owners: dict[_FileKey, Record]) -> str:
    """Add a record's files to `owners`. Return an error message if another visit has one."""
    entries = []
    for entry in record.recordings:
        if is_directory(entry.path):
            paths = find_audio_files(entry.path, recursive=False)
            entries += [RecordingEntry(str(path), path) for path in paths]
        elif entry.needs_extraction or os.path.lexists(entry.path):  # else a word such as `absent`
            entries.append(entry)
    for entry in entries:
        owner = owners.setdefault(_make_key(entry), record)
        if (owner.patient, owner.visit) != (record.patient, record.visit):
            advice = "give each visit its own recordings"
            if (column := record.table.columns.visit) and owner.patient == record.patient:
                advice += f", or if '{column}' counts repeated ratings, add "
                advice += f"--column 'trial={column}'"
            return (
                f"{entry.name} is listed for two visits: '{record.visit}' of patient "
                f"{record.patient}, and '{owner.visit}' of patient {owner.patient} in "
                f"{owner.location}; {advice}"
            )
    return ""


def _make_key(entry: RecordingEntry) -> _FileKey:
    """Identify a file however its path is written. Kaldi utterances may share one file."""
    return os.path.abspath(entry.path), entry.name if entry.speaker else ""  # noqa: PTH100
