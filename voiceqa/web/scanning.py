"""Read a clinic directory without changing it (docs/clinic_folder.md).

A record counts only in the directory of its own id. Copies, and records that can't be read, are
reported as problems.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from threading import RLock

from voiceqa.audio.discovery import AUDIO_SUFFIXES
from voiceqa.data.tables.visit_names import order_visits_by_name
from voiceqa.errors import VoiceqaError
from voiceqa.text import normalise, replace_control_characters
from voiceqa.web.errors import NotFoundError
from voiceqa.web.models import ID_PATTERN, Patient, Preferences, Recording, Visit
from voiceqa.web.problems import Problem, diagnose_read_error, has_newer_format
from voiceqa.web.storage import (
    CLINIC_FILENAME,
    PATIENT_FILENAME,
    PATIENTS_DIRECTORY_NAME,
    RATING_FILENAME,
    TABLE_FILENAMES,
    VISIT_FILENAME,
    is_clinic_directory,
    read_record,
)

_ID = re.compile(ID_PATTERN)
# Hidden files, Office's owner files, and the metadata directories of Synology's shares.
_IGNORED_PREFIXES = (".", "~$", "@")
_TOP_LEVEL_NAMES = (CLINIC_FILENAME, PATIENTS_DIRECTORY_NAME, *TABLE_FILENAMES)
_COPY_EXPLANATION = "is not used: it looks like a copy, as a sync tool makes after a conflict."


def read_clinic(directory: Path) -> "ClinicContents":
    """Read a clinic's records. This takes no lock, so a server may have the directory open."""
    if not is_clinic_directory(directory):
        raise VoiceqaError(f"{directory} is not a clinic directory: it has no {CLINIC_FILENAME}")
    clinic = ClinicContents(directory)
    clinic.reload()
    return clinic


