"""Read the table of a longitudinal study: each patient's visits, with their files and metadata."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from voiceqa.config.corpus import ScaleConfig
from voiceqa.data.scales import CAPEV, GRBAS
from voiceqa.data.spreadsheets import is_missing_value
from voiceqa.data.tables.column_roles import FILE_ATTRIBUTE_PATTERN, find_timepoints, match_header
from voiceqa.data.tables.dates import find_header_date_format, parse_date, parse_time_of_day
from voiceqa.data.tables.identity import separate_patients, unify_spellings
from voiceqa.data.tables.recording_index import (
    AmbiguousRecordingError,
    RecordingDirectory,
    RecordingEntry,
    are_task_labels,
)
from voiceqa.data.tables.records import Record, read_records
from voiceqa.data.tables.schema import SchemaOverrides, TableSchema
from voiceqa.data.tables.study_schema import add_study_ratings, infer_study_schema
from voiceqa.data.tables.visit_order import make_visit_timing, order_visits
from voiceqa.data.tables.visits import Visit, group_into_visits
from voiceqa.errors import UnusableAudio, list_problems, raise_problems
from voiceqa.text import normalise, tokenize_name, unescape_formula

log = logging.getLogger(__name__)

MAX_PAUSE = timedelta(minutes=30)  # between the recordings of a visit that has no name
_LEADING_COLUMNS = ("patient", "visit", "date")


@dataclass
class StudyVisit(Visit):
    cells: dict[str, str] = field(default_factory=dict)  # the table's, by output column
    metadata: dict[str, str] = field(default_factory=dict)  # by role: date, sex, age, site...
    rejection: UnusableAudio | None = None  # why it can't be rated
    order: int = 0  # among its patient's visits, from 0
    date: datetime | None = None  # None also if its format remains ambiguous


@dataclass(frozen=True)
class Study:
    columns: list[str]  # the keys of the visits' `cells`
    visits: list[StudyVisit]  # in table order
    visit_indices_by_patient: dict[str, list[int]]  # into `visits`, in chronological order
    scales: dict[str, ScaleConfig]  # of the visits' `ratings`


def read_study(
    path: Path,
    audio_directory: Path | None = None,
    reserved_columns: Collection[str] = (),
    overrides: SchemaOverrides | None = None,
) -> Study:
    """Read a table of visits, resolve its file names, and log how it was read.

    Args:
        path: A text table or a workbook.
        audio_directory: The base of relative file names. By default, the table's directory.
        reserved_columns: The output's columns, such as a model's scales. A table column with such
            a name gets the prefix `table_`. Ratings are read for these, GRBAS and CAPE-V.
        overrides: The user's corrections of the inferred schema.

    Raises:
        VoiceqaError: If the table is invalid or ambiguous. The message lists every invalid row.
    """
    overrides = overrides or SchemaOverrides()
    directory = RecordingDirectory(audio_directory or path.parent)
    schema = infer_study_schema(path, overrides, directory)
    scales = add_study_ratings(schema, {*GRBAS, *CAPEV, *reserved_columns})
    schema.log_columns(scales, "carried along")

    errors: list[str] = []
    records = []
    table = schema.to_table_config()
    for record in read_records(table, schema.sheet.rows, [*schema.cells.items()], scales, errors):
        # A row with several visits may lack some, and a row of units has no patient.
        if record.patient and (record.files or not record.visit_label):
            records.append(record)
        elif record.files:
            errors.append(f"{record.location}: the patient is empty; fill it in on every row")
    unify_spellings(records, errors)
    separate_patients(records, overrides.shared_ids)
    _name_visits(records, schema)
    rejections = _resolve_recordings(records, directory)

    visits = group_into_visits(records, StudyVisit, errors)
    output_names = _name_output_columns(schema, reserved_columns)
    for visit in visits:
        errors += _find_conflicting_rows(visit, schema)
        _merge_cells(visit, schema, output_names)
        visit.rejection = rejections.get((visit.patient, visit.visit))
    raise_problems(f"{path} can't be used", errors if visits or errors else ["it has no visits"])
    if rating_errors := [error for record in records for error in record.rating_errors]:
        log.warning("%s", list_problems("These cells are not taken as ratings", rating_errors))

    header_format = next(filter(None, map(find_header_date_format, schema.dates)), "")
    timings = [make_visit_timing(visit, visit.metadata, visit.cells) for visit in visits]
    indices_by_patient, dates = order_visits(timings, overrides.date_format or header_format)
    for indices in indices_by_patient.values():
        for position, index in enumerate(indices):
            visits[index].order = position
            visits[index].date = dates[index]
    columns = list(dict.fromkeys(["patient", "visit", *output_names.values()]))
    return Study(columns, visits, indices_by_patient, scales)


def _get_date(record: Record, schema: TableSchema) -> str:
    """Return the date of a record's visit as it is written, or ""."""
    cells = record.row.cells
    if not schema.dates and cells.get("year") and cells.get("month"):
        return f"{cells['year']}-{cells['month']}-{cells.get('day') or 1}"
    dates = (cells[column] for column, label in schema.dates.items() if label == record.visit_label)
    return next((date for date in dates if not is_missing_value(date)), "")


def _parse_moment(date: str, time_cell: str = "") -> datetime | None:
    """Parse a date in any format, to compare it for equality, with a separate time of day."""
    moment = parse_date(date, "dmy") or parse_date(date, "mdy") or parse_date(date, "ymd")
    time = parse_time_of_day(time_cell)
    return datetime.combine(moment, time) if moment and time else moment


