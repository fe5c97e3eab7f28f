"""Kaldi's text files, with a key and a value on each line, and the parser of its `segments`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from voiceqa.errors import VoiceqaError, raise_problems
from voiceqa.files import read_text

if TYPE_CHECKING:  # `read_pairs` must load without the audio libraries
    from voiceqa.audio.io import TimeRange

_CHANNEL_ALIASES = {"a": 0, "b": 1}


@dataclass(frozen=True)
class KaldiSegmentEntry:
    """The value of one line of `segments`: the location of an utterance's audio."""

    recording: str
    time_range: "TimeRange | None" = None  # None in a directory without `segments`
    channel: int | None = None  # zero-based


def kaldi_id(name: str) -> str:
    """Replace characters that sort at or before `-`, so that `<speaker>-...` sorts by speaker."""
    return re.sub(r"[\x00-\x2d\s/\\]", "_", name)


def format_pairs(pairs: Mapping[str, object]) -> str:
    """Format keys and values, in Kaldi's sort order."""
    # Python sorts strings by code point, which equals the order of UTF-8 bytes under LC_ALL=C.
    return "".join(f"{key} {pairs[key]}\n" for key in sorted(pairs))


def read_pairs(path: Path) -> dict[str, str]:
    """Read a file of keys and values. A duplicate key or a missing value raises `VoiceqaError`."""
    pairs: dict[str, str] = {}
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        match line.strip().split(maxsplit=1):
            case [key]:
                raise VoiceqaError(f"{path}, line {line_number}: the key {key} has no value")
            case [key, _] if key in pairs:
                raise VoiceqaError(f"{path}, line {line_number}: the key {key} appears twice")
            case [key, value]:
                pairs[key] = value
    return pairs


def parse_kaldi_segment(value: str) -> KaldiSegmentEntry:
    """Parse `<recording> <start> <end> [<channel>]`, which follows the key in `segments`.

    Times may have a decimal comma. The channel is zero-based, A or B, or -1 for unspecified.

    Raises:
        VoiceqaError: `value` has another format.
    """
    try:
        recording, start, end, *optional_fields = value.split()
        (channel_field,) = optional_fields or ["-1"]
        channel = int(_CHANNEL_ALIASES.get(channel_field.lower(), channel_field))
        time_range = float(start.replace(",", ".")), float(end.replace(",", "."))
    except ValueError as error:
        raise VoiceqaError(
            f"expected `<recording> <start> <end> [<channel>]`, in seconds; got {value!r}"
        ) from error
    return KaldiSegmentEntry(recording, time_range, None if channel == -1 else channel)


def read_kaldi_segments(path: Path) -> dict[str, KaldiSegmentEntry]:
    """Read a `segments` file by utterance id. `VoiceqaError` lists every malformed line."""
    entries = {}
    errors = []
    for key, value in read_pairs(path).items():
        try:
            entries[key] = parse_kaldi_segment(value)
        except VoiceqaError as error:
            errors.append(f"{key}: {error}")
    raise_problems(f"{path} can't be used", errors)
    return entries
