"""sbatch, squeue and scancel for tests: `python mock_slurm.py DIRECTORY PROGRAM ARGUMENTS...`.

DIRECTORY holds each task's state. To evict its task, a job writes to $MOCK_SLURM_EVICTION the
states that follow, one for each call of squeue. PENDING as the last state requeues the task.
"""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

ARRAY_ID = "77"
TIMEOUT_SECONDS = 120
DIRECTORY = Path(sys.argv[1])


def set_state(task_id, state):
    (DIRECTORY / f"{task_id}.new").write_text(state)
    (DIRECTORY / f"{task_id}.new").replace(DIRECTORY / f"{task_id}.state")


def is_cancelled():
    return (DIRECTORY / "cancelled").exists()


def wait_until(condition):
    """Poll until `condition` holds or the job is cancelled. Return False on a timeout."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (condition() or is_cancelled()):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def wait_until_reported(task_id, state):
    report_path = DIRECTORY / f"{task_id}.{state}.reported"
    report_path.unlink(missing_ok=True)
    set_state(task_id, state)
    if not wait_until(report_path.exists):
        raise TimeoutError(f"squeue did not report task {task_id} as {state}")


def run_task(script, task_id):
    eviction_path = DIRECTORY / f"{task_id}.eviction"
    variables = {"SLURM_JOB_ID": ARRAY_ID, "MOCK_SLURM_EVICTION": str(eviction_path)}
    if "_" in task_id:
        variables |= {"SLURM_ARRAY_JOB_ID": ARRAY_ID, "SLURM_ARRAY_TASK_ID": task_id.split("_")[1]}
    while True:
        wait_until_reported(task_id, "RUNNING")
        process = subprocess.Popen(["bash", script], env=os.environ | variables, process_group=0)
        has_timed_out = not wait_until(
            lambda process=process: process.poll() is not None or eviction_path.exists()
        )
        if process.returncode is not None:
            return set_state(task_id, "FAILED" if process.returncode else "COMPLETED")
        terminate_process_group(process)
        if has_timed_out:
            return set_state(task_id, "TIMEOUT")
        if is_cancelled():
            return set_state(task_id, "CANCELLED")
        states = eviction_path.read_text().split()
        eviction_path.unlink()
        for state in ("COMPLETING", *states):
            wait_until_reported(task_id, state)
        if states[-1] != "PENDING":
            return None


def terminate_process_group(process):
    """Send SIGTERM to every process of the task, and SIGKILL after Slurm's KillWait."""
    os.killpg(process.pid, signal.SIGTERM)
    time.sleep(1)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def submit_job(script):
    (DIRECTORY / "script").write_text(Path(script).read_text())
    array = re.search(r"--array=0-(\d+)", Path(script).read_text())
    task_ids = (
        [f"{ARRAY_ID}_{index}" for index in range(int(array[1]) + 1)] if array else [ARRAY_ID]
    )
    for task_id in task_ids:
        set_state(task_id, "PENDING")
        with (DIRECTORY / f"{task_id}.log").open("w") as log:
            command = [sys.executable, __file__, DIRECTORY, "slurmd", script, task_id]
            subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    print(f"Submitted batch job {ARRAY_ID}")


def print_queue(*_options):
    states = {path.stem: path.read_text() for path in DIRECTORY.glob("*.state")}
    for task_id, state in states.items():
        (DIRECTORY / f"{task_id}.{state}.reported").touch()
        if state not in ("PURGED", "CONTROLLER_DOWN"):
            print(f"{task_id}|{state}|2:00:00")
    if "CONTROLLER_DOWN" in states.values():
        sys.exit("slurm_load_jobs error: Unable to contact slurm controller (connect failure)")
    if set(states.values()) == {"PURGED"}:
        sys.exit("slurm_load_jobs error: Invalid job id specified")


def cancel_job(job_id):
    (DIRECTORY / "cancelled").write_text(job_id)


if __name__ == "__main__":
    programs = {"sbatch": submit_job, "squeue": print_queue, "scancel": cancel_job}
    (programs | {"slurmd": run_task})[sys.argv[2]](*sys.argv[3:])