class ClinicContents:
    """A thread-safe copy in memory of a clinic's records. An unknown id raises `NotFoundError`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.preferences = Preferences()
        self._lock = RLock()
        self._patients: dict[str, Patient] = {}
        self._visits: dict[str, Visit] = {}
        self._visit_ids_by_patient: dict[str, set[str]] = {}
        self._problems_by_patient: dict[str, list[Problem]] = {}
        self._preferences_problem: Problem | None = None

    @property
    def problems(self) -> list[Problem]:
        with self._lock:
            problems = [self._preferences_problem] if self._preferences_problem else []
            for patient_problems in self._problems_by_patient.values():
                problems += patient_problems
            return [*problems, *self._find_top_level_strays()]

    def list_patients_with_visits(self) -> list[tuple[Patient, list[Visit]]]:
        """List the patients by name, with their visits in chronological order."""
        with self._lock:
            patients = sorted(self._patients.values(), key=lambda patient: normalise(patient.name))
            return [(patient, self.list_visits(patient)) for patient in patients]

    def list_visits(self, patient: Patient) -> list[Visit]:
        """List a patient's visits in chronological order."""
        with self._lock:
            visit_ids = self._visit_ids_by_patient.get(patient.id, ())
            return _sort_visits(self._visits[visit_id] for visit_id in visit_ids)

    def get_patient(self, patient_id: str) -> Patient:
        with self._lock:
            if patient_id not in self._patients:
                raise self._make_not_found_error("patient", patient_id)
            return self._patients[patient_id]

    def get_visit(self, visit_id: str) -> Visit:
        with self._lock:
            if visit_id not in self._visits:
                raise self._make_not_found_error("visit", visit_id)
            return self._visits[visit_id]

    def get_patient_directory(self, patient_id: str) -> Path:
        return self.directory / PATIENTS_DIRECTORY_NAME / patient_id

    def get_visit_directory(self, visit: Visit) -> Path:
        return self.get_patient_directory(visit.patient) / visit.id

    def get_recording_path(self, visit: Visit, recording: Recording) -> Path:
        return self.get_visit_directory(visit) / recording.filename

    def reload(self) -> None:
        """Read the whole directory again."""
        with self._lock:
            self._load_preferences()
            paths = _list_entries(self.directory / PATIENTS_DIRECTORY_NAME)
            patient_ids = {path.name for path in paths if _is_record_directory(path)}
            for patient_id in sorted(patient_ids.union(self._patients, self._problems_by_patient)):
                self._load_patient(patient_id)

    # The caller of each method below holds the lock.

    def _load_preferences(self) -> None:
        path = self.directory / CLINIC_FILENAME
        try:
            self.preferences = read_record(Preferences, path)
            self._preferences_problem = None
        except (OSError, VoiceqaError) as error:
            if has_newer_format(Preferences, path):
                raise
            failure = diagnose_read_error(Preferences, path, error)
            message = (
                f"The settings file, {CLINIC_FILENAME}, {failure.explanation} "
                "Or check the settings, and change one to save them again."
            )
            self._preferences_problem = Problem(failure.kind, CLINIC_FILENAME, message)

    def _load_patient(self, patient_id: str) -> None:
        """Replace a patient's records and problems with those in the patient's directory."""
        self._patients.pop(patient_id, None)
        for visit_id in self._visit_ids_by_patient.pop(patient_id, ()):
            del self._visits[visit_id]
        problems = self._problems_by_patient[patient_id] = []
        directory = self.get_patient_directory(patient_id)
        paths = _list_entries(directory)
        if not paths:  # deleted, or a kill interrupted its creation
            return
        patient = self._read_own_record(Patient, directory, None)
        if isinstance(patient, Problem):
            problems.append(patient)
            return
        self._patients[patient_id] = patient
        for path in paths:
            if _is_record_directory(path):
                problems += self._load_visit(path, patient)
            elif path.name != PATIENT_FILENAME and _may_hold_records(path):
                problems.append(
                    self._describe_stray(path, _explain_copy(path), patient_id, _parse_id(path))
                )

    def _load_visit(self, directory: Path, patient: Patient) -> list[Problem]:
        paths = _list_entries(directory)
        if not paths:
            return []
        visit = self._read_own_record(Visit, directory, patient)
        if isinstance(visit, Problem):
            return [visit]
        self._store_visit(visit)
        problems = []
        for recording in visit.recordings:
            if (path := directory / recording.filename) not in paths:
                message = (
                    f"The recording {recording.name} of {patient.name}, {visit.name}, is missing. "
                    "Wait for the folder to sync, restore the file, or delete the recording."
                )
                relative_path = self._get_relative_path(path)
                problems.append(Problem("missing", relative_path, message, patient.id, visit.id))
        expected_names = {VISIT_FILENAME, RATING_FILENAME}
        expected_names |= {recording.filename for recording in visit.recordings}
        for path in paths:
            if path.name not in expected_names and _may_hold_records(path):
                explanation = _COPY_EXPLANATION
                if path.suffix != ".json":
                    explanation = f"is not a recording of {visit.name}. To use it, add it there."
                problems.append(self._describe_stray(path, explanation, patient.id, visit.id))
        return problems

    def _store_visit(self, visit: Visit) -> None:
        self._visits[visit.id] = visit
        self._visit_ids_by_patient.setdefault(visit.patient, set()).add(visit.id)

    def _read_own_record[R: (Patient, Visit)](
        self, record_type: type[R], directory: Path, patient: Patient | None
    ) -> R | Problem:
        """Read the record in a patient's directory or, given its `patient`, in a visit's."""
        path = directory / (VISIT_FILENAME if patient else PATIENT_FILENAME)
        patient_id, visit_id = (patient.id, directory.name) if patient else (directory.name, None)
        try:
            record = read_record(record_type, path)
        except (OSError, VoiceqaError) as error:
            failure = diagnose_read_error(record_type, path, error)
            subject = f"a visit of {patient.name}" if patient else "a patient"
            message = (
                f"The record of {subject}, {self._get_relative_path(path)}, {failure.explanation} "
                f"Until then the {'visit' if patient else 'patient'} is not shown, and the "
                "recordings stay in that folder."
            )
            relative_path = self._get_relative_path(directory)
            return Problem(
                failure.kind, relative_path, message, patient_id, visit_id, failure.is_permanent
            )
        record_ids = (record.patient, record.id) if isinstance(record, Visit) else (record.id, None)
        if record_ids != (patient_id, visit_id):
            explanation = "is not used: it holds a record that belongs in another folder."
            return self._describe_stray(directory, explanation, *record_ids)
        return record

    def _find_top_level_strays(self) -> Iterator[Problem]:
        for path in _list_entries(self.directory):
            if any(_is_copy_name(path.name, name) for name in _TOP_LEVEL_NAMES):
                explanation = _COPY_EXPLANATION
                if ".edited-" in path.name:
                    explanation = "is a table that was edited. It keeps the names that it had then."
                yield self._describe_stray(path, explanation, None, None)
        for path in _list_entries(self.directory / PATIENTS_DIRECTORY_NAME):
            if not _ID.fullmatch(path.name) and _may_hold_records(path):
                yield self._describe_stray(path, _explain_copy(path), _parse_id(path), None)

    def _describe_stray(
        self, path: Path, explanation: str, patient_id: str | None, visit_id: str | None
    ) -> Problem:
        relative_path = self._get_relative_path(path)
        patient = self._patients.get(patient_id or "")
        owner = f", of {patient.name}," if patient else ""
        message = replace_control_characters(
            f"The {'folder' if path.is_dir() else 'file'} {relative_path}{owner} {explanation}"
        )
        return Problem("stray", relative_path, message, patient_id, visit_id, can_delete=True)

    def _get_relative_path(self, path: Path) -> str:
        return path.relative_to(self.directory).as_posix()

    def _find_record_problem(self, record_id: str) -> Problem | None:
        """Return the problem of the directory that has the name `record_id`, if there is one."""
        problems = chain.from_iterable(self._problems_by_patient.values())
        return next((item for item in problems if item.path.endswith(f"/{record_id}")), None)

    def _make_not_found_error(self, record_label: str, record_id: str) -> NotFoundError:
        if problem := self._find_record_problem(record_id):
            return NotFoundError(problem.message)
        return NotFoundError(f"this {record_label} has been deleted")


