"""Confine an unexpected exception to the visit that raised it, so that a batch continues."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from voiceqa.errors import UnusableAudio, VoiceqaError
from voiceqa.text import replace_control_characters

log = logging.getLogger(__name__)


def describe_exception(error: Exception) -> str:
    """Return the cause of `error` on one line, with its type if it is not a `VoiceqaError`."""
    message = replace_control_characters(" ".join(str(error).split()))
    if isinstance(error, VoiceqaError):
        return message
    return f"unexpected error ({': '.join(filter(None, (type(error).__name__, message)))})"


@contextmanager
def isolate_errors() -> Iterator[None]:
    """Re-raise an unexpected exception in the work on one visit as `UnusableAudio`.

    A `VoiceqaError` passes unchanged: unless it is `UnusableAudio`, it concerns the options or the
    model, and ends the run. So do `KeyboardInterrupt` and `SystemExit`.
    """
    try:
        yield
    except VoiceqaError:
        raise
    except Exception as error:
        log.debug("Unexpected error", exc_info=True)
        raise UnusableAudio(describe_exception(error)) from error
