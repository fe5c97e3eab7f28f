"""Parse a table's rows into records: one for each visit in a row, with its files and ratings."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from voiceqa.config.corpus import CellsConfig, RatingTableConfig, ScaleConfig
from voiceqa.data.spreadsheets import Row, is_error_value, is_missing_value
from voiceqa.data.tables.column_roles import (
    BIRTH_WORDS,
    FILE_ATTRIBUTE_PATTERN,
    GROUP_PATTERN,
    match_header,
    parse_sex,
)
from voiceqa.data.tables.ratings import parse_rating, split_by_scale
from voiceqa.data.tables.recording_index import RecordingEntry, are_task_labels
from voiceqa.data.task_labels import parse_task_cell
from voiceqa.errors import VoiceqaError
from voiceqa.text import normalise, unescape_formula

_NO_FILE = ("", "-", "NA", "n/a", "N/A")  # in exact case, since `Na` and `Nan` may be names
_TRAIT_PATTERN = (
    f"(.+ )?({BIRTH_WORDS})( .+)?|((first|last|full|given|family|patient) ?|sur|vor|nach)name|name"
)
# These may change from one visit to the next, as in a crossover trial or after a recovery.
_ARM_PATTERN = "((study|treatment) )?arm"
_STATE_PATTERN = "label|diagnosis|pathology|therapy|treatment"
_CONTROL_LABELS = ("control", "controls", "hc", "ctrl", "healthy")

type RatingColumns = Sequence[tuple[str, CellsConfig]]


class RatingKey(NamedTuple):
    scale: str
    rater: str
    trial: str


@dataclass(eq=False)
class Record:
    """What one row, or one file in a class's directory, says about one visit."""

    location: str  # for messages
    patient: str
    files: list[str]  # the names of its recordings
    table: RatingTableConfig = field(default_factory=RatingTableConfig)
    row: Row = field(default_factory=lambda: Row(Path(), 0, {}))
    visit: str = ""  # the row's visit cell, followed by `visit_label`
    visit_label: str = ""  # of a row with several visits, as in `file_pre`
    first_file: str = ""  # of the whole row, which is the fallback patient id
    tasks: set[str] = field(default_factory=set)  # that the row declares for its recordings
    ratings: list[tuple[RatingKey, float]] = field(default_factory=list)
    rating_errors: list[str] = field(default_factory=list)
    traits: dict[str, str] = field(default_factory=dict)  # that one person never changes
    states: dict[str, str] = field(default_factory=dict)  # that one person has one of per visit
    directories: set[str] = field(default_factory=set)  # in which `files` are looked up first
    recordings: list[RecordingEntry] = field(default_factory=list)  # `files`, once resolved

    def get_cell(self, role: str) -> str:
        """Return the normalised cell of a role in `ColumnsConfig`, or "" if there is none."""
        column = getattr(self.table.columns, role)
        return normalise(self.row.cells[column]) if column else ""


def read_records(
    table: RatingTableConfig,
    rows: Sequence[Row],
    rating_columns: RatingColumns,
    scales: Mapping[str, ScaleConfig],
    errors: list[str],
) -> list[Record]:
    """Return the records of `rows`, with their ratings on `scales`.

    An invalid rating extends its record's `rating_errors`, and any other invalid cell `errors`.
    """
    column_groups = _group_columns_by_visit(table, rating_columns)
    file_columns = list(dict.fromkeys(name for _, names in column_groups for name in names))
    key_columns = [column for role, column in table.columns if column and role != "task"]
    records = []
    for row in rows:
        cells = {column: unescape_formula(cell) for column, cell in row.cells.items()}
        files = {column: cells[column] for column in file_columns if cells[column] not in _NO_FILE}
        patient, visit, task = (
            cells[column] if column else ""
            for column in (table.columns.patient, table.columns.visit, table.columns.task)
        )
        if not (patient or files or rating_columns):  # such as the statistics below demographics
            continue
        for column in dict.fromkeys([*key_columns, *file_columns]):
            if is_error_value(cells[column]):
                errors.append(f"{row.place}: {column} is '{cells[column]}'; correct the formula")
        try:
            tasks = parse_task_cell(task)
        except VoiceqaError as error:
            errors.append(f"{row.place}: {error}, or add --column task=")
            tasks = set()
        for (label, visit_file_columns), visit_rating_columns in column_groups.items():
            record = Record(
                location=row.place,
                patient=patient,
                files=[files[column] for column in visit_file_columns if column in files],
                table=table,
                row=row,
                visit=f"{visit} {label}".strip(),
                visit_label=label,
                first_file=next(iter(files.values()), ""),
                tasks=tasks,
            )
            _add_ratings(record, visit_rating_columns, scales)
            records.append(record)
    class_scales = {name for name, scale in scales.items() if scale.classes}
    class_columns = {column for column, config in rating_columns if config.scale in class_scales}
    if records:
        _add_attributes(records, class_columns)
    return records


