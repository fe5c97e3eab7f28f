"""Read the sheets of .xlsx, .xls and .ods workbooks, with each cell as text.

calamine reads the values. It reports no number formats, and allocates all of a sheet's cells at
once, so each format's percentages and size are read separately.
"""

import io
import logging
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from pathlib import Path

from voiceqa.errors import VoiceqaError
from voiceqa.text import normalise, replace_control_characters

log = logging.getLogger(__name__)

MAX_SHEET_CELLS = 10_000_000  # from the first cell to the last used one
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

type Grid = list[list[str]]


def read_workbook(path: Path, selected_names: set[str]) -> Iterator[tuple[str, Grid]]:
    """Yield each sheet, with a vertically merged cell repeated in each of its rows.

    `selected_names` are normalised. Without any, the visible sheets are read.
    """
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    is_ods = path.suffix.lower() == ".ods"  # calamine reads no merged ranges from .ods
    try:
        # Opened by Python, so that the audit hook records the path.
        with _prepare_ods(path) if is_ods else path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        if selected_names and selected_names.isdisjoint(map(normalise, workbook.sheet_names)):
            raise VoiceqaError(
                f"{path} has no sheet {' or '.join(sorted(selected_names))}; "
                f"choose from {', '.join(workbook.sheet_names)}"
            )
        for metadata in workbook.sheets_metadata:
            name = metadata.name
            if selected_names and normalise(name) not in selected_names:
                continue
            if not selected_names and metadata.visible != SheetVisibleEnum.Visible:
                log.info(
                    "Skipped the hidden sheet %s of %s.", replace_control_characters(name), path
                )
                continue
            percent_cells = _find_percentages(path, name)
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=not is_ods)
            last_row, last_column = sheet.end or (0, 0)
            _check_sheet_size(f"{path}, sheet {name},", last_row + 1, last_column + 1)
            values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            grid = [[_format_cell(cell) for cell in line] for line in values]
            for row, column in percent_cells:
                grid[row][column] = _format_percentage(grid[row][column])
            for (top, left), (bottom, _) in () if is_ods else sheet.merged_cell_ranges:
                for line in grid[top + 1 : bottom + 1]:
                    # Slices, since a range may lie outside the used columns.
                    line[left : left + 1] = grid[top][left : left + 1]
            yield name, grid
    except (CalamineError, zipfile.BadZipFile) as error:
        raise VoiceqaError(f"{path} can't be read as a table: {error}") from error


def _find_percentages(path: Path, name: str) -> list[tuple[int, int]]:
    """Return (row, column) of each number that an Excel sheet displays as a percentage."""
    if path.suffix.lower() in (".ods", ".xlsb"):
        return []
    iter_formats = _iter_xlsx_formats if zipfile.is_zipfile(path) else _iter_xls_formats
    return [
        (row, column)
        for row, column, number_format in iter_formats(path, name)
        if "%" in re.sub(r'".*?"|\\.', "", number_format)  # a quoted or escaped % is a literal
    ]


def _iter_xlsx_formats(path: Path, name: str) -> Iterator[tuple[int, int, str]]:
    """Yield (row, column, format) of each number, and check the sheet's size while streaming it."""
    import openpyxl

    column_count = 0
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of unread features
        try:
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
            for sheet in (sheet for sheet in workbook.worksheets if sheet.title == name):
                sheet.reset_dimensions()
                for cell in (cell for row in sheet.rows for cell in row if cell.value is not None):
                    column_count = max(column_count, cell.column)
                    _check_sheet_size(f"{path}, sheet {name},", cell.row, column_count)
                    if cell.data_type == "n":
                        yield cell.row - 1, cell.column - 1, cell.number_format
        except (OSError, LookupError, TypeError, ValueError, SyntaxError) as error:
            raise VoiceqaError(f"{path} is damaged ({error}); save it again, or as CSV") from error


def _iter_xls_formats(path: Path, name: str) -> Iterator[tuple[int, int, str]]:
    """Yield (row, column, format) of each number."""
    import xlrd

    try:
        workbook = xlrd.open_workbook(
            path, logfile=io.StringIO(), formatting_info=True, on_demand=True, ragged_rows=True
        )
        with workbook:
            sheet = workbook.sheet_by_name(name)
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError) as error:
        raise VoiceqaError(f"{path} is damaged ({error}); save it again, or as CSV") from error
    for row in range(sheet.nrows):
        for column, cell in enumerate(sheet.row(row)):
            if cell.ctype == xlrd.XL_CELL_NUMBER:
                number_format = workbook.format_map[workbook.xf_list[cell.xf_index].format_key]
                yield row, column, number_format.format_str or ""


def _prepare_ods(path: Path) -> io.BytesIO:
    """Return a copy with its percentages as text, after checking its size."""

    def replace_percentage(tag: re.Match[str]) -> str:
        return re.sub(
            'office:value="(.+?)"',
            lambda value: f'office:string-value="{_format_percentage(value[1])}"',
            tag[0].replace('"percentage"', '"string"'),
        )

    copy = io.BytesIO()
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(copy, "w") as target:
        for name in {"mimetype", "META-INF/manifest.xml", "content.xml"} & {*source.namelist()}:
            text = source.read(name).decode(errors="replace")
            # calamine expands a run of empty rows above a used cell on opening the file.
            for sheet in text.split("</table:table>"):
                used_part, _, _ = sheet.rpartition("office:value-type")
                row_count = sum(map(int, re.findall(r'rows-repeated="(\d+)"', used_part)))
                _check_sheet_size(str(path), row_count, 100)
            pattern = '<table:table-cell [^>]*office:value-type="percentage"[^>]*>'
            target.writestr(name, re.sub(pattern, replace_percentage, text))
    copy.seek(0)
    return copy


def _check_sheet_size(location: str, row_count: int, column_count: int) -> None:
    if row_count * column_count > MAX_SHEET_CELLS:
        raise VoiceqaError(
            f"{location} spans over {MAX_SHEET_CELLS:,} cells, down to about row {row_count}; "
            "delete any stray cell below or beside the table (Ctrl+End goes to the last one)"
        )


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.15g}"
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return str(getattr(cell, "value", cell))  # an error cell's value is its text, such as #REF!


def _format_percentage(fraction: str) -> str:
    return f"{float(fraction) * 100:.12g}%"
