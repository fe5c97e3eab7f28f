"""Commands that validate a run's inputs, and skip a run whose outputs are current.

`provenance` and `splits` are imported on demand, because they load pandas.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from voiceqa.cli.stages import Command
from voiceqa.cli.stages.arguments import add_plan_arguments, read_plan
from voiceqa.files import remove_stale_temp_files
from voiceqa.launchers.watchdog import remove_stale_job_lists


def _add_check_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--stages", type=int, nargs=2, required=True, metavar=("FIRST", "LAST"))
    add_plan_arguments(parser)


def check_configs(options: Namespace) -> None:
    """Validate the configs and download the encoders, so that a run fails early."""
    plan = read_plan(options)
    first_stage, last_stage = options.stages
    if first_stage > 1:
        from voiceqa.data.splits import validate_data_config
        from voiceqa.experiments.provenance import require_current_sources, require_current_splits

        require_current_sources(plan.datadir / "all")
        if first_stage > 2:
            require_current_splits(plan.datadir, plan.data_config)
            validate_data_config(plan.datadir, plan.data_config)  # as stage 2 would have
    for experiment in plan.experiments:
        if first_stage <= 4 and last_stage >= 3:  # later stages use the recorded revisions
            experiment.pin_config()
    plan.claim_expdir()
    for directory in (plan.datadir, plan.dumpdir, plan.expdir, Path("downloads")):
        remove_stale_temp_files(directory)
    remove_stale_job_lists(plan.expdir / "log")


def _add_stamp_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("last_stage", type=int)
    parser.add_argument("--finished", metavar="HASH", help="write the stamp for this input hash")
    add_plan_arguments(parser)


def check_stamp(options: Namespace) -> None:
    """Print `done` if nothing has changed since this command last ran, or else its input hash."""
    from voiceqa.experiments.provenance import has_valid_stamp, hash_run_inputs, write_stamp

    plan = read_plan(options)
    if options.finished:
        write_stamp(plan, options.last_stage, options.finished)
    else:
        input_hash = hash_run_inputs(plan)
        print("done" if has_valid_stamp(plan, options.last_stage, input_hash) else input_hash)


COMMANDS = {
    "check": Command(check_configs, _add_check_arguments),
    "stamp": Command(check_stamp, _add_stamp_arguments),
}
