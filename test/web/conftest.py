import os
import subprocess
from contextlib import contextmanager

import pytest
from helpers import VOICEQA_EXECUTABLE


@pytest.fixture(scope="session")
def start_server():
    """Return a context manager that runs `voiceqa serve`, yields its URL, and kills it on exit."""

    @contextmanager
    def run_server(directory, *, command_prefix=(), **environment):
        command = [*command_prefix, VOICEQA_EXECUTABLE, "serve", directory, "--no-browser"]
        with subprocess.Popen(
            command, env=os.environ | environment, stdout=subprocess.PIPE, text=True
        ) as process:
            try:
                yield process.stdout.readline().split()[-1]
            finally:
                process.kill()

    return run_server
