"""Write and read voiceqa's own CSV files. `spreadsheets.py` reads users' tables."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from voiceqa.text import escape_formula, get_excel_bom, unescape_formula


def format_csv(table: pd.DataFrame) -> str:
    """Format a table as CSV, with its text cells escaped against formula injection."""
    escaped = table.map(lambda cell: escape_formula(cell) if isinstance(cell, str) else cell)
    return escaped.to_csv(index=False, lineterminator="\n")


def format_excel_csv(table: pd.DataFrame) -> str:
    """Format a table as CSV, with the byte order mark that Excel needs for non-ASCII text."""
    text = format_csv(table)
    return get_excel_bom(text) + text


def read_csv(path: Path, text_columns: Collection[str]) -> pd.DataFrame:
    """Read a CSV file. `text_columns` stay strings, which preserves the ids `007` and `NA`."""
    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(text_columns, str),
        keep_default_na=False,
        na_values=[""],
    )
    for column in table.columns.intersection(list(text_columns)):
        table[column] = table[column].fillna("").map(unescape_formula)
    return table
