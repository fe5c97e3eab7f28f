"""The options that run.sh passes to each command, and the job list that passes them to each job."""

import platform
from argparse import ArgumentParser, Namespace
from dataclasses import asdict, fields
from pathlib import Path

from pydantic import TypeAdapter

from voiceqa.experiments.plan import DEFAULT_PATHS, ExperimentPlan
from voiceqa.files import read_versioned_json, write_versioned_json

JOB_LIST_FORMAT_VERSION = 2


def add_plan_arguments(parser: ArgumentParser) -> None:
    """Add the options of run.sh that select the experiments."""
    group = parser.add_argument_group("run.sh's options (see run.sh --help)")
    group.add_argument("--conf", type=Path, required=True)
    for name, default in DEFAULT_PATHS.items():
        group.add_argument(f"--{name}", type=Path, default=default)
    for name in ("table", "tag", "asr_model", "ssl_model", "set", "seeds"):
        group.add_argument(f"--{name}", default="")
    group.add_argument("--as_paper", type=lambda value: value == "true", default=False)
    group.add_argument("--ngpu", dest="use_gpu", type=lambda count: int(count) > 0, default=False)


def read_plan(options: Namespace) -> ExperimentPlan:
    """Build a plan from the options of `add_plan_arguments`."""
    return ExperimentPlan(
        **{field.name: getattr(options, field.name) for field in fields(ExperimentPlan)}
    )


def write_job_list(path: Path, plan: ExperimentPlan, jobs: list[list[str]]) -> None:
    """List each job's visits or folds in a file, so that no name passes through a shell."""
    plan_options = {name: str(value) for name, value in asdict(plan).items()}
    content = {"plan": plan_options, "jobs": jobs, "host": platform.node()}
    write_versioned_json(path, JOB_LIST_FORMAT_VERSION, content)


def add_job_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of one job of stage 3, 4 or 5."""
    parser.add_argument("jobs", type=Path, help="the file that `voiceqa list-jobs` wrote")
    parser.add_argument("job", type=int, help="the 1-based index of the job to run")


def read_job(options: Namespace) -> tuple[ExperimentPlan, list[str]]:
    """Return the plan, and the visits or folds of this job."""
    content = read_versioned_json(options.jobs, JOB_LIST_FORMAT_VERSION)
    plan = TypeAdapter(ExperimentPlan).validate_python(content["plan"])
    return plan, content["jobs"][options.job - 1]
