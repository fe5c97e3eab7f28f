"""Have a panel rate recordings blind, in their browsers, and merge the answers."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from voiceqa.cli.arguments import EXIT_NOT_ALL_RATED, add_table_arguments, make_schema_overrides
from voiceqa.errors import VoiceqaError


def add_arguments(parser: ArgumentParser) -> None:
    subparsers = parser.add_subparsers(required=True, metavar="{create,merge}")
    for name, add_subcommand_arguments, handler in (
        ("create", _add_create_arguments, _run_create),
        ("merge", _add_merge_arguments, _run_merge),
    ):
        subparser = subparsers.add_parser(name, help=handler.__doc__, description=handler.__doc__)
        add_subcommand_arguments(subparser)
        subparser.set_defaults(handler=handler)


def run(options: Namespace) -> int:
    return options.handler(options)


def _add_create_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        metavar="AUDIO",
        help="a directory of recordings, a study's table, or a clinic's folder",
    )
    parser.add_argument("--raters", required=True, metavar="A,B", help="their names")
    parser.add_argument(
        "--output", type=Path, required=True, metavar="DIR", help="a new or empty directory"
    )
    parser.add_argument(
        "--scale",
        action="append",
        default=[],
        metavar="NAME[=LOW:HIGH[:LABEL:LABEL]]",
        help="grbas, capev, one of their scales, or your own; may be repeated (default: both)",
    )
    parser.add_argument(
        "--repeat",
        type=float,
        default=0.2,
        metavar="FRACTION",
        help="of each rater's items that is presented twice (default: %(default)s)",
    )
    parser.add_argument(
        "--raters_per_item",
        "--raters-per-item",
        type=int,
        metavar="K",
        help="split the items, so that each gets K raters (default: all)",
    )
    parser.add_argument(
        "--anchor",
        action="append",
        default=[],
        metavar="FILE[=LABEL]",
        help="a reference recording that the raters hear first; may be repeated",
    )
    parser.add_argument("--instructions", default="", metavar="TEXT", help="for the first screen")
    parser.add_argument("--seed", type=int, metavar="N", help="of the orders (default: random)")
    parser.add_argument(
        "--cut",
        choices=("speech", "a", "all"),
        help="play only the patient's speech, /a/, or all tasks (default: whole recordings)",
    )
    parser.add_argument(
        "--segments", metavar="FILE", help="your own segments for --cut, as CSV or a TextGrid"
    )
    parser.add_argument("--channel", type=int, metavar="N", help="the voice's channel, from 1")
    parser.add_argument(
        "--audio",
        type=Path,
        metavar="DIR",
        help="the recordings of a study's table (default: the table's directory)",
    )
    add_table_arguments(parser)


def _add_merge_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR", help="the output of create")
    parser.add_argument(
        "paths", nargs="+", metavar="FILE", help="the raters' files, or directories of them"
    )
    parser.add_argument(
        "--output",
        type=Path,
        required=True,
        metavar="FILE.csv",
        help="the table of ratings; the page of agreement is FILE.html",
    )
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace a file that this command didn't write, or that was edited since",
    )


def _run_create(options: Namespace) -> int:
    """Write a directory for each rater, which opens in a browser without a server."""
    from voiceqa.listening_test.create import (
        ListeningTestConfig,
        create_listening_test,
        parse_anchors,
    )
    from voiceqa.listening_test.scales import parse_scales
    from voiceqa.listening_test.sources import read_source

    if options.segments and not options.cut:
        raise VoiceqaError("--segments requires --cut")
    raters = [name.strip() for name in options.raters.split(",")]
    config = ListeningTestConfig(
        raters=raters,
        scales=parse_scales(options.scale),
        anchors=parse_anchors(options.anchor),
        instructions=options.instructions,
        raters_per_item=len(raters) if options.raters_per_item is None else options.raters_per_item,
        repeat_fraction=options.repeat,
        seed=options.seed,
        cut=options.cut,
        channel=options.channel,
    )
    source = read_source(
        options.source, options.audio, options.segments, make_schema_overrides(options)
    )
    return 0 if create_listening_test(source, config, options.output) else EXIT_NOT_ALL_RATED


def _run_merge(options: Namespace) -> int:
    """Join the raters' files into a table of ratings and a page of agreement."""
    from voiceqa.listening_test.merge import merge_answers

    merge_answers(options.directory, options.paths, options.output, overwrite=options.overwrite)
    return 0
