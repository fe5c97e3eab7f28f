"""The parser of squeue's output, and the outcome of a task in each Slurm state."""

import subprocess

import pytest

from voiceqa.launchers import slurm
from voiceqa.launchers.jobs import Job


@pytest.mark.parametrize(
    ("returncode", "stdout", "stderr", "expected_rows"),
    [
        (
            0,
            "CLUSTER: main\n77_0|RUNNING|2:00:00\n 77_1|PENDING|UNLIMITED \n",
            "",
            {"77_0": ("RUNNING", "2:00:00"), "77_1": ("PENDING", "UNLIMITED")},
        ),
        (1, "", "slurm_load_jobs error: Invalid job id specified", {}),
        (1, "", "slurm_load_jobs error: Unable to contact slurm controller", None),
    ],
)
def test_squeue_output_is_parsed(monkeypatch, returncode, stdout, stderr, expected_rows):
    process = subprocess.CompletedProcess([], returncode, stdout, stderr)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: process)
    assert slurm._query_squeue("77") == expected_rows


def test_a_failing_squeue_is_reported_once(monkeypatch, caplog):
    process = subprocess.CompletedProcess([], 1, "", "squeue: error: Access denied\n")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: process)
    assert [slurm._query_squeue("77") for _ in range(3)] == [None] * 3
    assert caplog.text.count("squeue failed (squeue: error: Access denied)") == 1


@pytest.mark.parametrize(
    ("state", "exit_status", "is_overdue", "expected_reason"),
    [
        ("PENDING", 143, True, None),
        ("RUNNING", None, True, None),
        ("COMPLETING", 143, True, None),
        ("PREEMPTED", 143, False, None),
        ("PREEMPTED", 143, True, "was preempted"),
        ("NODE_FAIL", None, False, None),
        ("NODE_FAIL", None, True, "was on a node that failed"),
        ("TIMEOUT", 143, False, "exceeded Slurm's time limit of 2:00:00"),
        ("OUT_OF_MEMORY", -9, False, "exceeded Slurm's memory limit"),
        ("CANCELLED", None, False, "was cancelled"),
        ("FAILED", 3, False, "failed with status 3"),
        ("FAILED", -9, False, "was terminated by signal 9"),
        ("FAILED", None, False, None),
        ("COMPLETED", None, False, None),
        ("COMPLETED", None, True, "ended without a result"),
        ("UNLISTED", 3, False, None),
        ("UNLISTED", 3, True, "failed with status 3"),
    ],
)
def test_failure_reason(tmp_path, monkeypatch, state, exit_status, is_overdue, expected_reason):
    monkeypatch.setattr(slurm, "FILE_DELAY_SECONDS", -1 if is_overdue else float("inf"))
    if exit_status:
        (tmp_path / "1.status").write_text(str(exit_status))
    task = slurm._Task(Job(1, ["true"], tmp_path / "x.log"), handle=None)
    task.update_state(state, "2:00:00")
    reason = slurm._get_failure_reason(task, tmp_path)
    if expected_reason is None:
        assert reason is None
    else:
        assert reason.startswith(expected_reason)