def _name_visits(records: Sequence[Record], schema: TableSchema) -> None:
    """Set each record's `visit` to its name's first spelling, or else its date, or else its row."""
    has_repeated_rows = schema.roles.keys() & {"rater", "scale", "trial"}
    names: dict[tuple[object, ...], str] = {}
    sittings: dict[tuple[object, ...], dict[datetime, str]] = defaultdict(dict)  # by patient, day
    for record in records:
        date = _get_date(record, schema)
        time_cell = record.row.cells[schema.roles["time"]] if "time" in schema.roles else ""
        if not record.visit and (moment := _parse_moment(date, time_cell)):
            same_day = sittings[record.patient, moment.date()]
            nearby = (same_day[other] for other in same_day if abs(moment - other) <= MAX_PAUSE)
            new_name = f"{date} {time_cell}".strip() if same_day else date
            record.visit = same_day[moment] = next(nearby, new_name)
        elif name := record.visit or date:
            record.visit = names.setdefault((record.patient, normalise(name)), name)
        else:
            source = tuple(record.files) if has_repeated_rows else record.row.number
            record.visit = names.setdefault((record.patient, source), f"row {record.row.number}")


def _resolve_recordings(
    records: Sequence[Record], directory: RecordingDirectory
) -> dict[tuple[str, str], UnusableAudio]:
    """Set each record's `recordings`, and return why any (patient, visit) can't be rated."""
    rejections = {}
    matches = []
    visits_by_path = defaultdict(set)
    for record in records:
        for name in directory.split_cells(record.files):
            try:
                paths = directory.resolve_name(name, record.visit, record.directories)
            except AmbiguousRecordingError as error:
                rejections[record.patient, record.visit] = UnusableAudio(error.reason)
                paths = [directory.path / name]
            matches.append((record, name, paths))
            visits_by_path[paths[0]].add((record.patient, record.visit))
    for record, name, paths in matches:
        is_id = normalise(Path(name).stem) != normalise(paths[0].stem)
        if is_id and len(visits_by_path[paths[0]]) > 1:  # as after a dropout
            reason = f"'{name}' gives {paths[0].name} to two visits; write it in full"
            rejections[record.patient, record.visit] = UnusableAudio(reason)
            paths = [directory.path / name]
        record.recordings += [RecordingEntry(str(path), path) for path in paths]
    return rejections


def _name_output_columns(schema: TableSchema, reserved_columns: Collection[str]) -> dict[str, str]:
    """Return the name in the output of each column that is carried along, leading ones first."""
    roles = dict(schema.roles)
    if not any(schema.files.values()):  # one date can't apply to a row's several visits
        roles["date"] = next(iter(schema.dates), "")
    names = {roles[role]: role for role in _LEADING_COLUMNS if roles.get(role)}
    for column, title in schema.sheet.titles.items():
        if column not in names and column not in schema.files:
            is_reserved = column in reserved_columns or column in _LEADING_COLUMNS
            names[column] = f"table_{title}" if is_reserved else title
    return names


def _merge_cells(visit: StudyVisit, schema: TableSchema, output_names: dict[str, str]) -> None:
    """Set a visit's `cells` and `metadata`, each to the distinct values of its rows."""

    def join_values(column: str) -> str:
        cells = (unescape_formula(record.row.cells[column]) for record in visit.records)
        return "; ".join(dict.fromkeys(filter(None, cells)))

    visit.cells = {name: join_values(column) for column, name in output_names.items()}
    visit.cells |= {"patient": visit.patient, "visit": visit.visit}
    for role, column in ({"examiner": schema.roles.get("rater", "")} | schema.roles).items():
        if column and role not in ("patient", "visit", "file"):
            visit.metadata[role] = join_values(column)
    if date := next(filter(None, (_get_date(record, schema) for record in visit.records)), ""):
        visit.metadata["date"] = date


def _find_conflicting_rows(visit: StudyVisit, schema: TableSchema) -> list[str]:
    """Describe each row with a cell which indicates that it belongs to another visit."""

    def is_conflict(column: str, *cells: str) -> bool:
        if column in schema.dates:
            days = {moment and moment.date() for moment in map(_parse_moment, cells)}
            return len(days) > 1 or None in days
        if visit.records[0].get_cell("visit") or visit.records[0].visit_label:
            first, second = (set(tokenize_name(cell)) for cell in cells)
            has_other_timepoint = find_timepoints(cells[0]) != find_timepoints(cells[1])
            are_labels = len(first) < 3 and len(second) < 3  # as opposed to free text
            return are_labels and (has_other_timepoint or {"on", "off"} <= first | second)
        # The rows are grouped by date alone, so only an attribute of a file may differ.
        return not (are_task_labels(cells) or match_header(column, FILE_ATTRIBUTE_PATTERN))

    errors: dict[Record, str] = {}
    for column in (*schema.dates, *schema.unused_columns):
        first = ""
        for record in visit.records:
            if is_missing_value(cell := record.row.cells[column]):
                continue
            first = first or cell
            if normalise(first) != normalise(cell) and is_conflict(column, first, cell):
                errors[record] = (
                    f"{record.location}: this visit has another {column} above ('{first}'); give "
                    "each visit its own name in a column `visit`"
                )
    return list(errors.values())
