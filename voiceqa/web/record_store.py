"""Create and update a clinic's JSON records: its preferences, patients and visits."""

import time
from collections import defaultdict
from contextlib import suppress
from datetime import date
from itertools import count
from pathlib import Path

from voiceqa.errors import VoiceqaError
from voiceqa.text import normalise_id
from voiceqa.web import storage
from voiceqa.web.csv_export import TableWriter
from voiceqa.web.errors import ConflictError
from voiceqa.web.models import (
    Patient,
    Preferences,
    Visit,
    generate_id,
)
from voiceqa.web.problems import Problem
from voiceqa.web.scanning import ClinicContents
from voiceqa.web.validation import (
    Changes,
    check_unique_name,
    compare_and_swap,
    select_editable_fields,
    set_fields,
    validate_visit,
)


class RecordStore(ClinicContents):
    """A clinic's records, written through to their JSON files.

    An update is a `compare_and_swap` on the record as it is on disk, which a sync tool may have
    changed.
    """

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self.tables = TableWriter(directory)
        self._deleted_ids: set[str] = set()  # so that a repeated creation can't undo a deletion
        # The patients that have or had each normalised name, so that a check reads only those.
        self._patient_ids_by_name: dict[str, set[str]] = defaultdict(set)
        self.reload()

    @property
    def problems(self) -> list[Problem]:
        return [*super().problems, *self.tables.problems]

    def reload(self) -> None:
        with self._lock:
            super().reload()
            for visit in self._visits.values():
                if not visit.recordings:  # release 0.2.0 kept a deleted recording's rating
                    storage.erase_path(self.get_visit_directory(visit) / storage.RATING_FILENAME)
            self.tables.write()

    def update_preferences(self, changes: Changes) -> Preferences:
        with self._lock:
            self._load_preferences()
            values = select_editable_fields(self.preferences, changes)
            preferences = compare_and_swap(self.preferences, values, changes.get("expected"))
            path = self.directory / storage.CLINIC_FILENAME
            backup_paths = {path: path.with_stem(f"{path.stem}.damaged-{generate_id()}")}
            with storage.stage_paths(backup_paths if self._preferences_problem else {}):
                storage.write_record(path, preferences)
            self.preferences = preferences
            self._preferences_problem = None
            return preferences

    def add_patient(self, attributes: Changes) -> Patient:
        """Add a patient, unless there is one with the optional `id` of `attributes`."""
        with self._lock:
            patient = Patient(id=generate_id(), name="")
            values = select_editable_fields(patient, attributes)
            patient = set_fields(patient, values | {"id": attributes.get("id", patient.id)})
            if self._is_id_used(patient.id):
                return self.get_patient(patient.id)
            return self._save_patient(patient, None)

    def update_patient(self, patient_id: str, changes: Changes) -> Patient:
        with self._lock:
            patient = self._refresh_patient(patient_id)
            values = select_editable_fields(patient, changes)
            updated = compare_and_swap(patient, values, changes.get("expected"))
            return self._save_patient(updated, patient)

    def add_visit(self, patient_id: str, attributes: Changes) -> Visit:
        """Add a visit, unless there is one with the optional `id` of `attributes`.

        The date defaults to today, and the name to the next unused "Visit N".
        """
        with self._lock:
            patient = self._refresh_patient(patient_id)
            used_names = {visit.name.casefold() for visit in self.list_visits(patient)}
            candidate_names = (f"Visit {index}" for index in count(len(used_names) + 1))
            visit = Visit(
                id=generate_id(),
                patient=patient_id,
                created=time.time(),
                name=next(name for name in candidate_names if name.casefold() not in used_names),
                date=date.today().isoformat(),
            )
            values = select_editable_fields(visit, attributes)
            visit = set_fields(visit, values | {"id": attributes.get("id", visit.id)})
            if not self._is_id_used(visit.id):
                return self._save_visit(visit, None)
            if self.get_visit(visit.id).patient != patient_id:
                raise ConflictError(f"the id {visit.id} is that of another patient's visit")
            return self.get_visit(visit.id)

    def update_visit(self, visit_id: str, changes: Changes) -> Visit:
        with self._lock:
            visit = self._refresh_visit(visit_id)
            values = select_editable_fields(visit, changes)
            return self._save_visit(compare_and_swap(visit, values, changes.get("expected")), visit)

    # The caller of each method below holds the lock.

    def _is_id_used(self, record_id: str) -> bool:
        return (
            record_id in self._patients
            or record_id in self._visits
            or record_id in self._deleted_ids
            or self._find_record_problem(record_id) is not None
        )

    def _load_patient(self, patient_id: str) -> None:
        super()._load_patient(patient_id)
        self._update_derived_data(patient_id)

    def _update_derived_data(self, patient_id: str) -> None:
        if patient := self._patients.get(patient_id):
            self._patient_ids_by_name[normalise_id(patient.name)].add(patient_id)
            self.tables.set_patient(patient, self.list_visits(patient))
        else:
            self.tables.remove_patient(patient_id)

    def _refresh_patient(self, patient_id: str) -> Patient:
        path = self.get_patient_directory(patient_id) / storage.PATIENT_FILENAME
        self._reload_if_changed(self.get_patient(patient_id), path, patient_id)
        return self.get_patient(patient_id)

    def _refresh_visit(self, visit_id: str) -> Visit:
        visit = self.get_visit(visit_id)
        path = self.get_visit_directory(visit) / storage.VISIT_FILENAME
        self._reload_if_changed(visit, path, visit.patient)
        return self.get_visit(visit_id)

    def _reload_if_changed(self, record: Patient | Visit, path: Path, patient_id: str) -> None:
        with suppress(FileNotFoundError, VoiceqaError):
            if storage.read_record(type(record), path) == record:
                return
        self._load_patient(patient_id)
        self.tables.schedule_write()

    def _save_patient(self, patient: Patient, previous: Patient | None) -> Patient:
        if patient == previous:
            return patient
        if previous is None or patient.name != previous.name:
            other_ids = self._patient_ids_by_name[normalise_id(patient.name)] - {patient.id}
            others = filter(None, map(self._patients.get, other_ids))
            check_unique_name(patient.name, (other.name for other in others), "patient")
        patient = patient.model_copy(update={"revision": patient.revision + 1})
        directory = self.get_patient_directory(patient.id)
        storage.write_record(directory / storage.PATIENT_FILENAME, patient)
        self._patients[patient.id] = patient
        self._update_derived_data(patient.id)
        self.tables.schedule_write()
        return patient

    def _save_visit(self, visit: Visit, previous: Visit | None) -> Visit:
        if visit == previous:
            return visit
        if previous is None or visit.name != previous.name:
            visits = self.list_visits(self.get_patient(visit.patient))
            other_names = (other.name for other in visits if other.id != visit.id)
            check_unique_name(visit.name, other_names, "visit of this patient")
        validate_visit(visit, previous)
        visit = visit.model_copy(update={"revision": visit.revision + 1})
        storage.write_record(self.get_visit_directory(visit) / storage.VISIT_FILENAME, visit)
        self._store_visit(visit)
        self._update_derived_data(visit.patient)
        self.tables.schedule_write()
        return visit
