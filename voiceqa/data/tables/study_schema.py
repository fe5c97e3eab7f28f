"""Find the sheet of a study's visits, and infer its schema."""

import logging
from pathlib import Path

from voiceqa.config.corpus import ScaleConfig
from voiceqa.data.grids import read_grids
from voiceqa.data.tables.column_inference import add_rating_columns
from voiceqa.data.tables.column_roles import PATIENT_PATTERN, match_header
from voiceqa.data.tables.recording_index import RecordingDirectory
from voiceqa.data.tables.role_inference import infer_roles, is_file_header
from voiceqa.data.tables.scale_inference import count_values, infer_scales
from voiceqa.data.tables.schema import SchemaOverrides, TableSchema
from voiceqa.data.tables.sheets import Sheet, find_sheets, parse_sheet
from voiceqa.errors import VoiceqaError

log = logging.getLogger(__name__)

MAX_VISITS = 100_000
MAX_HEADER_OFFSET = 50  # the header may follow a title


def infer_study_schema(
    path: Path, overrides: SchemaOverrides, directory: RecordingDirectory
) -> TableSchema:
    """Find the only sheet of visits: by its header, or else by the recordings that it names."""
    grids = read_grids(path, overrides.encoding, overrides.sheets)
    has_recording = directory.has_recording
    sheets = {}
    for name, grid in grids:
        for line, cells in enumerate(grid[:MAX_HEADER_OFFSET]):
            file_indices = [index for index, cell in enumerate(cells) if is_file_header(cell)]
            has_patient = any(match_header(cell, PATIENT_PATTERN) for cell in cells)
            if file_indices and has_patient and name not in sheets:
                sheets[name] = parse_sheet(path, name, grid, line, file_indices[0], has_recording)
    candidates = list(sheets.values()) or find_sheets(path, grids, has_recording)
    candidates = [sheet for sheet in candidates if sheet.rows] or candidates[:1]
    if not candidates:
        raise VoiceqaError(f"{path} needs a header row with the columns patient, visit and file")
    if len(candidates) > 1:
        raise VoiceqaError(
            f"{path} lists recordings on several sheets ({', '.join(s.name for s in candidates)}); "
            "select one with --sheet, or put them on one, with a column for the visit or the group "
            "that each sheet stands for"
        )
    (sheet,) = candidates
    if len(sheet.rows) > MAX_VISITS:
        raise VoiceqaError(f"{path} has more than {MAX_VISITS} rows; split it")
    overrides.validate_names([sheet])
    schema = infer_roles(sheet, directory, overrides)
    if role := min({"file", "patient"} - schema.roles.keys(), default=""):
        raise VoiceqaError(
            f"{path} needs the columns patient, visit and file, and has no {role}; name its "
            f"column with --column {role}=NAME, from {', '.join(sheet.columns)}"
        )
    is_inferred_id = "patient" not in overrides.columns and schema.roles["patient"] == "id"
    if is_inferred_id and "visit" in schema.roles and not _has_repeats(sheet, "id"):
        for column in schema.unused_columns:
            if match_header(column, PATIENT_PATTERN) and _has_repeats(sheet, column):
                raise VoiceqaError(
                    f"in {sheet.title}, 'id' differs on every row, so it may be a row number; add "
                    f"--column 'patient={column}', or else --column patient=id"
                )
    return schema


def _has_repeats(sheet: Sheet, column: str) -> bool:
    return max(count_values(sheet.get_cells(column)).values(), default=0) > 1


def add_study_ratings(schema: TableSchema, names: set[str]) -> dict[str, ScaleConfig]:
    """Add the rating columns of the scales in `names` to `schema`. A study needs none."""
    scales = {}
    try:
        add_rating_columns(schema, SchemaOverrides())
        for name in schema.values_by_scale.keys() - names:
            del schema.values_by_scale[name]
        scales = infer_scales([schema])
    except VoiceqaError:
        log.warning("The ratings in %s are ambiguous, and only carried along.", schema.sheet.title)
    # `G pre` beside a single file column describes the patient, not the row's visit.
    has_id_files = schema.roles["file"] == schema.roles["patient"] and "visit" not in schema.roles
    schema.cells = {
        column: config
        for column, config in schema.cells.items()
        if scales and config.scale in (None, *scales)
        if has_id_files or config.visit in schema.files.values()
    }
    schema.scale_names = {
        k: name if name in scales else None for k, name in schema.scale_names.items()
    }
    schema.statistic_columns = []
    return scales
