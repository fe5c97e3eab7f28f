"""Export the clinic's records as CSV tables for `assess --visits --segments` and `new-recipe`."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path
from threading import Lock, RLock, Timer

from voiceqa.data.segment_io import SEGMENT_COLUMNS
from voiceqa.errors import VoiceqaError
from voiceqa.files import back_up_edited_file, write_preserving_edits
from voiceqa.reports.text import format_csv_row
from voiceqa.segmentation.types import UNKNOWN_TASK
from voiceqa.text import get_excel_bom, normalise
from voiceqa.web.models import EXAMINER_SCALES, Patient, Visit, list_examiner_scales
from voiceqa.web.problems import Problem
from voiceqa.web.storage import (
    PATIENTS_DIRECTORY_NAME,
    RATINGS_FILENAME,
    SEGMENTS_FILENAME,
    TABLE_FILENAMES,
    VISITS_FILENAME,
)

log = logging.getLogger(__name__)

STUDY_COLUMNS = ["patient", "visit", "date", "sex", "examiner", "notes"]
WRITE_DELAY_SECONDS = 0.25  # a burst of updates is written once


def make_study_row(patient: Patient, visit: Visit) -> dict[str, str]:
    """Return a visit's value for each of `STUDY_COLUMNS`, as single-line text.

    A column is the field of that name, of the visit or else of the patient.
    """
    fields = vars(patient) | vars(visit) | {"patient": patient.name, "visit": visit.name}
    return {column: " ".join(fields[column].split()) for column in STUDY_COLUMNS}


class _PatientRows:
    """One patient's part of the tables, which is formatted once."""

    def __init__(self, patient: Patient, visits: Sequence[Visit]) -> None:
        self._patient = patient
        self._visits = [visit for visit in visits if visit.included_recordings]
        self._texts_by_scales: dict[tuple[str, ...], dict[str, str]] = {}
        self.sort_key = normalise(patient.name)
        self.rated_scales = list_examiner_scales(self._visits)

    def format_tables(self, scales: tuple[str, ...]) -> dict[str, str]:
        """Return the rows of each table as text, by file name. `scales` are the rating columns."""
        if scales not in self._texts_by_scales:
            texts = dict.fromkeys(TABLE_FILENAMES, "")
            for filename, row in self._iter_rows(scales):
                texts[filename] += format_csv_row(row)
            self._texts_by_scales[scales] = texts
        return self._texts_by_scales[scales]

    def _iter_rows(self, scales: Sequence[str]) -> Iterator[tuple[str, Sequence[object]]]:
        patient = self._patient
        for visit in self._visits:
            for recording in visit.included_recordings:
                path = f"{PATIENTS_DIRECTORY_NAME}/{patient.id}/{visit.id}/{recording.filename}"
                task = "" if recording.task == UNKNOWN_TASK else recording.task
                yield VISITS_FILENAME, [*make_study_row(patient, visit).values(), path, task]
                for segment in recording.segments or ():
                    yield SEGMENTS_FILENAME, [path, *astuple(segment)]
                if visit.own_ratings:
                    metadata = [path, patient.name, visit.name, visit.examiner, patient.sex, task]
                    yield RATINGS_FILENAME, [*metadata, *map(visit.own_ratings.get, scales)]


class TableWriter:
    """Writes the tables in a background thread, so that a save doesn't depend on their size.

    They are derived data: a table that can't be written is a `Problem`, and is tried again later.
    """

    def __init__(self, directory: Path) -> None:
        self.problems: list[Problem] = []
        self._directory = directory
        self._rows_by_patient: dict[str, _PatientRows] = {}
        self._timer: Timer | None = None
        self._state_lock = Lock()  # guards the two attributes above; never held during a write
        self._write_lock = RLock()

    def set_patient(self, patient: Patient, visits: Sequence[Visit]) -> None:
        with self._state_lock:
            self._rows_by_patient[patient.id] = _PatientRows(patient, visits)

    def remove_patient(self, patient_id: str) -> None:
        with self._state_lock:
            self._rows_by_patient.pop(patient_id, None)

    def schedule_write(self) -> None:
        """Write the tables within `WRITE_DELAY_SECONDS`."""
        with self._state_lock:
            if self._timer is None:
                self._timer = Timer(WRITE_DELAY_SECONDS, self._write_if_scheduled)
                self._timer.start()

    def write(self) -> None:
        """Write the tables now."""
        with self._write_lock:
            with self._state_lock:
                if self._timer:
                    self._timer.cancel()
                self._timer = None
                patients = list(self._rows_by_patient.values())
            problems = []
            for filename, text in _format_tables(patients).items():
                try:
                    write_preserving_edits(self._directory / filename, get_excel_bom(text) + text)
                except (OSError, VoiceqaError) as error:
                    reason = error.strerror if isinstance(error, OSError) else error
                    message = (
                        f"The table {filename} is out of date ({reason}). "
                        "Close it if it is open; the next change updates it."
                    )
                    problems.append(Problem("outdated", filename, message))
                    if problems[-1] not in self.problems:
                        log.warning("%s", message)
            self.problems = problems

    @contextmanager
    def remove_tables(self) -> Iterator[None]:
        """Remove the tables, run a block that deletes records, and write them again.

        Neither a kill nor a failed write can then leave a deleted name in a table.

        Raises:
            OSError: A table is open in another process. The block is not run.
        """
        with self._write_lock:
            try:
                for filename in TABLE_FILENAMES:
                    back_up_edited_file(self._directory / filename)
                    (self._directory / filename).unlink(missing_ok=True)
                yield
            finally:
                self.write()

    def _write_if_scheduled(self) -> None:
        with self._write_lock:
            if self._timer:  # unless `write` ran while this thread waited for the lock
                self.write()


def _format_tables(patients: Sequence[_PatientRows]) -> dict[str, str]:
    """Return each table's text, including its header, by file name."""
    rated_scales = {scale for rows in patients for scale in rows.rated_scales}
    scales = tuple(scale for scale in EXAMINER_SCALES if scale in rated_scales)
    headers = {
        VISITS_FILENAME: [*STUDY_COLUMNS, "file", "task"],
        SEGMENTS_FILENAME: SEGMENT_COLUMNS,
        RATINGS_FILENAME: ["file", "patient", "visit", "rater", "sex", "task", *scales],
    }
    ordered = sorted(patients, key=lambda rows: rows.sort_key)
    texts = [rows.format_tables(scales) for rows in ordered]
    return {
        filename: format_csv_row(header) + "".join(text[filename] for text in texts)
        for filename, header in headers.items()
    }
