"""Find the sheets of a table that list recordings or patients, and the header rows of each."""

import logging
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

from voiceqa.data.spreadsheets import Row, merge_header_rows, parse_data_rows, parse_number
from voiceqa.data.tables.column_roles import (
    AVERAGE_PATTERN,
    PATIENT_PATTERN,
    ROLE_PATTERNS,
    match_header,
)
from voiceqa.data.workbooks import Grid
from voiceqa.errors import VoiceqaError
from voiceqa.text import normalise, replace_control_characters

log = logging.getLogger(__name__)

MAX_HEADER_ROWS = 4
_SUMMARY_PATTERN = (
    f"((grand|sub|group) ?)?({AVERAGE_PATTERN}|all|overall|totals?|sum|count|sd|summe|gesamt"
    r"|合計|итого)( (n|sd|\d+|patients|visits|files|recordings|all))*"
)
_ID_HEADER_PATTERN = f"{ROLE_PATTERNS['file']}|{PATIENT_PATTERN}"


@dataclass(frozen=True)
class Sheet:
    path: Path
    name: str  # empty for a text file
    header_rows: int
    titles: dict[str, str]  # the header's own spelling, by normalised column name
    rows: list[Row]

    @property
    def columns(self) -> list[str]:
        return list(self.titles)

    @property
    def title(self) -> str:
        return f"{self.path}, sheet {self.name}" if self.name else str(self.path)

    def get_cells(self, column: str) -> list[str]:
        """List a column's cells."""
        return [row.cells[column] for row in self.rows]


def find_sheets(
    path: Path, grids: Iterable[tuple[str, Grid]], is_valid_id: Callable[[str], object]
) -> list[Sheet]:
    """Return the sheets that have a header above a column of ids, by decreasing number of ids.

    `is_valid_id` tells whether a cell identifies a recording or a patient of the corpus.
    """
    id_columns = []
    for name, grid in grids:
        columns = [[cell.strip() for cell in cells] for cells in zip_longest(*grid, fillvalue="")]
        counts = [sum(1 for cell in set(cells) if cell and is_valid_id(cell)) for cells in columns]
        if len(counts) > 1 and max(counts):
            index = counts.index(max(counts))
            id_columns.append((max(counts), name, grid, index, columns[index]))
    id_columns.sort(key=lambda id_column: -id_column[0])
    sheets: dict[str, Sheet] = {}
    errors: dict[str, VoiceqaError] = {}
    for id_count, name, grid, index, ids in id_columns:
        first_id = next(line for line, cell in enumerate(ids) if cell and is_valid_id(cell))
        try:
            if name not in sheets:  # a text file has a grid for each delimiter
                line = _find_header_line(path, grid, ids[:first_id])
                sheets[name] = parse_sheet(path, name, grid, line, index, is_valid_id)
        except VoiceqaError as error:
            # Ignore a sheet that only mentions a few ids, such as one of notes.
            if id_count > id_columns[0][0] / 2:
                errors.setdefault(name, error)
    if failed_names := sorted(errors.keys() - sheets.keys()):
        raise errors[failed_names[0]]
    return list(sheets.values())


def parse_sheet(
    path: Path,
    name: str,
    grid: Grid,
    header_line: int,
    id_index: int,
    is_valid_id: Callable[[str], object],
) -> Sheet:
    """Parse the rows below the header that includes `header_line` and names column `id_index`."""
    last = header_line
    while last - header_line < MAX_HEADER_ROWS - 1 and _is_subheader(grid, last + 1, id_index):
        last += 1
    columns = zip_longest(*grid[last + 1 :], fillvalue="")
    filled_indices = [index for index, cells in enumerate(columns) if any(cells)]
    # Extend the header upwards, as little as gives the most distinct column names.
    name_counts = {}
    for first in range(header_line, max(-1, last - MAX_HEADER_ROWS), -1):
        header = dict(enumerate(merge_header_rows(grid[first : last + 1])))
        if first == header_line or _count_filled(grid[first]) > 1:  # a title has one cell
            names = {header.get(index) for index in (*filled_indices, id_index)}
            name_counts[first] = len(names - {"", None})
    lines = range(max(name_counts, key=name_counts.__getitem__), last + 1)
    spellings = {normalise(cell): cell.strip() for cell in grid[last]}
    column_names = merge_header_rows(grid[lines.start : lines.stop])
    titles = {column: spellings.get(column, column) for column in column_names if column}
    if len(titles) < 2 or not any(column_names[id_index : id_index + 1]):
        raise VoiceqaError(f"{path} needs a name for each column in row {header_line + 1}")
    rows = drop_footer_rows(
        parse_data_rows(path, name, grid, lines), column_names[id_index], is_valid_id
    )
    return Sheet(path, name, len(lines), titles, rows)


