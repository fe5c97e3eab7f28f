"""Infer the rating columns of one sheet, with their scales, raters and visits."""

from collections import defaultdict
from dataclasses import replace

from voiceqa.config.corpus import CellsConfig, ScaleConfig
from voiceqa.data.scales import GRBAS, LETTERS
from voiceqa.data.spreadsheets import is_error_value
from voiceqa.data.tables.column_roles import AVERAGE_PATTERN, MEASUREMENT_PATTERN, match_header
from voiceqa.data.tables.dates import is_date
from voiceqa.data.tables.headers import ParsedHeader, find_visit_label, parse_header
from voiceqa.data.tables.ratings import parse_rating_notation
from voiceqa.data.tables.scale_inference import (
    detect_notation,
    has_classes,
    has_numeric_cells,
    has_rating_values,
    map_severity_words,
    parse_numeric_cells,
    round_scale_maximum,
)
from voiceqa.data.tables.scale_naming import HeadersByText, infer_scale_names
from voiceqa.data.tables.schema import SchemaOverrides, TableSchema
from voiceqa.data.tables.sheets import Sheet
from voiceqa.errors import VoiceqaError
from voiceqa.text import normalise

_NON_RATING_PATTERN = (
    "(.+ )?(id|no|nr|number|code|row|index|order|date|year|comments?|notes?|remarks?|task|take"
    "|duration|備考|番号)|(.+ )?age( .+)?|unnamed \\d+|"
    "|patient|subject|speaker|visit|session|phase|time|trial|site|room|mic|microphone|device"
)
# Under these headers, continuous values are ratings too, as from a visual analogue scale.
_RATING_PATTERN = (
    "(.+ )?(scores?|ratings?|vas|mos|value|scale|[grbas]|hoarse|effort|(hyper|hypo)?nasal(ity)?"
    "|intelligibility|naturalness|acceptability|creak(y|iness)?|harsh(ness)?|wetness)( .+)?"
)
_AVERAGES = AVERAGE_PATTERN.split("|")


def add_rating_columns(
    schema: TableSchema, overrides: SchemaOverrides, *, as_classes: bool = False
) -> None:
    """Add to `schema` the columns of numeric ratings, or with `as_classes` the categorical ones.

    Raises:
        VoiceqaError: If the sheet is ambiguous. The message names the option that resolves it.
    """
    target_columns = {*overrides.scales, *overrides.classes}
    visit_labels = set(schema.files.values()) - {""}
    visits = {
        column: find_visit_label(column, visit_labels)
        for column in schema.unused_columns
        if column in target_columns
        or _is_rating_column(schema.sheet, column, as_classes=as_classes)
    }
    # Beside `file_pre` and `file_post`, a rating needs a visit, as `G_pre` has.
    headers = {
        column: _parse_visit_header(column, visit)
        for column, visit in visits.items()
        if visit or not visit_labels
    }
    schema.statistic_columns = [
        column
        for column, header in headers.items()
        if header.statistic and column not in target_columns
        if any(_is_statistic_of(header, other) for other in headers.values())
    ]
    for column in schema.statistic_columns:
        del headers[column]
    if "scale" in schema.roles:
        _add_long_format_ratings(schema, headers, overrides)
    else:
        _add_wide_format_ratings(schema, headers, overrides)


def _is_rating_column(sheet: Sheet, column: str, *, as_classes: bool) -> bool:
    header = parse_header(column)
    cells = sheet.get_cells(column)
    if match_header(column, _NON_RATING_PATTERN):
        return False
    if as_classes:
        return has_classes(cells) and not any(map(is_date, cells))
    if map_severity_words(cells) or detect_notation(cells, header.family):
        return True
    if not header.range and match_header(column, MEASUREMENT_PATTERN):
        return False
    is_voice_quality = header.quality not in ("", "pitch", "loudness")
    is_labelled = header.range or header.family or header.rater or header.statistic
    if is_voice_quality or is_labelled or match_header(column, _RATING_PATTERN):
        return has_numeric_cells(cells) or any(map(is_error_value, cells))
    return has_rating_values(cells)


