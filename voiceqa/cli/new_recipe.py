"""Write a recipe that runs as it stands: for your own recordings and tables, or as a copy."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from voiceqa.cli.arguments import add_table_arguments, make_schema_overrides
from voiceqa.errors import VoiceqaError
from voiceqa.new_recipe.resources import BUNDLED_RECIPES

_REPEATABLE_OPTIONS = (
    ("--scale", "COLUMN[=LOW:HIGH]", "predict this column, or this scale"),
    ("--classes", "COLUMN[=A,B]", "predict this column as classes"),
    ("--rename", "WRONG=RIGHT", "an id that is mistyped in a table"),
)
_BOOLEAN_OPTIONS = (
    ("folder_classes", "predict each recording's directory, such as ALS/ or HC/, as its class"),
    ("skip_missing_audio", "leave out the rows that have no recording"),
    ("join_files", "treat all the files that begin with the same id as one visit"),
    ("allow_commands", "run the `command |` entries of a wav.scp"),
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR", help="a new or empty directory")
    parser.add_argument(
        "--audio", type=Path, metavar="DIR", help="recordings, or a Kaldi data directory"
    )
    parser.add_argument(
        "--ratings",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="CSV files or workbooks, of ratings or of metadata such as age",
    )
    parser.add_argument(
        "--segments",
        type=Path,
        metavar="CSV",
        help="your corrections of what `voiceqa segment` found (default: a clinic directory's own)",
    )
    parser.add_argument(
        "--from",
        dest="source",
        choices=BUNDLED_RECIPES,
        help="instead, copy this recipe (default: mini)",
    )
    parser.add_argument(
        "--combine",
        type=Path,
        nargs="+",
        metavar="RECIPE",
        help="instead, join these recipes' corpora",
    )
    add_table_arguments(parser)
    group = parser.add_argument_group("corrections of the ratings and their recordings")
    for flag, metavar, help_text in _REPEATABLE_OPTIONS:
        group.add_argument(flag, action="append", default=[], metavar=metavar, help=help_text)
    group.add_argument(
        "--raters_of",
        "--raters-of",
        default="",
        metavar="SCALE",
        help="each column is one rater's rating of this scale",
    )
    for name, help_text in _BOOLEAN_OPTIONS:
        group.add_argument(
            f"--{name}", f"--{name.replace('_', '-')}", action="store_true", help=help_text
        )


def run(options: Namespace) -> None:
    # Imported lazily, so that --help is fast.
    from voiceqa.new_recipe import generator
    from voiceqa.new_recipe.overrides import parse_schema_overrides
    from voiceqa.web.repository import find_segments_table

    _validate_options(options)
    if options.audio:
        overrides = parse_schema_overrides(
            make_schema_overrides(options),
            scales=options.scale,
            classes=options.classes,
            renames=options.rename,
            raters_of=options.raters_of,
            **{name: getattr(options, name) for name, _ in _BOOLEAN_OPTIONS},
        )
        segments_path = options.segments or find_segments_table(options.audio)
        generator.write_corpus_recipe(
            options.audio, options.ratings, segments_path, overrides, options.directory
        )
    elif options.combine:
        generator.write_combined_recipe(options.combine, options.directory)
    else:
        generator.copy_recipe(options.source or "mini", options.directory)


def _validate_options(options: Namespace) -> None:
    sources = (options.audio or options.ratings, options.source, options.combine)
    if sum(1 for source in sources if source) > 1:
        raise VoiceqaError("give only one of --audio, --from and --combine")
    if options.ratings and not options.audio:
        raise VoiceqaError("--ratings requires --audio")
    if options.segments and not options.audio:
        raise VoiceqaError("--segments requires --audio")
    if options.combine and len(options.combine) < 2:
        raise VoiceqaError(f"--combine needs at least 2 recipes, got {len(options.combine)}")