def drop_footer_rows(
    rows: list[Row], id_column: str, is_valid_id: Callable[[str], object]
) -> list[Row]:
    """Remove the rows of totals, and those of a single cell, such as a footnote.

    If the first row is a single cell, all such rows are headings, which set `section`.
    """
    retained: list[Row] = []
    section = ""
    for row in rows:
        id_cell = row.cells[id_column]
        first_cell, *other_cells = [cell for cell in row.cells.values() if cell] or [""]
        is_total = any(match_header(cell, _SUMMARY_PATTERN) for cell in (first_cell, id_cell))
        is_total |= normalise(id_cell) == "n"
        is_count = is_total and id_cell.isdigit() and not all(row.cells.values())
        # A patient with the initials SD has a recording.
        if (is_total or not other_cells) and (is_count or not (id_cell and is_valid_id(id_cell))):
            text = replace_control_characters(first_cell)
            log.info("Skipped %s, which is no visit: %s", row.place, text)
            if not is_total and (section or not retained):
                section = first_cell
        else:
            retained.append(replace(row, section=section))
    return retained


def _find_header_line(path: Path, grid: Grid, ids: list[str]) -> int:
    """Return the likeliest line of the header, among the lines of `ids`, which precede the data."""
    ranks = {}
    data_width = _count_filled(grid[len(ids)])
    for line, id_cell in enumerate(ids):
        # An id has a digit, and its header has none.
        is_named = match_header(id_cell, _ID_HEADER_PATTERN) and not re.search(r"\d", id_cell)
        if id_cell and (is_named or _differs_from_data(grid, line)):
            ranks[line] = (min(_count_filled(grid[line]), data_width), is_named, line)
    if not ranks:
        raise VoiceqaError(
            f"{path} needs a header above row {len(ids) + 1}, with a name for each column"
        )
    return max(ranks, key=ranks.__getitem__)


def _is_subheader(grid: Grid, line: int, id_index: int) -> bool:
    """Return whether `line` continues the header above it, and is no data row without an id."""
    if line >= len(grid) or not _count_filled(grid[line]):
        return False
    pairs = list(zip_longest(map(normalise, grid[line - 1]), map(normalise, grid[line])))
    upper_id, lower_id = pairs[id_index] if id_index < len(pairs) else ("", "")
    if lower_id and lower_id != upper_id:
        return False
    names = [lower for _, lower in pairs if lower and lower != upper_id]
    if any(lower and not upper for upper, lower in pairs):  # it names a further column
        return all(name in ("1", "2", "3") for name in names) or _differs_from_data(grid, line)
    return (bool(lower_id) or len(set(names)) < len(names)) and _differs_from_data(grid, line)


def _count_filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _differs_from_data(grid: Grid, line: int) -> bool:
    """Distinguish a header from a title, and from a data row whose recording is missing."""
    names = {index: _mask_digits(cell) for index, cell in enumerate(grid[line]) if cell.strip()}
    if len(names) < 2 or any(parse_number(cell) is not None for cell in grid[line]):
        return False
    return not any(
        _mask_digits(cells[index]) == name
        for cells in grid[line + 1 :]
        if list(map(normalise, cells)) != list(map(normalise, grid[line]))
        for index, name in names.items()
        if index < len(cells)
    )


def _mask_digits(cell: str) -> str:
    """Replace each number by 0, so that G2R1B2A0S1 and G3R0B3A0S2 compare equal."""
    return re.sub(r"\d+", "0", normalise(cell))
