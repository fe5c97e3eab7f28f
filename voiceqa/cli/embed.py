"""Write each visit's features to a numpy file, as the arrays `files` and `embeddings`.

A visit that can't be rated is named and omitted, and the exit status is then 3.
"""

from argparse import ArgumentParser, Namespace

from voiceqa.cli.arguments import (
    EXIT_NOT_ALL_RATED,
    add_file_arguments,
    add_model_arguments,
    make_run_config,
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="FILE", help="recordings, or directories")
    parser.add_argument("--together", action="store_true", help="as in `voiceqa assess`")
    add_model_arguments(parser)
    add_file_arguments(parser)


def run(options: Namespace) -> int:
    from voiceqa.commands.embed import embed_files

    is_successful = embed_files(options.paths, make_run_config(options), together=options.together)
    return 0 if is_successful else EXIT_NOT_ALL_RATED
