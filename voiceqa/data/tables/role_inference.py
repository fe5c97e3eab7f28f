"""Infer which columns of a sheet hold the files, patient, visit, date, rater and other roles."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from voiceqa.config.loading import format_suggestion
from voiceqa.data.spreadsheets import is_missing_value, parse_number
from voiceqa.data.tables.column_roles import (
    AMBIGUOUS_PATIENT_PATTERN,
    BIRTH_WORDS,
    FILE_WORDS,
    GROUP_PATTERN,
    ID_SUFFIX,
    ROLE_PATTERNS,
    TIMEPOINT_WORDS,
    find_timepoints,
    match_header,
)
from voiceqa.data.tables.dates import is_date, parse_time_of_day
from voiceqa.data.tables.headers import find_visit_label, normalise_header, parse_header
from voiceqa.data.tables.recording_index import (
    TASK_PATTERN,
    RecordingDirectory,
    RecordingIndex,
    has_audio_suffix,
)
from voiceqa.data.tables.schema import SchemaOverrides, TableSchema
from voiceqa.data.tables.sheets import Sheet
from voiceqa.errors import VoiceqaError
from voiceqa.text import normalise, tokenize_name

ROLES = (*ROLE_PATTERNS, "date", "time", "scale")
_FILE_WORDS = {*FILE_WORDS, "folder", "folders"}
_NAME_WORDS = {"name", "names", "名", "氏名", "名前"}
_TIME_PATTERN = r"(visit|session|time|day|week|wk|month|mo|year)s?|up|[a-z]|\d+"  # as in t1
_DATE_PATTERN = r"(.+ )?(date|\w*datum|fecha|дата|\w*日付?|recorded|timestamp)( .+)?"
_VISIT_DATE_PATTERN = (
    r"date|datum|日付|(.+ )?(visit|session|rec|record\w*|assess\w*|eval\w*|exam\w*|seen)( .+)?"
)
_OTHER_DATE_PATTERN = (
    rf"(.+ )?({BIRTH_WORDS}|geb\w*|surgery|op|onset|operation|diagnos\w*|consent\w*|enrol\w*|death"
    r"|referr\w*|rated|rating|entered|entry|export\w*|upload\w*|modified|updated|next|last"
    "|previous|due)( .+)?"
)
_SCALE_PATTERN = (
    "(scale|characteristic|parameter|dimension|attribute|quality|variable|尺度)s?( name)?"
)


def infer_roles(
    sheet: Sheet, recordings: RecordingIndex | RecordingDirectory, overrides: SchemaOverrides
) -> TableSchema:
    """Return a schema with the columns that identify a row, but no ratings yet.

    `recordings` is a corpus's index, or a study's directory, which may lack the listed files.

    Raises:
        VoiceqaError: If the sheet is ambiguous. The message names the option that resolves it.
    """
    if unknown_roles := [role for role in overrides.columns if role not in ROLES]:
        raise VoiceqaError(f"--column has no role {format_suggestion(unknown_roles[0], [*ROLES])}")
    # The column "" means that no column has the role.
    roles = {
        role: normalise(column)
        for role, column in overrides.columns.items()
        if normalise(column) in ("", *sheet.columns)
    }
    if roles.get("file"):
        file_columns = [roles["file"]]
    elif isinstance(recordings, RecordingDirectory):
        file_columns = _find_study_file_columns(sheet, recordings)
    else:
        file_columns = _match_file_columns(sheet, recordings)
    is_study = isinstance(recordings, RecordingDirectory)
    roles["file"] = next(iter(file_columns), "")
    reserved = {*file_columns, *overrides.scales, *overrides.classes}

    def assign(role: str, is_match: Callable[[str], object]) -> None:
        if role not in roles:
            columns = [name for name in sheet.columns if name not in (*reserved, *roles.values())]
            if matches := list(filter(is_match, columns)):
                # A study only displays most roles, so it takes the first of several columns.
                is_used = role in ("patient", "visit", "sex") or not is_study
                is_used = is_used and role not in ("examiner", "notes", "time")
                roles[role] = _select_column(sheet, role, matches if is_used else matches[:1])

    for role, pattern in ROLE_PATTERNS.items():
        assign(role, partial(match_header, pattern=pattern))
    for pattern in (ROLE_PATTERNS["patient"], AMBIGUOUS_PATIENT_PATTERN):
        if "patient" not in roles and match_header(roles["file"], pattern):
            assign("patient", partial(match_header, pattern=pattern))
            roles.setdefault("patient", roles["file"])  # its ids also identify the patients
        assign("patient", partial(match_header, pattern=pattern))
    unassigned = [name for name in sheet.columns if name not in (*reserved, *roles.values())]
    date_columns = _find_date_columns(sheet, unassigned, roles.get("patient", ""))
    if "date" in roles:
        date_columns = list(filter(None, [roles.pop("date")]))
    reserved.update(date_columns)
    assign("time", partial(_has_times_of_day, sheet))
    assign("visit", lambda column: _has_timepoints(sheet, column, has_dates=bool(date_columns)))
    pattern = "time|phase" if date_columns else "time|phase|wave|occasion|(day|week|month)s?"
    assign("visit", lambda column: match_header(column, pattern) and _has_labels(sheet, column))
    assign("scale", partial(_has_scale_names, sheet))

    schema = TableSchema(sheet, {role: column for role, column in roles.items() if column})
    schema.files = _label_file_columns(schema, file_columns, date_columns, is_study=is_study)
    labels = set(schema.files.values()) - {""}
    schema.dates = {column: find_visit_label(column, labels) for column in date_columns}
    if labels:  # a further date, such as that of a surgery, is no visit's
        dates = {column: label for column, label in schema.dates.items() if label}
        schema.dates = dates or dict.fromkeys(date_columns[:1], "")
    elif date_columns:
        candidates = date_columns if is_study else date_columns[:1]  # only a study uses it
        schema.dates = {_select_column(sheet, "date", candidates): ""}
    return schema


def is_file_header(column: str) -> bool:
    """Accept `file`, `audio path` and `file_3months`; reject `recording quality`."""
    words = set(tokenize_name(re.sub(r"\(\.?\w{3,4}\)", "", column)))  # as in `file (.wav)`
    if match_header(column, r"(recording|audio) (time|day|month|year|session|visit)( \d+)?"):
        return False
    qualifiers = words - _FILE_WORDS - _NAME_WORDS - set(TIMEPOINT_WORDS)
    return bool(words & _FILE_WORDS) and all(
        re.fullmatch(f"{TASK_PATTERN}|{_TIME_PATTERN}", word) for word in qualifiers
    )


def _select_column(sheet: Sheet, role: str, columns: Sequence[str]) -> str:
    """Prefer the role's own word to a synonym, and that to a name, which may not be unique."""
    ranks = {
        column: (
            bool(_NAME_WORDS & {*tokenize_name(column)}),
            not match_header(column, role + ID_SUFFIX),
        )
        for column in columns
    }
    best, *tied = (column for column in columns if ranks[column] == min(ranks.values()))
    for column in tied:
        pairs = {(normalise(row.cells[best]), normalise(row.cells[column])) for row in sheet.rows}
        if role in ("age", "sex", "date"):
            is_equivalent = all(first == second for first, second in pairs)
        else:  # labels are equivalent if they partition the rows identically
            is_equivalent = len(pairs) == len(dict(pairs)) == len({second for _, second in pairs})
        if not is_equivalent:
            raise _make_ambiguity_error(sheet, role, best, column)
    return best


