"""Shared by the benchmarks: timers, and the format of a row."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

WHISPER = "openai/whisper-small"
VOICEQA = Path(sys.executable).with_name("voiceqa")


def print_row(title: str, seconds: float, baseline: float | None = None, note: str = "") -> None:
    comparison = f"{baseline:8.2f} s {baseline / seconds:7.2f} x" if baseline else " " * 20
    print(f"{title:46}{seconds:8.2f} s {comparison}  {note}".rstrip(), flush=True)


def measure_seconds(function: Callable[[], object], repeats: int = 1) -> float:
    """Return the median wall time of `repeats` calls of `function`."""

    def measure_once() -> float:
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    return statistics.median(measure_once() for _ in range(repeats))


def run_timed(*command: object, repeats: int = 1) -> tuple[float, float]:
    """Run `command` in a subprocess, and return its median seconds and peak memory in MB."""
    peaks = []

    def start() -> None:
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen([*map(str, command)], stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
            peaks.append(usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
            if status:
                log.seek(0)
                sys.exit(log.read().decode(errors="replace"))

    return measure_seconds(start, repeats), max(peaks)