@contextmanager
def collect_errors(errors: list[str], prefix: str = "") -> Iterator[None]:
    """Suppress a `VoiceqaError`, and append `prefix` and its message to `errors`."""
    try:
        yield
    except VoiceqaError as error:
        errors.append(f"{prefix}{error}")


def _group_columns_by_visit(
    table: RatingTableConfig, rating_columns: RatingColumns
) -> Mapping[tuple[str, tuple[str, ...]], RatingColumns]:
    """Return the rating columns of each visit in a row, by (visit label, file columns)."""

    def make_key(label: str, file_column: str | None = None) -> tuple[str, tuple[str, ...]]:
        columns = [column for column, visit in table.files.items() if visit in ("", label)]
        columns = [file_column] if file_column else columns or [table.columns.file or ""]
        return label, tuple(filter(None, columns))

    groups: dict[tuple[str, tuple[str, ...]], list[tuple[str, CellsConfig]]] = {
        make_key(label): [] for label in table.files.values() if label
    }
    for column, config in rating_columns:
        groups.setdefault(make_key(config.visit, config.file), []).append((column, config))
    return groups or {make_key(""): []}


def _add_ratings(record: Record, columns: RatingColumns, scales: Mapping[str, ScaleConfig]) -> None:
    for column, config in columns:
        rater = f"{record.get_cell('rater')} {normalise(config.rater)}".strip() or "1"
        trial = f"{record.get_cell('trial')} {normalise(config.trial)}".strip()
        with collect_errors(record.rating_errors):
            for name, text in split_by_scale(record.table, record.row, column, config).items():
                value = (
                    parse_rating(text, scales[name], record.row, column) if name in scales else None
                )
                if value is not None:
                    record.ratings.append((RatingKey(name, rater, trial), value))


def _add_attributes(records: Sequence[Record], class_columns: set[str]) -> None:
    """Set the `traits` and `states` of one table's records, which tell namesakes apart."""
    table = records[0].table
    role_columns = {*dict(table.columns).values(), *table.details.values(), *table.files}
    has_visits = any(record.visit for record in records)
    trait_columns = []
    state_columns = []
    for column in records[0].row.cells:
        if column in role_columns:
            continue
        values = Counter(normalise(record.row.cells[column]) for record in records)
        is_group = match_header(column, GROUP_PATTERN)
        if match_header(column, _TRAIT_PATTERN) or (is_group and column not in class_columns):
            trait_columns.append(column)
        elif (
            is_group
            or match_header(column, _ARM_PATTERN)
            or (match_header(column, _STATE_PATTERN) and (has_visits or column in class_columns))
        ):
            state_columns.append(column)
        elif not table.columns.rater:  # else the column may describe the rater or the rating
            is_label = (
                has_visits and column not in table.cells and _has_group_labels(column, values)
            )
            if is_label or not values.keys().isdisjoint(_CONTROL_LABELS):
                state_columns.append(column)
    for record in records:
        cells = {
            column: "" if is_missing_value(cell) else normalise(cell)
            for column, cell in record.row.cells.items()
        }
        sex = cells[table.details["sex"]] if "sex" in table.details else ""
        # Codes such as 1 and 2 are comparable only within one table.
        sex_trait = "sex" if parse_sex(sex) else f"sex in {record.row.path.name}"
        record.traits = {
            "site": cells[table.columns.site] if table.columns.site else "",
            **{column: cells[column] for column in trait_columns},
            "heading": normalise(record.row.section),
            sex_trait: parse_sex(sex) or sex,
        }
        record.states = {column: cells[column] for column in state_columns}
        record.directories = {*record.traits.values(), *record.states.values()} - {""}


def _has_group_labels(column: str, value_counts: Counter[str]) -> bool:
    """Return whether an unrecognised column divides the rows into groups, as towns would."""
    values = [value for value in value_counts if not is_missing_value(value)]
    return (
        len(values) == len(value_counts) <= value_counts.total() / 2
        and all(len(value.split()) < 4 and re.match(r"[^\W\d_]", value) for value in values)
        and not (are_task_labels(values) or match_header(column, FILE_ATTRIBUTE_PATTERN))
    )
