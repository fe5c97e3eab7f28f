"""Find the patient's speech and sustained vowels in recordings, as `voiceqa assess` does."""

from argparse import ArgumentParser, Namespace

from voiceqa.cli.arguments import add_file_arguments, add_format_argument


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="FILE", help="recordings, or directories")
    add_format_argument(parser, ("table", "csv", "textgrid"))
    add_file_arguments(parser, reads_segments=False)


def run(options: Namespace) -> int:
    from voiceqa.commands.segment import segment_files

    is_successful = segment_files(
        options.paths,
        options.channel,
        options.output,
        options.format,
        task=options.task,
        overwrite=options.overwrite,
    )
    return 0 if is_successful else 1
