"""The repository of a clinic's patients, visits and recordings (docs/clinic_folder.md).

Every update is committed by one atomic rename, so a kill or a full disk loses no saved data. Every
update is idempotent, so the page can repeat a request whose response was lost.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from functools import partial
from pathlib import Path
from typing import IO, Any

from voiceqa.errors import VoiceqaError
from voiceqa.files import move_path, write_versioned_json
from voiceqa.segmentation.types import UNKNOWN_TASK, Segment
from voiceqa.web import storage
from voiceqa.web.audio_cache import AudioCache
from voiceqa.web.errors import convert_os_error
from voiceqa.web.models import (
    FORMAT_VERSION,
    MAX_NAME_LENGTH,
    Recording,
    Visit,
    generate_id,
)
from voiceqa.web.record_store import RecordStore
from voiceqa.web.validation import (
    compare_and_swap,
    set_fields,
)

MAX_RECORDINGS_PER_VISIT = 100


def find_segments_table(directory: Path) -> Path | None:
    """Return the path of a clinic directory's segments.csv, or None for any other directory."""
    return directory / storage.SEGMENTS_FILENAME if storage.is_clinic_directory(directory) else None


@contextmanager
def open_repository(directory: Path) -> Iterator["ClinicRepository"]:
    """Open or create a clinic directory, with exclusive access for the duration of the block."""
    with storage.lock_clinic_directory(directory):
        repository = ClinicRepository(directory.absolute())
        try:
            yield repository
        finally:
            repository.tables.write()  # a table that was open in Excel may be writable by now


