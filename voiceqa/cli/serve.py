"""Open a page in your browser to record, check and rate voices. Nothing leaves this machine."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from voiceqa.cli.arguments import add_model_arguments

DEFAULT_DIRECTORY = "voiceqa-clinic"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "directory",
        type=Path,
        nargs="?",
        default=Path(DEFAULT_DIRECTORY),
        metavar="DIR",
        help=f"where the patients and recordings are stored (default: {DEFAULT_DIRECTORY})",
    )
    parser.add_argument("--port", type=int, default=0, metavar="N", help="default: any free port")
    parser.add_argument(
        "--no-browser", "--no_browser", action="store_true", help="only print the URL"
    )
    add_model_arguments(parser)


def run(options: Namespace) -> None:
    from voiceqa.web.server import run_server  # imported lazily, to keep --help fast

    run_server(
        options.directory,
        options.port,
        options.model,
        allow_code=options.allow_code,
        open_browser=not options.no_browser,
    )
