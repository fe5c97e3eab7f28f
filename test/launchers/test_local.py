import subprocess
import sys

import pytest
from helpers import VOICEQA_EXECUTABLE

from voiceqa.parallel import get_cpu_count


def run_launcher(tmp_path, code, *options):
    log = tmp_path / "JOB logs" / "x.JOB.log"
    command = [sys.executable, "-c", f"import os, sys; {code}", "JOB", "$(a JOB)"]
    launcher = [VOICEQA_EXECUTABLE, "run-local", *options, "JOB=1:3", log]
    return subprocess.run([*launcher, *command], capture_output=True, text=True, timeout=60)


def test_each_job_gets_its_index_its_log_and_unexpanded_arguments(tmp_path):
    assert run_launcher(tmp_path, "print(sys.argv[1:])", "--max-jobs-run", "2").returncode == 0
    for index in "123":
        log = (tmp_path / "JOB logs" / f"x.{index}.log").read_text()
        assert log.endswith(f"['{index}', '$(a JOB)']\n")


def test_a_failed_job_prints_the_end_of_its_log(tmp_path):
    process = run_launcher(
        tmp_path, "print(*range(100), sep=os.linesep); sys.exit(sys.argv[1] == '2')"
    )
    assert process.returncode == 1
    assert "job 2 failed" in process.stderr
    assert process.stderr.split()[-20:] == [str(index) for index in range(80, 100)]


def test_concurrent_jobs_get_distinct_gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,7")
    run_launcher(tmp_path, "print(os.environ['CUDA_VISIBLE_DEVICES'])", "--gpu", "1")
    assert sorted(log.read_text().split()[-1] for log in tmp_path.rglob("*.log")) == ["4", "5", "7"]


@pytest.mark.parametrize("max_concurrency", [1, 2, 99])
def test_cores_are_divided_between_concurrent_jobs(tmp_path, monkeypatch, max_concurrency):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    run_launcher(
        tmp_path, "print(os.environ['OMP_NUM_THREADS'])", "--max-jobs-run", str(max_concurrency)
    )
    threads = {int(log.read_text().split()[-1]) for log in tmp_path.rglob("*.log")}
    assert threads == {get_cpu_count() // min(max_concurrency, 3, get_cpu_count())}


def test_a_job_that_is_killed_names_the_signal(tmp_path):
    assert "terminated by signal 9" in run_launcher(tmp_path, "os.kill(os.getpid(), 9)").stderr