class ClinicRepository(RecordStore):
    """A clinic's records with their audio files: adds uploads and deletion to `RecordStore`.

    A deletion returns warnings about the files that may still hold the deleted data.
    """

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self.audio_cache = AudioCache()

    @property
    def temp_directory(self) -> Path:
        path = self.directory / storage.TEMP_DIRECTORY_NAME
        path.mkdir(exist_ok=True)  # a sync tool may remove it while it is empty
        return path

    def add_recording(
        self,
        visit_id: str,
        filename: str,
        stream: IO[bytes],
        task: str = UNKNOWN_TASK,
        *,
        recording_id: str | None = None,
        replaced_ids: Collection[str] = (),
    ) -> Visit:
        """Store an uploaded file unchanged, if it can be decoded and is new to the visit.

        Args:
            visit_id: The visit.
            filename: The file's name, which every error includes.
            stream: The file's content.
            task: What the file holds.
            recording_id: The new recording's id. If it is in use already, nothing changes.
            replaced_ids: The recordings that the same commit deletes.
        """
        suffix_match = re.search(r"\.[a-z0-9]{1,5}$", filename.lower())
        recording = Recording(
            id=generate_id(),
            name=filename[-MAX_NAME_LENGTH:],
            suffix=suffix_match[0] if suffix_match else "",
        )
        try:
            recording = set_fields(recording, {"id": recording_id or recording.id, "task": task})
            with storage.receive_upload(stream, self.temp_directory, recording.suffix) as path:
                self.audio_cache.read_channel(path)
                with self._lock:
                    return self._commit_upload(visit_id, recording, path, replaced_ids)
        except (OSError, VoiceqaError) as error:
            cause = convert_os_error(error) if isinstance(error, OSError) else error
            raise type(cause)(f"the file {recording.name} was not added: {cause}") from error

    def set_segments(
        self, visit_id: str, recording_id: str, segments: Sequence[Segment] | None, expected: object
    ) -> Visit:
        """Store the user's segments of a recording. None restores automatic segmentation."""
        with self._lock:
            visit = self._refresh_visit(visit_id)
            recording = visit.get_recording(recording_id)
            arrays = None if segments is None else list(map(astuple, segments))
            updated = compare_and_swap(recording, {"segments": arrays}, expected)
            recordings = [updated if other is recording else other for other in visit.recordings]
            return self._save_visit(_set_recordings(visit, recordings), visit)

    def delete_recording(self, visit_id: str, recording_id: str) -> list[str]:
        """Delete a recording permanently, with the visit's stored rating."""
        with self._lock:
            visit = self._refresh_visit(visit_id)
            retained = [recording for recording in visit.recordings if recording.id != recording_id]
            if len(retained) == len(visit.recordings):
                return []
            with self.tables.remove_tables():
                warnings = self._commit_recordings(visit, retained, {})
            return warnings + self._list_copy_warnings(visit.patient, visit.id)

    def delete_visit(self, visit_id: str) -> list[str]:
        """Delete a visit and its recordings permanently."""
        with self._lock:
            if visit_id not in self._visits and not self._find_record_problem(visit_id):
                return []
            visit = self.get_visit(visit_id)
            warnings = self._delete_path(
                self.get_visit_directory(visit), partial(self._load_patient, visit.patient)
            )
            self._deleted_ids.add(visit_id)
            return warnings + self._list_copy_warnings(visit.patient, visit_id)

    def delete_patient(self, patient_id: str) -> list[str]:
        """Delete a patient and their visits permanently."""
        with self._lock:
            if patient_id not in self._patients and not self._find_record_problem(patient_id):
                return []
            patient = self.get_patient(patient_id)
            warnings = self._delete_path(
                self.get_patient_directory(patient.id), partial(self._load_patient, patient.id)
            )
            self._deleted_ids.add(patient_id)
            return warnings + self._list_copy_warnings(patient_id, None)

    def delete_problem_path(self, problem_id: str) -> list[str]:
        """Erase the path of a problem permanently, unless the problem has been resolved."""
        with self._lock:
            self.reload()
            for problem in self.problems:
                if problem.id == problem_id and problem.can_delete:
                    return self._delete_path(self.directory / problem.path, self.reload)
            return []

    def write_rating(self, visit: Visit, content: dict[str, Any]) -> None:
        """Write the rating.json of `visit`, unless its recordings have changed since."""
        with self._lock:
            current = self._visits.get(visit.id)
            directory = self.get_visit_directory(visit)
            if current and current.recordings == visit.recordings and directory.is_dir():
                write_versioned_json(directory / storage.RATING_FILENAME, FORMAT_VERSION, content)

    # The caller of each method below holds the lock.

    def _commit_upload(
        self, visit_id: str, recording: Recording, upload_path: Path, replaced_ids: Collection[str]
    ) -> Visit:
        visit = self._refresh_visit(visit_id)
        recording_ids = [other.id for other in visit.recordings]
        if recording.id in recording_ids or recording.id in self._deleted_ids:
            return visit
        recordings = [other for other in visit.recordings if other.id not in replaced_ids]
        if len(recordings) >= MAX_RECORDINGS_PER_VISIT:
            raise VoiceqaError(f"a visit can have at most {MAX_RECORDINGS_PER_VISIT} recordings")
        for other in recordings:
            if self.audio_cache.is_same_content(upload_path, self.get_recording_path(visit, other)):
                raise VoiceqaError(f"this visit has it already, as {other.name}")
        indices = (
            index for index, other_id in enumerate(recording_ids) if other_id in replaced_ids
        )
        recordings.insert(next(indices, len(recordings)), recording)
        self._commit_recordings(visit, recordings, {recording: upload_path})
        return self.get_visit(visit_id)

    def _commit_recordings(
        self, visit: Visit, recordings: Sequence[Recording], uploads: Mapping[Recording, Path]
    ) -> list[str]:
        """Make `recordings` those of `visit`, and erase the others. `uploads` are the new ones."""
        directory = self.get_visit_directory(visit)
        staged_paths = {
            recording: storage.get_staged_path(self.temp_directory, visit, recording)
            for recording in (*visit.recordings, *uploads)
        }
        removed = [recording for recording in visit.recordings if recording not in recordings]
        trash_paths = {directory / old.filename: staged_paths[old] for old in removed}
        if removed:
            rating_path = directory / storage.RATING_FILENAME
            trash_paths[rating_path] = storage.make_temp_path(self.temp_directory)
        upload_paths = {path: staged_paths[new] for new, path in uploads.items()}
        with storage.stage_paths(trash_paths | upload_paths):
            saved = self._save_visit(_set_recordings(visit, recordings), visit)
            try:
                for recording in uploads:
                    move_path(staged_paths[recording], directory / recording.filename)
            except OSError:
                self._save_visit(_set_recordings(saved, visit.recordings), saved)
                raise
        if removed:
            self._deleted_ids.update(recording.id for recording in removed)
            self._load_patient(visit.patient)  # a missing recording is no longer a problem
        return self._erase_trash(trash_paths.values())

    def _delete_path(self, path: Path, reload_records: Callable[[], None]) -> list[str]:
        trash_path = storage.make_temp_path(self.temp_directory)
        with self.tables.remove_tables():
            if path.exists(follow_symlinks=False):
                move_path(path, trash_path)
            reload_records()
            return self._erase_trash([trash_path])

    def _erase_trash(self, paths: Iterable[Path]) -> list[str]:
        return [
            f"The deleted data in {self._get_relative_path(path)} is in use, "
            "and will be erased when voiceqa next starts."
            for path in paths
            if not storage.erase_path(path)
        ]

    def _list_copy_warnings(self, patient_id: str, visit_id: str | None) -> list[str]:
        return [
            f"The deleted data may remain in {problem.path}. "
            "You can erase that from the list of patients."
            for problem in self.problems
            if problem.kind == "stray"
            and problem.patient in (None, patient_id)
            and (visit_id is None or problem.visit in (None, visit_id))
        ]


def _set_recordings(visit: Visit, recordings: Sequence[Recording]) -> Visit:
    return visit.model_copy(update={"recordings": tuple(recordings)})
