"""Commands that locate the installation and launch jobs."""

from argparse import ArgumentParser, Namespace

from voiceqa.cli.stages import Command
from voiceqa.launchers.jobs import add_kaldi_arguments, parse_jobs
from voiceqa.launchers.local import run_local_jobs
from voiceqa.new_recipe.resources import RESOURCE_ROOT


def print_root(options: Namespace) -> None:
    """Print the directory that holds egs/ and utils/."""
    print(RESOURCE_ROOT)


def check_ready(options: Namespace) -> None:
    """Succeed if this voiceqa can run recipes, and otherwise say what to install."""
    # `main` has checked for the recipes extra, as it does before every command of a recipe.


def launch_local_jobs(options: Namespace) -> None:
    """Run numbered jobs on this machine, each with its own log, as Kaldi's run.pl does."""
    run_local_jobs(parse_jobs(options), options.max_jobs_run, use_gpu=bool(options.gpu))


def _add_run_slurm_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--cpus", type=int, default=1, help="for each job (default: 1)")
    parser.add_argument(
        "--sbatch",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an option of sbatch, such as partition=short, time=2:00:00 or mem=8G",
    )
    add_kaldi_arguments(parser)


def launch_slurm_jobs(options: Namespace) -> None:
    """Run numbered jobs on Slurm, each with its own log, as Kaldi's slurm.pl does."""
    from voiceqa.launchers.slurm import run_slurm_jobs  # deferred, to keep --help fast

    sbatch_options: dict[str, str | bool] = {"gres": "gpu:1"} if options.gpu else {}
    for name, _, value in (option.partition("=") for option in options.sbatch):
        sbatch_options[name] = value or True
    run_slurm_jobs(parse_jobs(options), options.max_jobs_run, options.cpus, sbatch_options)


COMMANDS = {
    "root": Command(print_root),
    "ready": Command(check_ready),
    "run-local": Command(launch_local_jobs, add_kaldi_arguments),
    "run-slurm": Command(launch_slurm_jobs, _add_run_slurm_arguments),
}
