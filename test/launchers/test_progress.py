"""The forwarding of epoch lines from the jobs' logs to the console."""

import sys

import pytest

from voiceqa.cli.main import main
from voiceqa.launchers import progress
from voiceqa.launchers.jobs import Job
from voiceqa.launchers.progress import ProgressDisplay


def append_log(job, text):
    with job.log_path.open("a", newline="") as file:
        file.write(text)


@pytest.fixture
def jobs(tmp_path):
    jobs = [Job(index, ["train"], tmp_path / f"{index}.log") for index in range(1, 6)]
    for job in jobs:
        job.init_log()
    return jobs


def test_a_rerun_keeps_the_log_and_prints_only_its_own_epoch_lines(tmp_path, capsys):
    code = "import sys; print('noise\\n50%\\r[model', sys.argv[1] + '] epoch', sys.argv[2])"
    for epoch in "12":
        command = [sys.executable, "-c", code, "JOB", epoch]
        assert main(["run-local", "JOB=1:2", str(tmp_path / "JOB.log"), *command]) == 0
        lines = sorted(capsys.readouterr().err.splitlines())
        assert lines == [f"[model 1] epoch {epoch}", f"[model 2] epoch {epoch}"]
    assert (tmp_path / "1.log").read_text().count("[model 1] epoch") == 2


def test_a_line_is_printed_once_and_only_when_complete(jobs, capsys):
    display = ProgressDisplay(jobs)
    for text, expected in (("[a] epoch 1/2: lo", ""), ("ss\n", "[a] epoch 1/2: loss\n"), ("", "")):
        append_log(jobs[0], text)
        display.show(jobs)
        assert capsys.readouterr().err == expected


@pytest.mark.parametrize(("job_count", "expected_epochs"), [(4, "123"), (5, "3")])
def test_a_terminal_gets_only_the_latest_lines_of_many_jobs(
    jobs, capsys, monkeypatch, job_count, expected_epochs
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(progress, "THROTTLE_INTERVAL_SECONDS", 0)
    display = ProgressDisplay(jobs)
    append_log(jobs[0], "[a] epoch 1\n[a] epoch 2\n[a] epoch 3\n\r50%")
    display.show(jobs[:job_count])
    assert capsys.readouterr().err.splitlines() == [
        *(f"[a] epoch {epoch}" for epoch in expected_epochs),
        "job 1/5: 50%",
        *(f"job {index}/5: starting" for index in range(2, job_count + 1)),
    ]


def test_the_log_tail_omits_earlier_runs(jobs):
    append_log(jobs[0], "an earlier error\r50%")
    jobs[0].init_log()
    append_log(jobs[0], "a new error\n")
    assert jobs[0].read_log_tail() == ["# train", "a new error"]
