"""Rate recordings on GRBAS and CAPE-V, each scale with a 90% interval.

The exit status is 3 if some recording could not be rated. Its row says why.
"""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from voiceqa.cli.arguments import (
    EXIT_NOT_ALL_RATED,
    add_rating_arguments,
    add_report_arguments,
    add_table_arguments,
    make_run_config,
    make_schema_overrides,
)
from voiceqa.errors import VoiceqaError

REPORT_FIELDS = ("patient", "visit", "date", "examiner", "notes", "sex")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="FILE", help="recordings, or directories")
    parser.add_argument(
        "--together",
        action="store_true",
        help="rate the files as one visit, and the files of each directory as another",
    )
    parser.add_argument(
        "--visits",
        type=Path,
        metavar="TABLE",
        help="a study, with the columns patient, visit and file; FILE may name the audio directory",
    )
    parser.add_argument(
        "--group",
        metavar="COLUMN[=REFERENCE]",
        help="the column of a study's arms, and the arm that the others are compared with",
    )
    parser.add_argument(
        "--ratings",
        type=Path,
        metavar="TABLE",
        help="people's ratings of a study's visits, as `listening-test merge` writes them",
    )
    parser.add_argument(
        "--report",
        type=Path,
        metavar="FILE.html",
        help="a page on one visit; for a study, a directory",
    )
    parser.add_argument(
        "--no_audio", "--no-audio", action="store_true", help="embed no audio in reports"
    )
    add_rating_arguments(parser)
    add_report_arguments(parser, REPORT_FIELDS)
    add_table_arguments(parser)
    parser.set_defaults(exit_with_usage=parser.error)


def run(options: Namespace) -> int:
    if not (options.paths or options.visits):
        options.exit_with_usage("name a recording, a directory, or a study's table with --visits")
    table_options = ("column", "sheet", "encoding", "date_format", "shared_ids", "group", "ratings")
    if not options.visits and (names := [name for name in table_options if getattr(options, name)]):
        options.exit_with_usage(f"--{names[0]} requires --visits")
    files = [path for path in options.paths if not os.path.isdir(path)]  # noqa: PTH112
    if not options.visits and len(files) == 1 and files[0].lower().endswith(TABLE_SUFFIXES):
        options.exit_with_usage(f"{files[0]} is a table; to rate its study, put --visits before it")
    config = make_run_config(options)
    if options.visits:
        from voiceqa.commands.assess_study import assess_study

        overrides = make_schema_overrides(options)
        is_successful = assess_study(
            options.visits,
            _get_audio_directory(options),
            overrides,
            config,
            group_option=options.group,
            ratings_path=options.ratings,
        )
    else:
        from voiceqa.commands.assess import assess_files

        metadata = {name: getattr(options, name) for name in REPORT_FIELDS}
        is_successful = assess_files(options.paths, config, metadata, together=options.together)
    return 0 if is_successful else EXIT_NOT_ALL_RATED


def _get_audio_directory(options: Namespace) -> Path | None:
    directory = Path(options.paths[0]) if options.paths else None
    if options.together or len(options.paths) > 1 or (directory and not directory.is_dir()):
        raise VoiceqaError(
            "with --visits, name no recordings and omit --together; FILE may be one audio directory"
        )
    return directory
