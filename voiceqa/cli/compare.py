"""Show the change on each scale between two visits, with the variation between repetitions."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from voiceqa.cli.arguments import (
    EXIT_NOT_ALL_RATED,
    add_rating_arguments,
    add_report_arguments,
    make_run_config,
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("before", help="a recording, or a directory with the files of one visit")
    parser.add_argument("after")
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="a page on the two visits")
    add_rating_arguments(parser)
    add_report_arguments(parser, ("patient", "sex"))


def run(options: Namespace) -> int:
    from voiceqa.commands.compare import compare_visits

    is_successful = compare_visits(
        options.before, options.after, make_run_config(options), options.patient, options.sex
    )
    return 0 if is_successful else EXIT_NOT_ALL_RATED
