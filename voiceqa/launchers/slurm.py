"""Run jobs as one Slurm job array, through submitit."""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import submitit

from voiceqa.errors import VoiceqaError
from voiceqa.files import read_text, write_text
from voiceqa.launchers.jobs import Job, describe_exit_status
from voiceqa.launchers.progress import ProgressDisplay

log = logging.getLogger(__name__)

POLL_SECONDS = 2
FILE_DELAY_SECONDS = 30  # until a shared file system shows what a node has written

_UNLISTED = "UNLISTED"  # our state for a task that squeue has no record of
# Final states in which the task's own files give the outcome.
_EXITED_STATES = ("COMPLETED", "FAILED", _UNLISTED)
# Final states in which Slurm ended the task. In any other state it is queued, running or requeued.
_TERMINATION_REASONS = {
    "TIMEOUT": "exceeded Slurm's time limit of {time_limit}; raise it with --sbatch time=LIMIT",
    "OUT_OF_MEMORY": "exceeded Slurm's memory limit; raise it with --sbatch mem=SIZE",
    "PREEMPTED": "was preempted, and Slurm did not requeue it",
    "NODE_FAIL": "was on a node that failed, and Slurm did not requeue it",
    "BOOT_FAIL": "was assigned a node that failed to boot",
    "DEADLINE": "could not finish before its Slurm deadline",
    "CANCELLED": "was cancelled in Slurm",
}


@dataclass
class _Task:
    """One element of the job array, with its state at the last poll."""

    job: Job
    handle: submitit.Job[None]
    state: str = "PENDING"
    time_limit: str = ""
    state_start_time: float = 0

    def update_state(self, state: str, time_limit: str) -> None:
        """Record a row of squeue, and log a return to the queue."""
        if state != self.state:
            if state == "PENDING" and self.state != _UNLISTED:
                log.info("Slurm requeued job %d; waiting for it", self.job.index)
            self.state_start_time = time.monotonic()
        self.state = state
        self.time_limit = time_limit


def run_slurm_jobs(
    jobs: list[Job], max_concurrency: int, cpus_per_job: int, sbatch_options: dict[str, Any]
) -> None:
    """Run jobs with the given options of sbatch. The first that fails cancels the others."""
    if not shutil.which("sbatch"):
        raise VoiceqaError("cmd.sh selects Slurm, but sbatch is not on PATH")
    for job in jobs:
        job.init_log()
    progress = ProgressDisplay(jobs)
    directory = Path(tempfile.mkdtemp(prefix="slurm.", dir=jobs[0].log_path.parent))
    if "no-requeue" not in sbatch_options:
        sbatch_options = {"requeue": True, **sbatch_options}
    executor = submitit.SlurmExecutor(directory, max_num_timeout=0)
    executor.update_parameters(
        job_name="voiceqa",
        time=None,  # the partition's own limit, unless `sbatch_options` has one
        cpus_per_task=cpus_per_job,
        array_parallelism=min(max_concurrency, len(jobs)),
        additional_parameters=sbatch_options,
        use_srun=False,
    )
    try:
        handles = executor.map_array(
            _run_job, jobs, [cpus_per_job] * len(jobs), [directory] * len(jobs)
        )
    except submitit.core.utils.FailedJobError as error:
        raise VoiceqaError(f"Slurm rejected the jobs; see cmd.sh. {error}".strip()) from error
    array_id = handles[0].job_id.partition("_")[0]
    try:
        _wait_for_tasks(array_id, [*map(_Task, jobs, handles)], directory, progress)
    except BaseException:
        subprocess.run(["scancel", array_id], capture_output=True)
        raise
    shutil.rmtree(directory, ignore_errors=True)


def _wait_for_tasks(
    array_id: str, tasks: list[_Task], directory: Path, progress: ProgressDisplay
) -> None:
    while tasks:
        time.sleep(POLL_SECONDS)
        rows = _query_squeue(array_id)
        for task in [task for task in tasks if _has_succeeded(task, directory)]:
            tasks.remove(task)
            progress.mark_finished(task.job)
        if rows is not None:
            for task in tasks:
                task.update_state(*rows.get(task.handle.job_id, (_UNLISTED, "")))
                if reason := _get_failure_reason(task, directory):
                    raise task.job.make_error(reason)
        progress.show([task.job for task in tasks if len(task.job.read_log_tail()) > 1])


def _query_squeue(array_id: str) -> dict[str, tuple[str, str]] | None:
    """Return each task's state and time limit by its id, or None if the controller is down.

    submitit's own watcher calls sacct, which needs an accounting database.
    """
    options = ["--noheader", "--array", "--states=all", "--format=%i|%T|%l", f"--jobs={array_id}"]
    result = subprocess.run(["squeue", *options], capture_output=True, text=True)
    if result.returncode and "Invalid job id" not in result.stderr:
        _warn_squeue_failure(result.stderr.strip())
        return None
    rows = (line.strip().split("|") for line in result.stdout.splitlines())
    return {row[0]: (row[1], row[2]) for row in rows if len(row) == 3}


@cache  # once per distinct message, not at every poll
def _warn_squeue_failure(stderr: str) -> None:
    log.warning("squeue failed (%s); no failed job is detected until it answers again", stderr)


def _has_succeeded(task: _Task, directory: Path) -> bool:
    if not task.handle.paths.result_pickle.exists():
        return False
    if task.handle.exception():
        raise task.job.make_error(f"could not be started; the traceback is in {directory}")
    return True


def _get_failure_reason(task: _Task, directory: Path) -> str | None:
    """Describe why a task without a result has failed, or return None while it may still succeed.

    An exit status alone is not final: the command of a requeued task also exits with one.
    """
    is_overdue = time.monotonic() - task.state_start_time > FILE_DELAY_SECONDS
    if task.state in ("PREEMPTED", "NODE_FAIL") and not is_overdue:  # a requeue may follow
        return None
    if task.state in _TERMINATION_REASONS:
        return _TERMINATION_REASONS[task.state].format(time_limit=task.time_limit)
    if task.state not in _EXITED_STATES:
        return None
    status_path = _get_status_path(task.job, directory)
    if status_path.exists() and (task.state == "FAILED" or is_overdue):
        return describe_exit_status(int(read_text(status_path)))
    return f"ended without a result; Slurm's messages are in {directory}" if is_overdue else None


def _get_status_path(job: Job, directory: Path) -> Path:
    return directory / f"{job.index}.status"


def _run_job(job: Job, cpus: int, directory: Path) -> None:
    """Run `job` on the node. Only success returns, so only success leaves a submitit result.

    submitit ignores the SIGTERM of a preemption, and would save any return value as final.
    """
    status_path = _get_status_path(job, directory)
    status_path.unlink(missing_ok=True)  # from before a requeue
    environment = {**os.environ, "OMP_NUM_THREADS": str(cpus)}
    with job.log_path.open("ab") as file:
        status = subprocess.run(job.command, stdout=file, stderr=file, env=environment).returncode
    if status:
        write_text(status_path, str(status))
        sys.exit(status if status > 0 else 128 - status)
