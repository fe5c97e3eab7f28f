"""Run jobs on this machine. Each gets an equal number of cores, and at most one GPU."""

import os
import subprocess
import time

from voiceqa.launchers.jobs import Job, describe_exit_status
from voiceqa.launchers.progress import ProgressDisplay
from voiceqa.parallel import get_cpu_count


def run_local_jobs(jobs: list[Job], max_concurrency: int, *, use_gpu: bool) -> None:
    """Run jobs `max_concurrency` at a time. The first that fails stops the others."""
    slots = _allocate_workers(min(max_concurrency, len(jobs)), use_gpu=use_gpu)
    pending = list(jobs)
    progress = ProgressDisplay(jobs)
    running: dict[int, tuple[Job, subprocess.Popen[bytes]]] = {}
    try:
        while pending or running:
            for slot, environment in enumerate(slots):
                if slot not in running and pending:
                    job = pending.pop(0)
                    running[slot] = job, _start_job(job, environment)
            progress.show([job for job, _ in running.values()])
            time.sleep(0.05)
            for slot, (job, process) in list(running.items()):
                if process.poll() is not None:
                    del running[slot]
                    progress.mark_finished(job)
                    if process.returncode != 0:
                        raise job.make_error(describe_exit_status(process.returncode))
    finally:
        progress.show([])
        for _, process in running.values():
            process.terminate()
        for _, process in running.values():
            process.wait()


def _allocate_workers(max_workers: int, *, use_gpu: bool) -> list[dict[str, str]]:
    """Return the environment variables of each worker slot: its thread count and its GPU."""
    cpu_count = get_cpu_count()
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        cpu_count = min(cpu_count, max(1, int(limit)) * max_workers)
    slots: list[dict[str, str]] = [{} for _ in range(min(max_workers, cpu_count))]
    if use_gpu:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = range(max_workers) if visible is None else visible.split(",")[:max_workers]
        slots = [{"CUDA_VISIBLE_DEVICES": str(gpu)} for gpu in gpus]
    return [
        {**os.environ, **slot, "OMP_NUM_THREADS": str(max(1, cpu_count // len(slots)))}
        for slot in slots
    ]


def _start_job(job: Job, environment: dict[str, str]) -> subprocess.Popen[bytes]:
    job.init_log()
    with job.log_path.open("ab") as log:
        return subprocess.Popen(
            job.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment
        )
