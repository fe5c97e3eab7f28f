"""The internal commands that run.sh calls, grouped so that each imports only what it needs."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import NamedTuple


class Command(NamedTuple):
    """An entry of a module's `COMMANDS`. The docstring of `run` is the description in --help."""

    run: Callable[[Namespace], None]
    add_arguments: Callable[[ArgumentParser], None] = lambda parser: None