def _parse_visit_header(column: str, visit: str) -> ParsedHeader:
    """Parse a header whose `visit` label, if any, is known from its file column."""
    header = parse_header(column)
    if not visit:
        return header
    padded_words = f" {' '.join(header.unparsed_words)} "
    remaining_words = tuple(padded_words.replace(f" {visit} ", " ", 1).split())
    # Beside `file t2`, the 2 of `G t2` is the visit's number, and was misparsed as a trial.
    if visit.split()[-1] == header.trial and remaining_words == header.unparsed_words:
        header = replace(header, trial="")
    return replace(header, visit=visit, unparsed_words=remaining_words)


def _is_statistic_of(header: ParsedHeader, other: ParsedHeader) -> bool:
    """Return whether `header` aggregates `other`. An average of no other column is a rating."""
    is_unqualified = not (header.quality or header.unparsed_words)  # such as a bare `Mean`
    has_same_words = set(header.unparsed_words) <= set(other.unparsed_words)
    is_same_scale = header.quality == other.quality and has_same_words
    is_spread_of_average = other.statistic in _AVERAGES and header.statistic not in _AVERAGES
    return (is_same_scale or is_unqualified) and (not other.statistic or is_spread_of_average)


def _add_wide_format_ratings(
    schema: TableSchema, headers: HeadersByText, overrides: SchemaOverrides
) -> None:
    """Fill `schema` for a sheet in which a column holds one scale, or one notation."""
    sheet = schema.sheet
    cells = {column: sheet.get_cells(column) for column in headers}
    notations = {
        column: notation
        for column, header in headers.items()
        if not (overrides.scales.get(column) or column in overrides.classes or header.quality)
        if (notation := detect_notation(cells[column], header.family))
    }
    scale_headers = {column: headers[column] for column in headers if column not in notations}
    scales = _infer_column_scales(sheet, scale_headers, overrides)
    has_numeric_column = any(map(has_numeric_cells, cells.values()))
    for column, header in headers.items():
        if notation := notations.get(column):
            if overrides.has_explicit_targets and column not in overrides.scales:
                continue
            rater = header.rater_label if len(notations) > 1 else header.rater
            schema.cells[column] = CellsConfig(
                notation=notation, rater=rater, trial=header.trial, visit=header.visit
            )
            for cell in cells[column]:
                for letter, rating in (parse_rating_notation(cell, notation) or {}).items():
                    schema.values_by_scale[LETTERS[letter]].append(rating)
            continue
        scale, header = scales[column]
        # Beside numeric ratings, a column of words is no target by default, unless it is GRBAS.
        is_default = scale in GRBAS or has_numeric_cells(cells[column]) or not has_numeric_column
        if _is_target(column, scale, overrides, is_default=is_default):
            _add_scale(schema, column, scale, header, cells[column], overrides)
            schema.cells[column] = CellsConfig(
                scale=scale, rater=header.rater, trial=header.trial, visit=header.visit
            )


def _infer_column_scales(
    sheet: Sheet, headers: HeadersByText, overrides: SchemaOverrides
) -> dict[str, tuple[str, ParsedHeader]]:
    """Return the scale and the resolved header of each column that holds a single scale."""
    for column, header in headers.items():
        is_bare_family = not (header.quality or header.unparsed_words)
        if header.family in ("grbas", "rbh") and is_bare_family and not overrides.scales:
            raise VoiceqaError(
                f"in {sheet.title}, '{column}' holds no complete {header.family.upper()} ratings; "
                f"if it is one number, such as their sum, give its range: --scale '{column}=0:15'"
            )
    title = parse_header(sheet.name or sheet.path.stem)
    if overrides.raters_of:
        common_scale: ParsedHeader | None = parse_header(overrides.raters_of)
    else:
        common_scale = _find_title_scale(title, headers, is_sheet_name=bool(sheet.name))
    if common_scale:  # the headers name the raters
        headers = {
            column: replace(
                common_scale, rater=header.rater_label, trial=header.trial, visit=header.visit
            )
            for column, header in headers.items()
        }
    cells = {column: sheet.get_cells(column) for column in headers}
    return infer_scale_names(headers, cells, title.family)