def _make_ambiguity_error(sheet: Sheet, role: str, first: str, second: str) -> VoiceqaError:
    return VoiceqaError(
        f"in {sheet.title}, both '{first}' and '{second}' could be the {role} column; "
        f"select one, as in --column '{role}={first}'"
    )


def _find_study_file_columns(sheet: Sheet, directory: RecordingDirectory) -> list[str]:
    """Return the columns with a file header or with audio files, or else the likeliest ids."""

    def is_audio_file(cell: str) -> bool:
        return has_audio_suffix(cell) and directory.has_recording(cell)

    columns = [
        column
        for column in sheet.columns
        if is_file_header(column) or _is_majority(sheet.get_cells(column), is_audio_file)
    ]
    return columns or _match_file_columns(sheet, directory.index)


def _match_file_columns(sheet: Sheet, recording_index: RecordingIndex) -> list[str]:
    """Return the column whose cells name the most recordings, or those for visits or tasks."""
    matches = {
        column: [frozenset(recording_index.find_entries(cell)) for cell in sheet.get_cells(column)]
        for column in sheet.columns
    }
    counts = {column: len(set(filter(None, matches[column]))) for column in matches}
    named = [
        column
        for column in matches
        if counts[column]
        if _FILE_WORDS & {*tokenize_name(column)}
        or parse_header(column).visit == normalise_header(column)
        or _is_majority(sheet.get_cells(column), has_audio_suffix)
    ]
    entry_sets = [set().union(*matches[column]) for column in named]
    if len(named) > 1 and sum(map(len, entry_sets)) == len(set().union(*entry_sets)):
        return named
    candidates = [column for column in matches if counts[column] > max(counts.values()) / 2]
    preferred = [column for column in candidates if match_header(column, ROLE_PATTERNS["file"])]
    # A site or a group may name the directory of several patients.
    preferred = preferred or [
        name
        for name in candidates
        if not match_header(name, f"{GROUP_PATTERN}|{ROLE_PATTERNS['site']}")
    ]
    best, *others = sorted(preferred or candidates, key=lambda name: -counts[name]) or [""]
    for column in others:
        if counts[column] == counts[best] and matches[column] != matches[best]:
            raise _make_ambiguity_error(sheet, "file", best, column)
    return [best] if best else []


