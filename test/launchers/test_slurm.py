"""`voiceqa run-slurm` against mock Slurm programs, which run the submitted script."""

import os
import shlex
import sys
from pathlib import Path

import pytest

from voiceqa.cli.main import main

pytestmark = pytest.mark.slow

# The first attempt of job 1 has itself evicted. `handler` is its reaction to SIGTERM.
EVICTED_JOB = """
echo "started $0"
if [ "$0" = 1 ] && mkdir "$MOCK_SLURM_EVICTION.once"; then
    trap '{handler}' TERM
    echo {states} > "$MOCK_SLURM_EVICTION.new"
    mv "$MOCK_SLURM_EVICTION.new" "$MOCK_SLURM_EVICTION"
    sleep 600
fi
echo "finished $0"
"""


@pytest.fixture
def slurm_directory(tmp_path, monkeypatch):
    directory = tmp_path / "slurm"
    directory.mkdir()
    mock = shlex.join([sys.executable, str(Path(__file__).with_name("mock_slurm.py"))])
    scripts = {
        name: f'exec {mock} {shlex.quote(str(directory))} {name} "$@"'
        for name in ("sbatch", "squeue", "scancel")
    }
    scripts |= dict.fromkeys(("srun", "sacct", "scontrol"), "echo 'not available' >&2; exit 1")
    for name, script in scripts.items():
        (directory / name).write_text(f"#!/bin/sh\n{script}\n")
        (directory / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{directory}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("voiceqa.launchers.slurm.POLL_SECONDS", 0.1)
    yield directory
    (directory / "cancelled").touch()


@pytest.fixture
def run_slurm(slurm_directory, tmp_path):
    def run(script, *options, job_count=2):
        jobs = [f"JOB=1:{job_count}", str(tmp_path / "log/x.JOB.log")]
        return main(["run-slurm", *options, *jobs, "bash", "-c", script, "JOB"])

    return run


@pytest.mark.parametrize(
    ("states", "handler", "job_count"),
    [
        ("PENDING", "trap - TERM; kill $$", 2),
        ("PREEMPTED REQUEUED PENDING", "exit 143", 2),
        ("CONTROLLER_DOWN NODE_FAIL PENDING", "exit 1", 1),
    ],
)
def test_a_requeued_task_is_waited_for(
    run_slurm, slurm_directory, tmp_path, caplog, states, handler, job_count
):
    assert run_slurm(EVICTED_JOB.format(states=states, handler=handler), job_count=job_count) == 0
    lines = (tmp_path / "log/x.1.log").read_text().splitlines()
    assert (lines.count("started 1"), lines.count("finished 1")) == (2, 1)
    assert "requeued job 1" in caplog.text
    assert not (slurm_directory / "cancelled").exists()
    assert "--requeue" in (slurm_directory / "script").read_text()


@pytest.mark.parametrize(
    ("state", "expected_message"),
    [
        ("TIMEOUT", "job 1 exceeded Slurm's time limit of 2:00:00"),
        ("OUT_OF_MEMORY", "job 1 exceeded Slurm's memory limit"),
        ("PREEMPTED", "job 1 was preempted, and Slurm did not requeue it"),
        ("CANCELLED", "job 1 was cancelled"),
    ],
)
def test_the_reason_for_a_termination_is_named(
    run_slurm, slurm_directory, capsys, monkeypatch, state, expected_message
):
    monkeypatch.setattr("voiceqa.launchers.slurm.FILE_DELAY_SECONDS", 0.5)
    assert run_slurm(EVICTED_JOB.format(states=state, handler="exit 143"), job_count=1) == 1
    assert expected_message in capsys.readouterr().err
    assert (slurm_directory / "cancelled").read_text() == "77"


def test_a_task_that_disappears_without_a_result_fails(run_slurm, capsys, monkeypatch):
    monkeypatch.setattr("voiceqa.launchers.slurm.FILE_DELAY_SECONDS", 0.5)
    assert run_slurm(EVICTED_JOB.format(states="PURGED", handler="sleep 600"), job_count=1) == 1
    assert "job 1 ended without a result" in capsys.readouterr().err


def test_a_failed_task_cancels_the_array_and_prints_its_log(run_slurm, slurm_directory, capsys):
    script = 'if [ "$0" = 2 ]; then echo "error in $0"; exit 3; fi; sleep 600'
    assert run_slurm(script, "--sbatch", "no-requeue") == 1
    message = capsys.readouterr().err
    assert "job 2 failed with status 3" in message
    assert "error in 2" in message
    assert (slurm_directory / "cancelled").read_text() == "77"
    assert "--requeue" not in (slurm_directory / "script").read_text()
