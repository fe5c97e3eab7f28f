"""CPU and thread counts, and a limit on BLAS threads."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

MAX_THREADS = 8  # one recording has at most this many chunks to process in parallel

_lock = Lock()
_reference_count = 0
_blas_limit = ExitStack()


def get_cpu_count() -> int:
    """Return the number of CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def get_thread_count() -> int:
    """Return the size of a thread pool. The launchers set it per job in OMP_NUM_THREADS."""
    value = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(value)) if value.isdigit() else min(get_cpu_count(), MAX_THREADS)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread while any thread is in this context, to avoid oversubscription."""
    global _reference_count
    with _lock:
        if not _reference_count:
            _blas_limit.enter_context(_get_controller().limit(limits=1, user_api="blas"))
        _reference_count += 1
    try:
        yield
    finally:
        with _lock:
            _reference_count -= 1
            if not _reference_count:
                _blas_limit.close()


@cache
def _get_controller() -> ThreadpoolController:
    return ThreadpoolController()
