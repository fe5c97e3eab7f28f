"""The exceptions that reach users as a message instead of a traceback."""

from collections.abc import Sequence
from importlib.util import find_spec

MAX_LISTED_PROBLEMS = 30


class VoiceqaError(Exception):
    """An error that the user can correct. The message says how."""


class UnusableAudio(VoiceqaError):  # noqa: N818 (a public name)
    """A recording that can't be rated. The message gives the cause and remedy, but no path."""


def list_problems(heading: str, problems: Sequence[str]) -> str:
    """Format `heading` and one indented line per problem, truncated to `MAX_LISTED_PROBLEMS`."""
    lines = list(problems[:MAX_LISTED_PROBLEMS])
    if len(problems) > len(lines):
        lines.append(f"and {len(problems) - len(lines)} more")
    return "\n  ".join([f"{heading}:", *lines])


def raise_problems(heading: str, problems: Sequence[str]) -> None:
    """Raise one `VoiceqaError` that lists all `problems`, if there are any."""
    if problems:
        raise VoiceqaError(list_problems(heading, problems))


def require_recipes_extra(purpose: str) -> None:
    """Raise `VoiceqaError`, naming `purpose`, if the `recipes` extra is not installed."""
    if not all(map(find_spec, ("torch", "transformers", "pandas", "kaldiio"))):
        raise VoiceqaError(
            f"{purpose} needs the recipes extra: in voiceqa's source directory, "
            'run pip install ".[recipes]"'
        )
