"""Shared by both launchers: Kaldi-style job arguments, and job logs."""

import re
import shlex
import signal
import sys
from argparse import REMAINDER, ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path

from voiceqa.errors import VoiceqaError

LOG_TAIL_LINES = 20


@dataclass(frozen=True)
class Job:
    index: int
    command: list[str]
    log_path: Path

    @property
    def log_header(self) -> bytes:
        """The line that starts each run in the log."""
        return f"# {shlex.join(self.command)}\n".encode(errors="surrogateescape")

    def init_log(self) -> None:
        """Append the job's command to the log, which keeps the output of earlier runs."""
        self.log_path.parent.mkdir(parents=True, exist_ok=True)
        with self.log_path.open("ab") as file:
            file.write(b"\n" + self.log_header if file.tell() else self.log_header)

    def read_log_tail(self) -> list[str]:
        """Read this run's last lines in the log, with each progress bar as it was last drawn."""
        with self.log_path.open("rb") as file:
            file.seek(max(0, self.log_path.stat().st_size - 50_000))
            content = file.read()
        text = content[max(0, content.rfind(self.log_header)) :].decode(errors="replace")
        lines = [line.rstrip().rpartition("\r")[2] for line in text.split("\n")]
        return [line for line in lines if line.strip()][-LOG_TAIL_LINES:]

    def make_error(self, reason: str) -> VoiceqaError:
        """Make the error for a failed job, with the end of its log."""
        heading = f"job {self.index} {reason}. The end of {self.log_path}:"
        return VoiceqaError("\n  ".join([heading, *self.read_log_tail()]))


def describe_exit_status(status: int) -> str:
    """Describe a non-zero `Popen.returncode`, which is negative after a signal."""
    if status < 0:
        return f"was terminated by signal {-status} ({signal.strsignal(-status)})"
    return f"failed with status {status}"


def add_kaldi_arguments(parser: ArgumentParser) -> None:
    """Add the arguments that Kaldi's run.pl takes."""
    parser.add_argument("--max-jobs-run", type=int, default=sys.maxsize, metavar="N")
    parser.add_argument("--gpu", type=int, choices=[0, 1], default=0, help="GPUs for each job")
    parser.add_argument("range", metavar="JOB=1:N")
    parser.add_argument("log", type=Path, help="JOB in its name is replaced by the job index")
    parser.add_argument(
        "command", nargs=REMAINDER, help="the argument JOB is replaced too; no shell runs"
    )


def parse_jobs(options: Namespace) -> list[Job]:
    """Expand the arguments of `add_kaldi_arguments` into one job per index, bounds included."""
    bounds = re.fullmatch(r"JOB=(\d+):(\d+)", options.range)
    if not bounds:
        raise VoiceqaError(f"the job range must have the form JOB=1:N, got '{options.range}'")
    if not options.command:
        raise VoiceqaError(f"expected a command after the log path {options.log}")
    if options.max_jobs_run < 1:
        raise VoiceqaError(f"--max-jobs-run must be >= 1, got {options.max_jobs_run}")
    return [
        Job(
            index,
            [str(index) if argument == "JOB" else argument for argument in options.command],
            options.log.with_name(options.log.name.replace("JOB", str(index))),
        )
        for index in range(int(bounds[1]), int(bounds[2]) + 1)
    ]
