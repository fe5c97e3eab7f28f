"""Commands of stages 1 and 2: prepare the data directory, and split it."""

import importlib
import logging
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from types import ModuleType

from filelock import FileLock

from voiceqa.cli.stages import Command
from voiceqa.cli.stages.arguments import add_plan_arguments, read_plan
from voiceqa.data.corpus_segmentation import assign_named_vowels, write_corpus_segments
from voiceqa.data.csv_files import format_csv
from voiceqa.data.datadir import RATING_COLUMNS, UNRECORDED_RATINGS_FILE, write_datadir
from voiceqa.errors import VoiceqaError
from voiceqa.experiments.provenance import track_source_files, update_splits, write_source_checksums
from voiceqa.files import LOCK_FILENAME, write_text

log = logging.getLogger(__name__)

MAX_LISTED_VISITS = 20


def _add_prepare_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("script", type=Path, help="a Python file that defines `prepare`")
    parser.add_argument("source", help="the corpus's path, as in db.sh")
    parser.add_argument("directory", type=Path, help="the data directory to write")


def import_script(path: Path) -> ModuleType:
    """Import a script of a recipe's local/, with that directory on `sys.path`."""
    sys.path.insert(0, str(path.parent))
    return importlib.import_module(path.stem)


def prepare_data(options: Namespace) -> None:
    """Call a recipe's `prepare(source)` and write the data directory that it returns."""
    options.directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(options.directory.parent / LOCK_FILENAME):
        script = import_script(options.script)
        with track_source_files() as source_paths:
            data = script.prepare(options.source)
        if any(recording.span for recording in data.utterances):
            raise VoiceqaError(f"{options.script} must return whole recordings; stage 2 cuts them")
        if not data.utterances:
            raise VoiceqaError(f"{options.script} found no recordings in {options.source}")
        recorded_visits = {recording.visit for recording in data.utterances}
        unrecorded = data.ratings[~data.ratings["visit"].isin(recorded_visits)]
        if names := sorted(set(unrecorded["visit"])):
            listed = ", ".join(names[:MAX_LISTED_VISITS])
            if len(names) > MAX_LISTED_VISITS:
                listed += ", ..."
            log.warning("Left out, with ratings but no recording (%d): %s", len(names), listed)
        write_datadir(assign_named_vowels(data), options.directory)
        write_corpus_segments(data.segments, options.directory)
        write_text(
            options.directory / UNRECORDED_RATINGS_FILE, format_csv(unrecorded[RATING_COLUMNS])
        )
        write_source_checksums(source_paths | {str(options.script)}, options.directory)
    log.info(
        "%s: %d recordings, %d patients",
        options.directory,
        len(data.utterances),
        len(data.patients),
    )


def split_data(options: Namespace) -> None:
    """Segment the recordings in data/all, make utterances and split the patients."""
    plan = read_plan(options)
    with FileLock(plan.datadir / LOCK_FILENAME):
        update_splits(plan.datadir, plan.data_config)


COMMANDS = {
    "prepare": Command(prepare_data, _add_prepare_arguments),
    "make-sets": Command(split_data, add_plan_arguments),
}
