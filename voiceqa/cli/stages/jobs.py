"""Commands of stages 3 to 5: list the pending jobs, and run one of them."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from voiceqa.cli.stages import Command
from voiceqa.cli.stages.arguments import (
    add_job_arguments,
    add_plan_arguments,
    read_job,
    read_plan,
    write_job_list,
)
from voiceqa.experiments.stages import (
    extract_features,
    find_uncached_visits,
    list_unpredicted_folds,
    predict_fold,
    prepare_training_folds,
    require_trainable,
    train_fold,
    write_split_scps,
)

# Each job takes seconds to start, but a few long ones would leave cores idle at the end.
# A GPU gets one job, whose folds share the features in its memory.
TRAINING_JOBS_PER_SLOT = 8


def _add_list_jobs_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("step", choices=["extract", "train", "predict"])
    parser.add_argument("jobs", type=Path, help="the file to write")
    parser.add_argument("--nj", type=int, default=1, help="the number of jobs that run at a time")
    add_plan_arguments(parser)


def list_jobs(options: Namespace) -> None:
    """Set up a stage, write the list of its pending jobs, and print the job count."""
    plan = read_plan(options)
    if options.step == "extract":
        require_trainable(plan)  # fail before the extraction, and not in stage 4
        items = find_uncached_visits(plan)
    else:
        find_folds = prepare_training_folds if options.step == "train" else list_unpredicted_folds
        items = [str(fold.directory) for fold in find_folds(plan)]
    jobs_per_slot = TRAINING_JOBS_PER_SLOT if options.step == "train" and not plan.use_gpu else 1
    job_count = min(len(items), options.nj * jobs_per_slot)
    jobs = [items[index::job_count] for index in range(job_count)]
    write_job_list(options.jobs, plan, jobs)
    print(job_count)


def run_extraction_job(options: Namespace) -> None:
    """Cache the missing features of one job's visits."""
    plan, visits = read_job(options)
    extract_features(plan, set(visits))


def index_features(options: Namespace) -> None:
    """Write a feats.scp for each split and cached layer."""
    write_split_scps(read_plan(options))


def run_training_job(options: Namespace) -> None:
    """Train one job's models, resuming from any checkpoints."""
    plan, fold_directories = read_job(options)
    for directory in fold_directories:
        train_fold(Path(directory), plan.datadir, plan.dumpdir, use_gpu=plan.use_gpu)


def run_prediction_job(options: Namespace) -> None:
    """Write the predictions of one job's models for their dev and test splits."""
    plan, fold_directories = read_job(options)
    for directory in fold_directories:
        predict_fold(Path(directory), plan.datadir, plan.dumpdir, use_gpu=plan.use_gpu)


COMMANDS = {
    "list-jobs": Command(list_jobs, _add_list_jobs_arguments),
    "extract": Command(run_extraction_job, add_job_arguments),
    "index-features": Command(index_features, add_plan_arguments),
    "train": Command(run_training_job, add_job_arguments),
    "predict": Command(run_prediction_job, add_job_arguments),
}
