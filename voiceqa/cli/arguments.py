"""The command-line options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from voiceqa.commands.run_config import RunConfig
    from voiceqa.data.tables.schema import SchemaOverrides

EXIT_NOT_ALL_RATED = 3


def make_run_config(options: Namespace) -> "RunConfig":
    """Copy the parsed `options` into a `RunConfig`. Those that a command lacks keep defaults."""
    from voiceqa.commands.run_config import RunConfig

    names = [field.name for field in fields(RunConfig) if field.name in options]
    return RunConfig(**{name: getattr(options, name) for name in names})


def add_table_arguments(parser: ArgumentParser) -> None:
    """Add the options that correct how a table is read."""
    group = parser.add_argument_group("corrections of how a table is read")
    group.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="ROLE=COLUMN",
        help="file, patient, visit, date, time, rater, trial, scale, site, task, age, sex, "
        "examiner or notes",
    )
    group.add_argument(
        "--sheet", action="append", default=[], metavar="NAME", help="read only these sheets"
    )
    group.add_argument("--encoding", metavar="NAME", help="such as cp1251 (default: detect it)")
    group.add_argument(
        "--date_format",
        "--date-format",
        type=str.lower,
        choices=("dmy", "mdy", "ymd"),
        help="the order of day, month and year (default: the one that fits)",
    )
    group.add_argument(
        "--shared_ids",
        "--shared-ids",
        choices=("split", "merge"),
        help="whether one id with two sexes, classes or sites is several people or one",
    )


def make_schema_overrides(options: Namespace) -> "SchemaOverrides":
    """Convert the options of `add_table_arguments`."""
    from voiceqa.data.tables.schema import SchemaOverrides
    from voiceqa.text import normalise

    pairs = (argument.partition("=") for argument in options.column)
    return SchemaOverrides(
        columns={normalise(role): column for role, _, column in pairs},
        sheets=options.sheet,
        encoding=options.encoding,
        date_format=options.date_format or "",
        shared_ids=options.shared_ids or "error",
    )


def add_rating_arguments(parser: ArgumentParser) -> None:
    """Add the options that `assess` and `compare` share."""
    add_model_arguments(parser)
    parser.add_argument(
        "--acoustics", action="store_true", help="add CPPS, AVQI and other measures"
    )
    add_format_argument(parser, ("table", "csv", "json"))
    add_file_arguments(parser)


def add_format_argument(parser: ArgumentParser, formats: Sequence[str]) -> None:
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=formats,
        help="default: from the suffix of --output, or else table",
    )


def add_report_arguments(parser: ArgumentParser, field_names: Iterable[str]) -> None:
    """Add an option for each field of a report's header."""
    group = parser.add_argument_group("for the header of a report")
    for name in field_names:
        metavar = {"sex": "F|M", "date": "DATE"}.get(name, "TEXT")
        parse = _check_date if name == "date" else str
        group.add_argument(f"--{name}", default="", type=parse, metavar=metavar)


def _check_date(text: str) -> str:
    if not text:  # argparse also checks the default, which must not import dateutil
        return text
    from voiceqa.data.tables.dates import is_date

    if not is_date(text):
        raise ArgumentTypeError(f"expected a valid date such as 2026-01-31, got {text!r}")
    return text


def add_model_arguments(parser: ArgumentParser) -> None:
    """Add the options that select a model."""
    parser.add_argument(
        "--model",
        default="bundled",
        metavar="DIR",
        help="a model that a recipe packed, or hf://LAB/NAME (default: the bundled one)",
    )
    parser.add_argument(
        "--allow_code",
        "--allow-code",
        action="store_true",
        help="let that model run the Python files that are packed with it",
    )


def add_file_arguments(parser: ArgumentParser, *, reads_segments: bool = True) -> None:
    """Add the input and output options."""
    if reads_segments:
        parser.add_argument(
            "--segments", metavar="FILE", help="your own segments, as CSV or a TextGrid"
        )
    parser.add_argument(
        "--task", help="what the files hold: speech, a, i, u, e or o (default: detect it)"
    )
    parser.add_argument("--channel", type=int, metavar="N", help="the voice's channel, from 1")
    parser.add_argument("--output", type=Path, metavar="FILE", help="write here, not to stdout")
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace a file that this command didn't write, or that was edited since",
    )
