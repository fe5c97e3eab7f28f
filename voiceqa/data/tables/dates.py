"""Parse dates and times of day. A date such as 03/04/26 has a reading for each `DATE_FORMATS`."""

import re
import unicodedata
from datetime import datetime, time, timedelta
from functools import lru_cache

from dateutil import parser

from voiceqa.errors import VoiceqaError

DATE_FORMATS = ("dmy", "mdy", "ymd")
_PARSER_INFO = parser.parserinfo()
_NO_DATE = datetime(1, 1, 1)
_SERIAL_EPOCH = datetime(1899, 12, 30)  # of spreadsheets' day numbers
_NUMERIC_DATE_PATTERN = (
    r"(?<![\d:])(\d{1,4})(?:[-/_ ]|\. ?)(\d\d?)(?:[-/_ ]|\. ?)(\d{1,4})\.?(?![\d:])"
)
_MONTH_PATTERN = r"\d{4}[-/]\d\d|\d\d?/\d{4}|.*(JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC).*"


@lru_cache(maxsize=100_000)
def parse_date(cell: str, date_format: str) -> datetime | None:
    """Parse a date with any time of day. A leading four-digit year overrides `date_format`."""
    text = unicodedata.normalize("NFKC", cell).upper()
    if re.fullmatch(r"[34]\d{4}(\.\d+)?", text):  # a date cell that has lost its format
        return _SERIAL_EPOCH + timedelta(days=float(text))
    text = re.sub(r"(\d+) ?[年년] ?(\d+) ?[月월] ?(\d+) ?[日일]", r"\1-\2-\3 ", text)
    text = re.sub(r"(?<!\d)((?:19|20)\d\d)([01]\d)([0-3]\d)(?!\d)", r"\1-\2-\3", text)
    try:
        if match := re.search(_NUMERIC_DATE_PATTERN, text):
            order = "ymd" if len(match[1]) == 4 else date_format
            year, month, day = (match[order.index(field) + 1] for field in "ymd")
            # dateutil would otherwise swap the fields of an impossible date.
            if len(year) not in (2, 4) or len(day) > 2 or not 1 <= int(month) <= 12:
                return None
            clock = re.match(r"[ ,T]+\d\d?[:.]\d\d(:\d\d)?( ?[AP]M)?", text[match.end() :])
            text = f"{year}-{month}-{day} {clock[0].replace('.', ':').strip('T') if clock else ''}"
            parsed = parser.parse(text, yearfirst=True)
            return parsed if parsed.day == int(day) else None
        if re.fullmatch(_MONTH_PATTERN, text):
            parsed = parser.parse(text, default=_NO_DATE, ignoretz=True)
            return parsed if parsed.year >= 1900 else None
    except (ValueError, OverflowError):
        pass
    return None


def is_date(cell: str) -> bool:
    """Return whether `cell` holds a date in any format."""
    return any(parse_date(cell, date_format) for date_format in DATE_FORMATS)


def check_swapped_dates(cells: list[str]) -> None:
    """Reject dates that a month-first spreadsheet may have converted from day-first text.

    It reads 10/01/2026 as 2026-10-01 and leaves 25/03/2026 as text, or the reverse if day-first.
    """
    converted = [match for cell in cells if (match := re.match(r"\d{4}-(\d\d)-(\d\d)", cell))]
    texts = [cell for cell in cells if re.match(r"\d\d?[/.]\d\d?[/.]", cell)]
    if texts and converted and all(int(match[2]) <= 12 for match in converted):
        raise VoiceqaError(
            f"some dates are written as {converted[0][0]} and others as {texts[0]}, so a "
            "spreadsheet may have swapped the former's day and month; write them all in one "
            "format, or if they are right, add --date_format dmy or --date_format mdy"
        )


def parse_time_of_day(cell: str) -> time | None:
    """Parse a cell such as `14:30` or `2 pm`, or return None."""
    if not re.fullmatch(r"(?i)[012]?\d((:[0-5]\d){1,2}( ?[ap]m)?| ?[ap]m)", cell):
        return None
    try:
        return parser.parse(cell).time()
    except ValueError:
        return None


def find_month(text: str) -> int | None:
    """Return the number of the month that a text such as `12 Jan` names."""
    return next(filter(None, map(_PARSER_INFO.month, re.findall("[A-Za-z]+", text))), None)


def find_header_date_format(column: str) -> str:
    """Return the format that a normalised header such as `date (dd/mm/yyyy)` states, or ""."""
    match = re.search(r"\b([dmy])\1*[-/. ]([dmy])\2*[-/. ]([dmy])\3*\b", column)
    date_format = "".join(match.groups()) if match else ""
    return date_format if date_format in DATE_FORMATS else ""
