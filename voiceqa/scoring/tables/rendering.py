"""A result table as data, and its rendering as Markdown and as LaTeX (booktabs)."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from tabulate import LATEX_ESCAPE_RULES, DataRow, Line, TableFormat, tabulate

from voiceqa.scoring.bootstrap import IntervalEstimate
from voiceqa.text import escape_markdown

# A string is plain text, a float is a score, and a tuple is a comma-separated list.
type CellValue = str | int | float | IntervalEstimate | tuple[CellValue, ...]
type Cell = CellValue | Emphasis
type Block = str | Table  # Markdown text, or a table

MARKDOWN_EMPHASIS = {"bold": "**{}**", "italic": "*{}*"}
LATEX_EMPHASIS = {"bold": r"\textbf{{{}}}", "italic": r"\textit{{{}}}"}
LATEX_ESCAPES = str.maketrans(LATEX_ESCAPE_RULES | {"|": r"\textbar{}", "±": r"$\pm$"})


@dataclass(frozen=True)
class Emphasis:
    """A cell in bold or italic type."""

    value: CellValue
    style: Literal["bold", "italic"]


@dataclass(frozen=True)
class Table:
    """A header and its rows. A row that is shorter than the header ends in empty cells."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]


def format_score(value: float) -> str:
    """Format a score with three decimals, or as a dash if it is NaN."""
    return "-" if math.isnan(value) else f"{value:.3f}"


def render_document(blocks: Iterable[Block]) -> str:
    """Join the non-empty blocks into a Markdown document."""
    texts = [render_markdown(block) if isinstance(block, Table) else block for block in blocks]
    return "\n\n".join(filter(None, texts)) + "\n"


def render_markdown(table: Table) -> str:
    """Render a table in GitHub's Markdown, without padding its columns."""
    row_format = DataRow("| ", " | ", " |")
    table_format = TableFormat(
        lineabove=None,
        linebelowheader=Line("|" + " --- |" * len(table.header), "", "", ""),
        linebetweenrows=None,
        linebelow=None,
        headerrow=row_format,
        datarow=row_format,
        padding=0,
        with_header_hide=None,
    )
    return _render_table(table, table_format, escape_markdown, MARKDOWN_EMPHASIS)


def render_latex(table: Table) -> str:
    """Render a table as a `tabular` environment with booktabs rules."""
    # tabulate's own `latex_booktabs` format would escape the emphasis commands.
    alignment = "l" + "r" * (len(table.header) - 1)
    row_format = DataRow("", " & ", r" \\")
    table_format = TableFormat(
        lineabove=Line(f"\\begin{{tabular}}{{{alignment}}}\n\\toprule", "", "", ""),
        linebelowheader=Line(r"\midrule", "", "", ""),
        linebetweenrows=None,
        linebelow=Line("\\bottomrule\n\\end{tabular}", "", "", ""),
        headerrow=row_format,
        datarow=row_format,
        padding=0,
        with_header_hide=None,
    )
    latex = _render_table(table, table_format, _escape_latex, LATEX_EMPHASIS)
    # A hyphen that starts a number is a minus sign.
    return re.sub(r"(?<![\w.])-(?=\d)", "$-$", latex) + "\n"


def _escape_latex(text: str) -> str:
    escaped = " ".join(text.split()).translate(LATEX_ESCAPES)
    # LaTeX would parse a leading bracket or star as an option of the previous row's `\\`.
    return "{}" + escaped if escaped.startswith(("[", "*")) else escaped


def _render_table(
    table: Table,
    table_format: TableFormat,
    escape_text: Callable[[str], str],
    emphasis_templates: dict[str, str],
) -> str:
    def format_cell(cell: Cell) -> str:
        match cell:
            case Emphasis(value, style):
                return emphasis_templates[style].format(format_cell(value))
            case tuple():
                return ", ".join(map(format_cell, cell))
            case str():
                return escape_text(cell)
            case float():
                return format_score(cell)
            case _:
                return str(cell)

    rows = [[*map(format_cell, row), *[""] * (len(table.header) - len(row))] for row in table.rows]
    header = [escape_text(title) for title in table.header]
    return tabulate(rows, header, table_format, stralign=None, disable_numparse=True)