def _label_file_columns(
    schema: TableSchema, columns: list[str], date_columns: list[str], *, is_study: bool
) -> dict[str, str]:
    """Return each file column's visit, such as `pre`, or "" if all are one visit's tasks."""
    qualifiers: dict[str, str] = {}
    for column in columns:
        words = normalise_header(column).split()
        qualifier = " ".join(
            word for word in words if word not in {*_FILE_WORDS, *_NAME_WORDS, "id"}
        )
        if qualifiers.setdefault(qualifier, column) != column:  # such as `folder` and `file`
            pair = sorted((qualifiers[qualifier], column), key=lambda name: "folder" in name)
            raise _make_ambiguity_error(schema.sheet, "file", *pair)
    labels = {
        column: " ".join(re.sub(rf"\b{TASK_PATTERN}\b( \d+$)?", "", qualifier).split())
        for qualifier, column in qualifiers.items()
    }
    # `file1` and `file2` are two visits if each has its own date, or in a corpus its own ratings.
    others = [name for name in schema.unused_columns if name not in columns]
    used_labels = {
        find_visit_label(name, qualifiers)
        for name in others
        if not is_study or name in date_columns
    }
    has_own_columns = len(columns) > 1 and used_labels >= qualifiers.keys() and "" not in qualifiers
    if len(set(labels.values())) > 1 and all(
        label and not label.isdigit() for label in labels.values()
    ):
        return labels
    if has_own_columns:
        return {column: qualifier for qualifier, column in qualifiers.items()}
    are_numbered = all(label.isdigit() for label in labels.values() if label)
    if len(set(labels.values())) < 2 or (
        are_numbered and ("visit" in schema.roles or date_columns)
    ):
        return dict.fromkeys(columns, "")
    raise VoiceqaError(
        f"in {schema.sheet.title}, it is unclear whether {', '.join(columns)} hold one visit or "
        "several; name each column's visit, as in file_pre and file_week6, or list one visit's "
        "files in one column, separated by ;. To use only one column, add --column file=NAME"
    )


