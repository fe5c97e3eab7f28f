"""Terminate with the parent run.sh, and remove the job lists of killed runs."""

import json
import os
import platform
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

DRIVER_PID_VARIABLE = "VOICEQA_DRIVER_PID"  # set by run.sh


def start_driver_watchdog() -> None:
    """Terminate this process if its run.sh dies, as from SIGKILL, which no trap can catch."""

    def watch_parent(driver_pid: int) -> None:
        while os.getppid() == driver_pid:
            time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGTERM)

    if os.environ.get(DRIVER_PID_VARIABLE) == str(parent := os.getppid()):
        threading.Thread(target=watch_parent, args=[parent], daemon=True).start()


def remove_stale_job_lists(logdir: Path) -> None:
    """Remove each `<step>.<pid>.jobs` whose run.sh ran on this machine, and has exited."""
    for path in logdir.glob("*/*.*.jobs"):
        with suppress(OSError, ValueError):
            is_local = json.loads(path.read_bytes()).get("host") in (None, platform.node())
            if is_local and not _is_running(int(path.suffixes[-2][1:])):
                path.unlink()


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # signal 0 only checks that the process exists
    except ProcessLookupError:
        return False
    return True