def _list_entries(directory: Path) -> list[Path]:
    try:
        paths = list(directory.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError:  # the read of the directory's record reports the error
        return [directory / PATIENT_FILENAME]
    return sorted(path for path in paths if not path.name.startswith(_IGNORED_PREFIXES))


def _parse_id(path: Path) -> str | None:
    """Return the id that a copy's name starts with, if any."""
    match = _ID.match(path.name)
    return match[0] if match else None


def _explain_copy(path: Path) -> str:
    """Explain why `path`, which lies among record directories, is not used."""
    record_id = _parse_id(path)
    if record_id and path.is_dir() and not _list_entries(path.with_name(record_id)):
        return (
            f"{_COPY_EXPLANATION} Its original is gone, so it may be the only version. "
            f"To use it, rename it to {record_id}."
        )
    return _COPY_EXPLANATION


def _is_record_directory(path: Path) -> bool:
    return bool(_ID.fullmatch(path.name)) and path.is_dir()


def _may_hold_records(path: Path) -> bool:
    """Whether `path` may be a record or a recording, unlike Thumbs.db or a user's PDF."""
    has_known_suffix = path.suffix.lower() in (".json", *AUDIO_SUFFIXES)
    return has_known_suffix or bool(_ID.fullmatch(path.stem)) or path.is_dir()


def _is_copy_name(name: str, original_name: str) -> bool:
    """Whether `name` is like `visits 2.csv` or `visits (conflicted copy).csv` for visits.csv."""
    original = Path(original_name)
    pattern = rf"{original.stem}[ .(-]{'.+' if original.suffix else '[^.]+'}"
    return bool(re.fullmatch(pattern + re.escape(original.suffix), name))


def _sort_visits(visits: Iterable[Visit]) -> list[Visit]:
    """Sort by date, then by name as `assess --visits` does, then by creation time."""
    ordered = sorted(visits, key=lambda visit: (visit.created, visit.id))
    if len({visit.date for visit in ordered}) < len(ordered):
        indices = order_visits_by_name([visit.name for visit in ordered])
        ordered = [ordered[index] for index in indices]
    return sorted(ordered, key=lambda visit: visit.date)