def _find_date_columns(sheet: Sheet, columns: list[str], patient_column: str) -> list[str]:
    """Return the likeliest columns of visits' dates, by their values and their headers."""
    ranks = {}
    for column in columns:
        cells = sheet.get_cells(column)
        is_named = match_header(column, _DATE_PATTERN)
        has_dates = _is_majority(cells, _resembles_date)
        is_visit_date = match_header(column, _VISIT_DATE_PATTERN) and (is_named or has_dates)
        is_other_date = match_header(column, _OTHER_DATE_PATTERN)
        if (is_other_date and not find_timepoints(column)) or not (is_named or has_dates):
            continue
        patients = sheet.get_cells(patient_column) if patient_column else cells
        is_constant = len(set(zip(patients, cells, strict=True))) == len(set(patients))
        # Unreadable dates must cause an error later, unless the column holds something else.
        has_years = not any(cells) or _is_majority(cells, re.compile(r"\d\d").search)
        if is_visit_date and (has_dates or has_years):
            ranks[column] = 0
        elif has_years and any(cells) and not (is_constant and len(set(patients)) < len(patients)):
            ranks[column] = 0 if find_timepoints(column) else 1
    return [column for column in ranks if ranks[column] == min(ranks.values())]


def _resembles_date(cell: str) -> bool:
    """Accept `3 mars 2025` too. A serial number is a date only under a header that says so."""
    if re.fullmatch(r"20\d\d[01]\d[0-3]\d|\d\d?\D{3,18}(19|20)\d\d", cell):
        return True
    return is_date(cell) and parse_number(cell) is None


def _is_majority(cells: Sequence[str], is_match: Callable[[str], object]) -> bool:
    values = {cell for cell in cells if not is_missing_value(cell)}
    return sum(1 for value in values if is_match(value)) > len(values) / 2


def _has_times_of_day(sheet: Sheet, column: str) -> bool:
    is_duration = match_header(column, r"(.+ )?(duration|length|\w*dauer|mpt|mm ss)( .+)?")
    return not is_duration and _is_majority(sheet.get_cells(column), parse_time_of_day)


def _has_timepoints(sheet: Sheet, column: str, *, has_dates: bool) -> bool:
    """Return whether a column holds labels such as `pre` and `post`, whatever its header."""
    cells = set(sheet.get_cells(column))
    is_complete = all(cell and len(cell.split()) < 5 for cell in cells) and len(cells) > has_dates
    has_file_word = bool(_FILE_WORDS & {*tokenize_name(column)})
    timepoint_count = sum(1 for cell in cells if find_timepoints(cell))
    is_mixed = timepoint_count > 1 and len(cells) < 8  # as in pre, post, 3 months and 6 months
    return is_complete and not has_file_word and (timepoint_count == len(cells) or is_mixed)


def _has_labels(sheet: Sheet, column: str) -> bool:
    """Reject a duration in seconds, and a part of a date."""
    has_decimals = any(re.fullmatch(r"\d+[.,]\d\d+", cell) for cell in sheet.get_cells(column))
    return not (has_decimals or (column in ("day", "month") and "year" in sheet.columns))


def _has_scale_names(sheet: Sheet, column: str) -> bool:
    """Return whether each cell names its row's scale, as in a long-format table."""
    cells = [normalise(cell) for cell in sheet.get_cells(column)]
    values = {cell for cell in cells if not is_missing_value(cell)}
    if not values or any(parse_number(value) is not None for value in values):
        return False
    headers = [parse_header(value) for value in values]
    quality_count = sum(1 for header in headers if header.quality and not header.unparsed_words)
    if match_header(column, _SCALE_PATTERN):
        # A column `quality` may instead hold values such as `good` and `poor`.
        return quality_count > 0 or not match_header(column, "quality")
    if set("grb") <= values or values == set("rbh"):
        return True
    # Findings such as `rough` and `breathy` are classes, unless each recording has a row for each.
    row_counts = Counter(cells).values()
    is_balanced = max(row_counts) - min(row_counts) <= max(row_counts) / 10
    return is_balanced and quality_count == len(values) > 2
