"""Parse the `KEY=VALUE` options of `new-recipe` into schema overrides."""

import re
from dataclasses import replace
from typing import Any

from voiceqa.data.spreadsheets import parse_number
from voiceqa.data.tables.schema import SchemaOverrides
from voiceqa.errors import VoiceqaError
from voiceqa.text import normalise


def parse_schema_overrides(
    base: SchemaOverrides,
    *,
    scales: list[str],
    classes: list[str],
    renames: list[str],
    **fields: Any,
) -> SchemaOverrides:
    """Parse the values of the repeatable options.

    Args:
        base: The overrides that all commands share.
        scales: Those of --scale, as `COLUMN` or `COLUMN=LOW:HIGH`.
        classes: Those of --classes, as `COLUMN` or `COLUMN=A,B`.
        renames: Those of --rename, as `WRONG=RIGHT`.
        **fields: The other fields of `SchemaOverrides`, which need no parsing.

    Raises:
        VoiceqaError: If a range or a list of classes is invalid.
    """
    return replace(
        base,
        classes={name: _parse_classes(name, text) for name, text in _parse_pairs(classes).items()},
        scales=dict(map(_parse_scale, scales)),
        renamed=_parse_pairs(renames),
        **fields,
    )


def _parse_pairs(arguments: list[str]) -> dict[str, str]:
    pairs = {}
    for argument in arguments:
        key, _, value = argument.partition("=")
        pairs[normalise(key)] = value
    return pairs


def _parse_classes(column: str, text: str) -> tuple[str, ...]:
    names = tuple(name.strip() for name in text.split(",") if name.strip())
    has_duplicates = len(set(map(normalise, names))) < len(names)
    if len(names) == 1 or has_duplicates:
        raise VoiceqaError(f"--classes {column}=... needs at least 2 unique classes, got '{text}'")
    return names


def _parse_scale(argument: str) -> tuple[str, tuple[float, float] | None]:
    match = re.fullmatch(r"(?P<column>.+)=(?P<low>.+):(?P<high>.+)", argument, re.DOTALL)
    if not match:
        return normalise(argument), None
    low = parse_number(match["low"])
    high = parse_number(match["high"])
    if low is None or high is None or low >= high:
        raise VoiceqaError(
            f"--scale {argument} must end in =LOW:HIGH with LOW < HIGH, as in grade=0:3"
        )
    return normalise(match["column"]), (low, high)
