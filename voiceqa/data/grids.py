"""Read the cells of users' text tables and workbooks, as text."""

import csv
import io
import logging
import re
from collections.abc import Collection
from functools import partial
from pathlib import Path

from voiceqa.data.workbooks import WORKBOOK_SUFFIXES, Grid, read_workbook
from voiceqa.errors import VoiceqaError
from voiceqa.text import normalise

log = logging.getLogger(__name__)

MAX_TABLE_BYTES = 50_000_000
_DELIMITERS = ",;\t|"


def read_grids(
    path: Path, encoding: str | None = None, sheet_names: Collection[str] = ()
) -> list[tuple[str, Grid]]:
    """Return (name, cells) for each of a workbook's `sheet_names`, or else each visible sheet.

    A text file gives one grid for each candidate delimiter, all with the name "".
    """
    if not path.is_file():
        raise VoiceqaError(f"there is no table {path}")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise VoiceqaError(f"{path} is larger than {MAX_TABLE_BYTES // 10**6} MB")
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return list(read_workbook(path, set(map(normalise, sheet_names))))
    lines = list(io.StringIO(decode_text(path, encoding), newline=""))
    try:
        grids = {
            delimiter: list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
            for delimiter in _DELIMITERS
        }
    except csv.Error as error:
        raise VoiceqaError(f"{path} can't be read as a table: {error}") from error
    likeliest_delimiter = max(grids, key=lambda delimiter: count_columns(grids[delimiter]))
    _require_closed_quotes(path, lines, likeliest_delimiter)
    return [("", grid) for grid in grids.values()]


def count_columns(grid: Grid) -> int:
    """Return the length of the longest line."""
    return max(map(len, grid), default=0)


def decode_text(path: Path, encoding: str | None = None) -> str:
    """Read a user's text file in `encoding`, or else in the detected one."""
    import chardet

    content = path.read_bytes()
    if encoding is None:
        # With every era, chardet takes short Windows-1252 tables in capitals for EBCDIC.
        era = chardet.EncodingEra.MODERN_WEB
        encoding = chardet.detect(content, encoding_era=era, max_bytes=MAX_TABLE_BYTES)["encoding"]
    if encoding is None:
        raise VoiceqaError(f"{path} is not text; save it as text in UTF-8, or a table as .xlsx")
    try:
        text = content.decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise VoiceqaError(f"{path} can't be decoded as {encoding}: {error}") from error
    if not re.match("(?i)ascii|utf.?8", encoding):
        advice = "save it as UTF-8, or give a table's --encoding"
        log.info("Decoded %s as %s. If its names look wrong, %s.", path, encoding, advice)
    return text.removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}")


def _require_closed_quotes(path: Path, lines: list[str], delimiter: str) -> None:
    """Reject an unterminated quote, which would merge the following rows into one cell."""
    create_reader = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    reader = create_reader(lines)
    start = 0
    for row_number, _ in enumerate(reader, 1):
        row_lines = lines[start : reader.line_num]
        start = reader.line_num
        try:
            if len(row_lines) > 1:
                next(create_reader(row_lines, strict=True))
        except csv.Error as error:
            raise VoiceqaError(f'{path}, row {row_number}: a " is opened and not closed') from error
