"""Parse `--scale` into the scales of a listening test, and name their columns."""

import re
from collections.abc import Sequence

from voiceqa.config.loading import format_suggestion
from voiceqa.data.scales import CAPEV, GRBAS
from voiceqa.data.tables.column_roles import ROLE_PATTERNS, match_header
from voiceqa.data.tables.headers import parse_header
from voiceqa.errors import VoiceqaError
from voiceqa.listening_test.models import Scale
from voiceqa.text import normalise

_GRBAS_LABELS = ("normal", "mild", "moderate", "severe")
_CAPEV_LABELS = ("normal", "severe")
_FAMILIES = {"grbas": list(GRBAS), "capev": list(CAPEV)}
_STANDARD_SCALES = {
    name: Scale(
        name=name,
        title=name.removeprefix("capev_").replace("severity", "overall severity").capitalize(),
        group=group,
        low=int(low),
        high=int(high),
        labels=labels,
    )
    for group, ranges, labels in (("GRBAS", GRBAS, _GRBAS_LABELS), ("CAPE-V", CAPEV, _CAPEV_LABELS))
    for name, (low, high) in ranges.items()
}
_CUSTOM_SCALE_PATTERN = r"([^\W\d_][\w ]*)=(-?\d{1,4}):(\d{1,4})(?::([^:]+):([^:]+))?"


def parse_scales(specifications: Sequence[str]) -> tuple[Scale, ...]:
    """Parse each of `grbas`, `capev`, one scale of theirs, or `NAME=LOW:HIGH[:LABEL:LABEL]`.

    Without `specifications`, the scales are GRBAS and CAPE-V.
    """
    scales = []
    for specification in specifications or _FAMILIES:
        name = normalise(specification).replace("cape-v", "capev")
        if "=" in specification:
            scales.append(_parse_custom_scale(specification))
        elif name in _FAMILIES or name in _STANDARD_SCALES:
            scales += [_STANDARD_SCALES[member] for member in _FAMILIES.get(name, [name])]
        else:
            suggestion = format_suggestion(name, [*_FAMILIES, *_STANDARD_SCALES])
            raise VoiceqaError(
                f"there is no scale {suggestion}; write your own as NAME=LOW:HIGH, as in effort=1:7"
            )
    names = [scale.name for scale in scales]
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise VoiceqaError(f"--scale gives {duplicates[0]} twice")
    return tuple(scales)


def format_scale_header(scale: Scale) -> str:
    """Return the header from which `new-recipe` infers the name and the range of `scale`."""
    return scale.name if scale.group else f"{scale.name} ({scale.low} to {scale.high})"


def _parse_custom_scale(specification: str) -> Scale:
    match = re.fullmatch(_CUSTOM_SCALE_PATTERN, specification)
    if not match or not min(int(match[3]), 2) > int(match[2]):
        raise VoiceqaError(
            "--scale must be NAME=LOW:HIGH or NAME=LOW:HIGH:LOW_LABEL:HIGH_LABEL, with integers "
            f"LOW <= 1 and HIGH > LOW, got '{specification}'"
        )
    title = " ".join(match[1].replace("_", " ").split())
    scale = Scale(
        name=normalise(title).replace(" ", "_"),
        title=title[0].upper() + title[1:],
        low=int(match[2]),
        high=int(match[3]),
        labels=(match[4], match[5]) if match[4] else (),
    )
    header = parse_header(format_scale_header(scale))
    has_role = any(
        match_header(format_scale_header(scale), pattern) for pattern in ROLE_PATTERNS.values()
    )
    if has_role or header.rater or header.trial or header.visit or header.statistic:
        raise VoiceqaError(
            f"in the table of ratings, '{title}' would not be read as a scale; choose another name"
        )
    return scale
