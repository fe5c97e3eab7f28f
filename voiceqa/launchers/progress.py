"""Show the jobs' progress on the console, by following their logs."""

import re
import shutil
import sys
import time
from collections.abc import Sequence

from voiceqa.launchers.jobs import Job

# The log lines that are forwarded to the console: the trainer's `[MODEL] ... epoch N ...`.
EPOCH_LINE_PATTERN = re.compile(r"\[.+\] .*\bepoch \d+")
# With more running jobs than this, a terminal gets only each job's latest line, at an interval.
MAX_UNTHROTTLED_JOBS = 4
THROTTLE_INTERVAL_SECONDS = 10
REPORT_INTERVAL_SECONDS = 60  # without any output, if stderr is not a terminal


class ProgressDisplay:
    """Prints the jobs' epoch lines, above a status line for each running job.

    A status line is the last line of the job's log, which is mostly its progress bar.
    """

    def __init__(self, jobs: Sequence[Job]) -> None:
        """Create it before `jobs` start: what their logs hold by then is never printed."""
        self.offsets = {
            job.index: job.log_path.stat().st_size if job.log_path.exists() else 0 for job in jobs
        }
        self.finished_jobs: list[Job] = []  # whose last lines have yet to be printed
        self.drawn_line_count = 0
        self.last_output_time = time.monotonic()

    def mark_finished(self, job: Job) -> None:
        """Have the next `show` print the remaining epoch lines of `job`."""
        self.finished_jobs.append(job)

    def show(self, running_jobs: list[Job]) -> None:
        """Print the new epoch lines, and draw the status lines."""
        is_terminal = sys.stderr.isatty()
        idle_seconds = time.monotonic() - self.last_output_time
        is_throttled = is_terminal and len(running_jobs) > MAX_UNTHROTTLED_JOBS
        lines = []
        if not is_throttled or idle_seconds >= THROTTLE_INTERVAL_SECONDS:
            for job in [*self.finished_jobs, *running_jobs]:
                epoch_lines = self._read_epoch_lines(job)
                lines += epoch_lines[-1:] if is_throttled else epoch_lines
            self.finished_jobs.clear()
        if not (is_terminal or lines) and idle_seconds > REPORT_INTERVAL_SECONDS:
            lines = [self._format_status(job) for job in running_jobs]
        if lines:
            self.last_output_time = time.monotonic()
        erase = "\033[F\033[K" * self.drawn_line_count
        if is_terminal:
            width, height = shutil.get_terminal_size()
            statuses = [self._format_status(job)[: width - 1] for job in running_jobs[: height - 1]]
            self.drawn_line_count = len(statuses)
            lines += statuses
        sys.stderr.write(erase + "".join(f"{line}\n" for line in lines))

    def _read_epoch_lines(self, job: Job) -> list[str]:
        """Read the complete epoch lines that `job` has logged since the last call."""
        with job.log_path.open("rb") as file:
            file.seek(self.offsets[job.index])
            # A progress bar ends its updates with a carriage return.
            *raw_lines, partial_line = re.split(rb"[\r\n]", file.read())
            self.offsets[job.index] = file.tell() - len(partial_line)
        lines = [line.decode(errors="replace") for line in raw_lines]
        return [line for line in lines if EPOCH_LINE_PATTERN.match(line)]

    def _format_status(self, job: Job) -> str:
        log_lines = job.read_log_tail()
        has_output = log_lines and not log_lines[-1].startswith("# ")  # see `Job.log_header`
        status = log_lines[-1] if has_output else "starting"
        return f"job {job.index}/{len(self.offsets)}: {status}"
