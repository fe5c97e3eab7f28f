"""The parser of Kaldi-style job arguments, and the reading of job logs."""

from argparse import ArgumentParser
from pathlib import Path

import pytest

from voiceqa.errors import VoiceqaError
from voiceqa.launchers.jobs import Job, add_kaldi_arguments, parse_jobs


def parse_command_line(command_line):
    parser = ArgumentParser()
    add_kaldi_arguments(parser)
    return parse_jobs(parser.parse_args(command_line.split()))


def test_job_is_replaced_in_the_log_name_and_in_whole_arguments():
    assert parse_command_line("--gpu 1 JOB=9:10 JOB/x.JOB.log train --gpu JOB JOB.txt") == [
        Job(9, ["train", "--gpu", "9", "JOB.txt"], Path("JOB/x.9.log")),
        Job(10, ["train", "--gpu", "10", "JOB.txt"], Path("JOB/x.10.log")),
    ]


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("JOB=3 x.log true", "the job range must have the form JOB=1:N, got 'JOB=3'"),
        ("TASK=1:3 x.log true", "got 'TASK=1:3'"),
        ("JOB=1:3 x.log", "expected a command after the log path x.log"),
        ("--max-jobs-run 0 JOB=1:3 x.log true", "--max-jobs-run must be >= 1, got 0"),
    ],
)
def test_malformed_arguments_are_rejected(command_line, expected_message):
    with pytest.raises(VoiceqaError, match=expected_message):
        parse_command_line(command_line)


def test_log_tail_has_the_last_state_of_a_progress_bar(tmp_path):
    job = Job(1, ["echo", "two words"], tmp_path / "log/x.1.log")
    job.init_log()
    with job.log_path.open("ab") as file:
        file.write(b"\r10%\r90%\n\nerror \xff\n")
    assert job.read_log_tail() == ["# echo 'two words'", "90%", "error \N{REPLACEMENT CHARACTER}"]