def _find_title_scale(
    title: ParsedHeader, headers: HeadersByText, *, is_sheet_name: bool
) -> ParsedHeader | None:
    """Return the scale in the sheet's name, unless the column headers name scales."""
    if any(
        header.quality or {"g", "h"} & set(header.unparsed_words) for header in headers.values()
    ):
        return None
    quality = title.quality
    word = " ".join(title.unparsed_words)
    if not quality and not title.rater and word in set("grbas") and is_sheet_name:  # not r.csv
        quality = LETTERS[word]
    return ParsedHeader(quality, title.family, range=title.range) if quality else None


def _add_long_format_ratings(
    schema: TableSchema, headers: HeadersByText, overrides: SchemaOverrides
) -> None:
    """Fill `schema` for a sheet in which a row holds one scale, and a column one rater or trial."""
    sheet = schema.sheet
    value_columns = _select_value_columns(sheet, headers, overrides)
    cells_by_label: dict[str, list[str]] = defaultdict(list)
    for row in sheet.rows:
        if label := normalise(row.cells[schema.roles["scale"]]):
            cells_by_label[label] += [row.cells[column] for column in value_columns]
    # A `--scale` that selects a value column does not restrict the scales.
    scale_overrides = {
        name: limits for name, limits in overrides.scales.items() if name not in value_columns
    }
    overrides = replace(overrides, scales=scale_overrides)
    label_headers = {label: parse_header(label) for label in cells_by_label}
    scales = infer_scale_names(label_headers, cells_by_label, parse_header(sheet.name).family)
    for label, (scale, header) in scales.items():
        cells = cells_by_label[label]
        if _is_target(label, scale, overrides, is_default=any(cells)):
            _add_scale(schema, label, scale, header, cells, overrides)
            schema.scale_names[label] = scale
        else:
            schema.scale_names[label] = None
    if not schema.values_by_scale:
        return
    for column in value_columns:
        header = headers[column]
        rater = header.rater_label if len(value_columns) > 1 else header.rater
        schema.cells[column] = CellsConfig(rater=rater, trial=header.trial, visit=header.visit)


def _select_value_columns(
    sheet: Sheet, headers: HeadersByText, overrides: SchemaOverrides
) -> list[str]:
    """Return the columns of a long-format sheet that hold the ratings."""
    user_columns = [column for column in headers if column in overrides.scales]
    labelled_columns = [
        column for column, header in headers.items() if header.rater or header.trial or header.visit
    ]
    # Such as `value` and `score`.
    generic_columns = [column for column, header in headers.items() if not header.unparsed_words]
    columns = user_columns or labelled_columns or generic_columns or list(headers)
    maxima = [
        round_scale_maximum(max(parse_numeric_cells(sheet.get_cells(column)), default=3))
        for column in columns
    ]
    has_mixed_ranges = bool(maxima) and min(maxima) <= 10 < max(maxima)
    are_raters = all(headers[column].rater for column in columns)
    if has_mixed_ranges and not (overrides.scales or are_raters):
        raise VoiceqaError(
            f"in {sheet.title}, any of {', '.join(columns)} could hold the ratings; select each "
            "rating column with --scale COLUMN"
        )
    return columns


def _is_target(label: str, scale: str, overrides: SchemaOverrides, *, is_default: bool) -> bool:
    """Return whether to predict a scale, which the user may select by its label or its name."""
    if overrides.has_explicit_targets:
        return not {label, scale}.isdisjoint([*overrides.scales, *overrides.classes])
    return is_default


def _add_scale(
    schema: TableSchema,
    label: str,
    scale: str,
    header: ParsedHeader,
    cells: list[str],
    overrides: SchemaOverrides,
) -> None:
    """Add `cells` to a scale of `schema`, with any classes or range that are specified for it."""
    schema.values_by_scale[scale] += cells
    key = label if label in overrides.scales or label in overrides.classes else scale
    if overrides.classes.get(key):
        schema.specified_scales[scale] = ScaleConfig(classes=overrides.classes[key])
    elif key not in overrides.classes and (limits := overrides.scales.get(key) or header.range):
        schema.specified_scales[scale] = ScaleConfig(range=limits)
    elif key in overrides.classes:
        schema.class_scales.add(scale)
