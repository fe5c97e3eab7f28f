"""Find the header in a table's cells, and parse the rows below it."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from voiceqa.data.grids import count_columns, read_grids
from voiceqa.data.workbooks import Grid
from voiceqa.errors import VoiceqaError, raise_problems
from voiceqa.text import normalise

_MISSING_VALUES = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}


@dataclass(frozen=True)
class Row:
    """A data row of a table, with its location for error messages."""

    path: Path
    number: int  # 1-based, as a spreadsheet displays it
    cells: dict[str, str]  # by `normalise`d column name
    sheet: str = ""
    section: str = ""  # the heading above it, in a table that has rows such as `Control group`

    @property
    def place(self) -> str:
        """The row's location, such as `ratings.xlsx, sheet GRBAS, row 3`."""
        sheet = f"sheet {self.sheet}, " if self.sheet else ""
        return f"{self.path}, {sheet}row {self.number}"

    def rating(self, column: str, low: float, high: float) -> float | None:
        """Return the number in `column`, or None if the value is missing.

        Raises:
            VoiceqaError: If the cell is not a number in [low, high].
        """
        if is_missing_value(cell := self.cells[column]):
            return None
        value = parse_number(cell.removesuffix("%"))
        if value is None or not low <= value <= high:
            raise VoiceqaError(
                f"{self.place}: {column} is '{cell}', not a number from {low:g} to {high:g}"
            )
        return value


def is_missing_value(cell: str) -> bool:
    """Return whether a cell is empty or holds a missing-value marker such as `NA`."""
    return normalise(cell) in _MISSING_VALUES


def is_error_value(cell: str) -> bool:
    """Return whether a cell holds a spreadsheet's error, such as `#REF!` or `#NAME?`."""
    return bool(re.fullmatch(r"#([^\W\d_]+(/0)?[!?]|N/A)", cell))


def parse_number(cell: str) -> float | None:
    """Parse a finite number with a decimal point or comma. Return None for any other text."""
    text = normalise(cell).replace(",", ".").replace("\N{MINUS SIGN}", "-")
    is_number = re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", text)
    return float(text) if is_number and math.isfinite(float(text)) else None


def read_rows(
    path: Path,
    columns: Sequence[str],
    sheet: str | None = None,
    header_rows: int = 1,
    encoding: str | None = None,
) -> list[Row]:
    """Read the non-empty rows below the first header that contains all of `columns`.

    Args:
        path: A delimited text file or a workbook.
        columns: The required column names, in the form that `normalise` returns.
        sheet: The sheet of a workbook to read. By default, the visible ones are searched.
        header_rows: The number of rows that the header spans.
        encoding: That of a text file. By default, it is detected.

    Raises:
        VoiceqaError: If the file is unreadable or has no such header.
    """
    fewest_missing = list(columns)
    for sheet_name, grid in read_grids(path, encoding, [sheet] if sheet else ()):
        for start in range(len(grid)):
            header = merge_header_rows(grid[start : start + header_rows])
            missing = [column for column in columns if column not in header]
            if not missing:
                return parse_data_rows(path, sheet_name, grid, range(start, start + header_rows))
            fewest_missing = min(fewest_missing, missing, key=len)
    location = f"{path}, sheet {sheet}," if sheet else path
    raise VoiceqaError(f"{location} has no header row with the columns {', '.join(fewest_missing)}")


def merge_header_rows(lines: Grid) -> list[str]:
    """Join each column's header cells, from the top down, into one normalised name.

    A cell also spans the empty cells to its right, where the names below them are ambiguous:
    `Rater 1` above `G, R` and `Rater 2` above `G, R` give `rater 1 g`, `rater 1 r`, and so on.
    """
    column_count = count_columns(lines)
    names = [""] * column_count
    for line in reversed(lines):
        cells = [normalise(cell) for cell in line] + [""] * (column_count - len(line))
        lower_names = names.copy()
        name_counts = Counter(names)
        spanning_cell = ""
        for index, (cell, lower_name) in enumerate(zip(cells, lower_names, strict=True)):
            spanning_cell = cell or spanning_cell
            is_ambiguous = lower_name and name_counts[lower_name] > 1
            prefix = spanning_cell if is_ambiguous else cell
            if prefix != lower_name:
                names[index] = f"{prefix} {lower_name}".strip()
    return names


def parse_data_rows(path: Path, sheet: str, grid: Grid, header_lines: range) -> list[Row]:
    """Convert the lines below `header_lines` to rows, skipping blanks and repeated headers."""
    header = merge_header_rows(grid[header_lines.start : header_lines.stop])
    duplicates = sorted(name for name, count in Counter(header).items() if name and count > 1)
    if duplicates:
        raise VoiceqaError(f"{path} has more than one column named {', '.join(duplicates)}")
    rows = []
    errors = []
    for row_number, line in enumerate(grid[header_lines.stop :], header_lines.stop + 1):
        cells = [" ".join(cell.split()) for cell in line]
        if any(cells[len(header) :]):
            errors.append(f"row {row_number} has more cells than the header; quote a decimal comma")
        is_header = all(normalise(cell) == name for cell, name in zip(cells, header, strict=False))
        if any(cells) and not is_header:
            cells += [""] * (len(header) - len(cells))
            rows.append(Row(path, row_number, dict(zip(header, cells, strict=False)), sheet))
    raise_problems(f"{path} can't be read as a table", errors)
    return rows
