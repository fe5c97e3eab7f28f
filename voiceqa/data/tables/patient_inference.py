"""Detect an unrecognised patient column, which would cause data leakage between splits."""

import logging
from itertools import groupby

from voiceqa.data.scales import CAPEV, GRBAS
from voiceqa.data.tables.column_roles import (
    GROUP_PATTERN,
    MEASUREMENT_PATTERN,
    ROLE_PATTERNS,
    STATISTIC_PATTERN,
    match_header,
)
from voiceqa.data.tables.recording_index import RecordingIndex, extract_patient_key
from voiceqa.data.tables.scale_inference import MAX_CLASSES, count_values
from voiceqa.data.tables.schema import SchemaOverrides, TableSchema
from voiceqa.errors import VoiceqaError

log = logging.getLogger(__name__)

_NON_ID_PATTERN = f"{GROUP_PATTERN}|{MEASUREMENT_PATTERN}|({STATISTIC_PATTERN})( .+)?"
_PATIENT_COLUMN_ADVICE = (
    "give the table a column `patient`, or name it with --column patient=NAME. If each recording "
    "is another patient's, add --column patient="
)


def resolve_patient_column(
    schemas: list[TableSchema], recording_index: RecordingIndex, overrides: SchemaOverrides
) -> None:
    """Check that every recording's patient is known, or else warn that each counts as a patient.

    Where the tables identify no patients and a Kaldi utt2spk does, the `patient` role is removed
    from `schemas` in place.

    Raises:
        VoiceqaError: If a table suggests that a patient has several recordings, but not which.
    """
    if overrides.columns.get("patient") or any(map(_has_patient_ids, schemas)):
        return
    if any(entry.speaker for entry in recording_index.entries):
        for schema in schemas:
            schema.roles.pop("patient", None)
        return
    if "patient" not in overrides.columns:
        file_schemas = [schema for schema in schemas if "file" in schema.roles]
        for schema in file_schemas:
            _require_no_patient_like_column(schema, overrides)
            _require_linked_visits(schema)
        rated_schemas = [schema for schema in file_schemas if schema.cells]
        _require_unrelated_names(rated_schemas, recording_index)
    if any(schema.cells for schema in schemas):
        log.warning("Each row's recording counts as a patient. If not, add --column patient=NAME.")


def _has_patient_ids(schema: TableSchema) -> bool:
    """Return whether the patient column has an unambiguous header, or an id several visits."""
    column = schema.roles.get("patient")
    if not column or "file" not in schema.roles:
        return False
    counts = count_values(_get_cells_per_recording(schema, column))
    has_repeats = len(counts) < counts.total() or any(schema.files.values())
    return match_header(column, ROLE_PATTERNS["patient"]) or has_repeats


def _require_no_patient_like_column(schema: TableSchema, overrides: SchemaOverrides) -> None:
    """Reject a column without a role that divides the recordings into many small groups."""
    candidate_columns = [
        name for name in schema.unused_columns if not match_header(name, _NON_ID_PATTERN)
    ]
    if not overrides.has_explicit_targets:  # numeric ids may have been inferred to be a scale
        candidate_columns += [
            column
            for column, cells_config in schema.cells.items()
            if cells_config.scale not in (None, *GRBAS, *CAPEV)
            and _is_numeric_id_column(_get_cells_per_recording(schema, column))
        ]
    for column in candidate_columns:
        cells = _get_cells_per_recording(schema, column)
        counts = count_values(cells)
        is_complete = counts.total() == len(cells)
        has_repeats = 1 < len(counts) < counts.total()
        has_many_values = len(counts) > min(MAX_CLASSES, len(cells) / 5)
        is_metadata = not schema.cells and len(counts) < len(cells) / 4  # such as a diagnosis
        if is_complete and has_repeats and has_many_values and not is_metadata:
            raise VoiceqaError(
                f"the column '{column}' of {schema.sheet.title} may identify the patients. "
                f"If so, add --column 'patient={column}'; if each recording is another patient's, "
                "add --column patient="
            )


def _require_linked_visits(schema: TableSchema) -> None:
    """Reject several visits unless a file id recurs in them, which then identifies the patient."""
    if "visit" not in schema.roles:
        return
    files = schema.sheet.get_cells(schema.roles["file"])
    visits = schema.sheet.get_cells(schema.roles["visit"])
    has_recurring_id = len(set(zip(files, visits, strict=True))) > len(set(files))
    if len(set(visits)) > 1 and not has_recurring_id:
        raise VoiceqaError(
            f"{schema.sheet.title} has a visit column but no patient column; "
            f"{_PATIENT_COLUMN_ADVICE}"
        )


def _require_unrelated_names(schemas: list[TableSchema], recording_index: RecordingIndex) -> None:
    """Reject names that differ only in a task or a time point: they are likely one patient's."""
    names_by_patient: dict[str, str] = {}
    cells = [cell for schema in schemas for cell in schema.sheet.get_cells(schema.roles["file"])]
    for cell in dict.fromkeys(cells):
        name = next(iter(recording_index.find_candidates(cell)), "")
        if patient := extract_patient_key(name):
            first_name = names_by_patient.setdefault(patient, name)
            if first_name != name:
                raise VoiceqaError(
                    f"{first_name} and {name} may be one patient's; {_PATIENT_COLUMN_ADVICE}"
                )


def _is_numeric_id_column(cells: list[str]) -> bool:
    """Unlike ratings, numeric ids are equally frequent, or each fills one contiguous run."""
    counts = count_values(cells)
    is_uniform = len(set(counts.values())) == 1
    is_contiguous = len(list(groupby(cells))) == len(counts)
    is_numeric = all(value.isdigit() for value in counts)
    return len(counts) > MAX_CLASSES and is_numeric and (is_uniform or is_contiguous)


def _get_cells_per_recording(schema: TableSchema, column: str) -> list[str]:
    """Return one cell of `column` for each distinct value of the file column."""
    file_column = schema.roles["file"]
    cell_by_file = {row.cells[file_column]: row.cells[column] for row in schema.sheet.rows}
    return list(cell_by_file.values())
