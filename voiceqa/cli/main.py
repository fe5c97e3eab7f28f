"""The entry point: import the requested command alone, run it, and print errors as messages."""

import argparse
import atexit
import gc
import importlib
import io
import logging
import os
import signal
import sys

from voiceqa import __version__
from voiceqa.errors import VoiceqaError, require_recipes_extra

COMMANDS = {
    "serve": "record, check and rate in your browser",
    "assess": "rate recordings on GRBAS and CAPE-V",
    "compare": "the change between two recordings of one patient",
    "segment": "find the sustained vowels and the speech in recordings",
    "embed": "write each recording's features to a numpy file",
    "listening-test": "have a panel rate recordings blind, and merge the answers",
    "new-recipe": "write a recipe for your own corpus, or copy an included one",
    "compare-experiments": "test whether one experiment beats another on the same patients",
}
# The commands that run.sh calls, each with its module in stages/. Each has its own --help, and
# `voiceqa --help` lists none.
RECIPE_STEPS = {
    **dict.fromkeys(("root", "ready", "run-local", "run-slurm"), "launch"),
    **dict.fromkeys(("check", "stamp"), "checks"),
    **dict.fromkeys(("prepare", "make-sets"), "data"),
    "prepare-controls": "controls",
    **dict.fromkeys(("list-jobs", "extract", "index-features", "train", "predict"), "jobs"),
    **dict.fromkeys(("score", "pack"), "results"),
}
RATING_COMMANDS = ("assess", "compare", "embed")
PLAIN_INSTALL_COMMANDS = (
    *("assess", "compare", "segment", "embed", "serve", "listening-test"),
    *("root", "run-local"),
)


def main(arguments: list[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="voiceqa",
        description="Predict clinicians' voice ratings from audio.",
        epilog="\n".join(["commands:", *(f"  {name:21}{text}" for name, text in COMMANDS.items())]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"voiceqa {__version__}")
    parser.add_argument("command", metavar="COMMAND")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    if options.command not in (*COMMANDS, *RECIPE_STEPS):
        parser.error(f"there is no command '{options.command}'; choose from {', '.join(COMMANDS)}")

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that temporary files are removed
    if options.command in RECIPE_STEPS:
        from voiceqa.launchers.watchdog import start_driver_watchdog

        start_driver_watchdog()
    if isinstance(sys.stdout, io.TextIOWrapper):  # the same bytes in any locale, on any platform
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    # The interpreter's final garbage collections would take a sixth of a short run.
    atexit.register(gc.freeze)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("voiceqa").setLevel(logging.INFO)
    try:
        return _run_command(options.command, options.arguments) or 0
    except BrokenPipeError:  # as in `voiceqa segment ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (VoiceqaError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _run_command(command: str, arguments: list[str]) -> int | None:
    if command not in PLAIN_INSTALL_COMMANDS:
        require_recipes_extra(f"`voiceqa {command}`" if command in COMMANDS else "a recipe")
    if command in RECIPE_STEPS:
        module = importlib.import_module(".stages." + RECIPE_STEPS[command], __package__)
        handler = module.COMMANDS[command]
        description = handler.run.__doc__
    else:
        handler = importlib.import_module("." + command.replace("-", "_"), __package__)
        description = handler.__doc__
    parser = argparse.ArgumentParser(f"voiceqa {command}", description=description)
    handler.add_arguments(parser)
    options = parser.parse_args(arguments)
    if command in RATING_COMMANDS:
        _import_inference_modules()
    return handler.run(options)


def _import_inference_modules() -> None:
    """Import what a rating needs with the least overhead, since imports are half of a short run."""
    if "numpy" in sys.modules:  # `main` was called from a program, whose settings stay as they are
        return
    # Inference uses one BLAS thread, and OpenBLAS would start one per core, each busy-waiting.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    try:
        importlib.import_module("voiceqa.commands.run_config")
        gc.freeze()  # modules are never garbage, so later collections can skip their objects
    finally:
        gc.enable()
