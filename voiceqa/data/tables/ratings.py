"""Parse a cell of ratings: a number, a word, a class, or a notation such as G2R1B2A0S1."""

import re
from collections.abc import Sequence
from dataclasses import replace

from voiceqa.config.corpus import CellsConfig, RatingTableConfig, ScaleConfig
from voiceqa.config.loading import format_suggestion
from voiceqa.data.scales import LETTERS
from voiceqa.data.spreadsheets import Row, is_missing_value
from voiceqa.errors import VoiceqaError
from voiceqa.text import normalise

_RATING_PATTERN = r"\d(?:[.,]5)?"
_SEPARATOR_PATTERN = r"[\s,;/_-]*"


def split_by_scale(
    table: RatingTableConfig, row: Row, column: str, cells_config: CellsConfig
) -> dict[str, str]:
    """Return a cell's text by scale. The key "" stands for a scale that is not used."""
    cell = row.cells[column]
    if cells_config.notation and not is_missing_value(cell):
        ratings = parse_rating_notation(cell, cells_config.notation)
        if ratings is None:
            raise VoiceqaError(_format_notation_error(row, column, cells_config.notation))
        return {LETTERS[letter]: rating for letter, rating in ratings.items()}
    if cells_config.scale or cells_config.notation or not cell:
        return {cells_config.scale or "": cell}
    # In long format, the row's scale column names the scale.
    label = normalise(row.cells[table.columns.scale or ""])
    if label not in table.scale_names:
        suggestion = format_suggestion(label, list(table.scale_names))
        raise VoiceqaError(f"{row.place}: there is no scale {suggestion}")
    return {table.scale_names[label] or "": cell}


def parse_rating(text: str, scale: ScaleConfig, row: Row, column: str) -> float | None:
    """Return a rating, a class index, or None if it is missing. Errors name `row` and `column`."""
    if not scale.classes:
        text = strip_rating_suffix(text)
        if normalise(text) in scale.words:
            return scale.words[normalise(text)]
        return replace(row, cells={column: text}).rating(column, *scale.limits)
    class_names = [normalise(name) for name in scale.classes]
    if normalise(text) in class_names:
        return class_names.index(normalise(text))
    if is_missing_value(text):
        return None
    raise VoiceqaError(f"{row.place}: {column} has no class {format_suggestion(text, class_names)}")


def strip_rating_suffix(cell: str) -> str:
    """Remove a percent sign, or the CAPE-V form's C (consistent) or I (intermittent)."""
    return re.sub(r"(?i)^(\d+([.,]\d+)?)[ ,/(]*[ci%]\)?$", r"\1", cell)


def parse_rating_notation(cell: str, notation: str) -> dict[str, str] | None:
    """Split `G2 R1 B2 A0 S1` or `21201` by lowercase letter. None if it isn't in `notation`."""
    text = normalise(cell)
    letters = notation.lower()
    if re.fullmatch(rf"([{letters}][\s:=]*{_RATING_PATTERN}{_SEPARATOR_PATTERN})+", text):
        pairs = re.findall(rf"([a-z])[\s:=]*({_RATING_PATTERN})", text)
        ratings = dict(pairs)
        return ratings if len(ratings) == len(pairs) else None  # a letter is repeated
    if text.isdigit():
        digits = list(text.zfill(len(letters)))  # spreadsheets turn 00100 into 100
    elif re.fullmatch(rf"(\d(\.5)?{_SEPARATOR_PATTERN})+", text):
        digits = re.findall(r"\d(?:\.5)?", text)
    else:
        return None
    return dict(zip(letters, digits, strict=True)) if len(digits) == len(letters) else None


def find_truncated_notations(rows: Sequence[Row], column: str, notation: str | None) -> list[str]:
    """Return an error for each short number among cells such as G2R1B2A0S1: 2 is not 00002."""
    if not notation or not any(re.match(r"(?i)[a-z]\W*\d", row.cells[column]) for row in rows):
        return []
    return [
        _format_notation_error(row, column, notation)
        for row in rows
        if row.cells[column].isdigit() and len(row.cells[column]) < len(notation)
    ]


def _format_notation_error(row: Row, column: str, notation: str) -> str:
    example = "".join(f"{letter}1" for letter in notation)
    return f"{row.place}: {column} is '{row.cells[column]}', and not in the format {example}"
