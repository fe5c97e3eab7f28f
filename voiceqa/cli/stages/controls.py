"""The command that prepares the corpora of controls."""

import logging
from argparse import Namespace
from pathlib import Path

from filelock import FileLock

from voiceqa.augmentation.noise_corpus import expand_path_variable
from voiceqa.cli.stages import Command
from voiceqa.cli.stages.arguments import add_plan_arguments, read_plan
from voiceqa.errors import VoiceqaError
from voiceqa.files import LOCK_FILENAME

log = logging.getLogger(__name__)


def prepare_controls(options: Namespace) -> None:
    """Write a data directory for each corpus of controls that the experiments name."""
    plan = read_plan(options)
    sources = {
        controls.name: controls.source
        for experiment in plan.experiments
        for controls in experiment.config.controls
    }
    for name, configured_source in sources.items():
        # Imported here, since most recipes have no controls and pandas loads slowly.
        from voiceqa.cli.stages.data import import_script
        from voiceqa.data.controls import get_controls_directory, scan_control_recordings
        from voiceqa.data.datadir import write_datadir

        script = Path("local") / f"{name}.py"
        directory = get_controls_directory(plan.datadir, name)
        source = expand_path_variable(configured_source)
        if not source:
            raise VoiceqaError(f"the controls {name} need {configured_source}; set it in db.sh")
        with FileLock(plan.datadir / LOCK_FILENAME):
            if script.exists():
                data = import_script(script).prepare(source)
            else:
                data = scan_control_recordings(name, Path(source))
            write_datadir(data, directory)
        log.info(
            "%s: %d recordings, %d speakers", directory, len(data.utterances), len(data.patients)
        )


COMMANDS = {
    "prepare-controls": Command(prepare_controls, add_plan_arguments),
}
