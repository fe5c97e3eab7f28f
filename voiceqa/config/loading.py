"""Read a YAML file into typed settings, with errors that name the key."""

import difflib
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pydantic

from voiceqa.errors import VoiceqaError, list_problems

type RawConfig = dict[str, Any]


class Settings(pydantic.BaseModel):
    """The base class of config sections: immutable, and without unknown keys."""

    model_config = pydantic.ConfigDict(frozen=True, coerce_numbers_to_str=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, content: object) -> object:
        if not isinstance(content, dict):
            return content
        valid_keys = list(cls.model_fields)
        errors = [
            f"unknown key {format_suggestion(str(key), valid_keys)}"
            for key in content
            if key not in valid_keys
        ]
        if errors:
            raise ValueError("; ".join(errors))
        return content


def format_suggestion(name: str, valid_names: list[str]) -> str:
    """Quote an invalid `name`, with the closest of `valid_names` or else with all of them."""
    matches = difflib.get_close_matches(name.lower(), valid_names, n=1)
    hint = f"did you mean '{matches[0]}'?" if matches else f"choose from {', '.join(valid_names)}"
    return f"'{name}' ({hint})"


def read_yaml(path: Path, visited_paths: tuple[Path, ...] = ()) -> RawConfig:
    """Read a YAML mapping, merged over the file that its `base` key names, recursively."""
    from voiceqa.config.strict_yaml import parse_yaml_file  # inference doesn't need PyYAML

    if not path.is_file():
        raise VoiceqaError(f"the config {path} does not exist")
    if path.resolve() in visited_paths:
        raise VoiceqaError(f"{path} is its own base: the `base` keys form a cycle")
    content = parse_yaml_file(path)
    if not isinstance(content, dict):
        raise VoiceqaError(f"{path} must be a mapping of `key: value` lines, got {content!r:.60}")
    base = content.pop("base", None)
    if base is None:
        return content
    base_content = read_yaml(path.parent / str(base), (*visited_paths, path.resolve()))
    return merge_configs(base_content, content)


def merge_configs(base: RawConfig, overrides: RawConfig) -> RawConfig:
    """Merge `overrides` into a copy of `base`. Mappings merge recursively; lists are replaced."""
    merged = dict(base)
    for key, value in overrides.items():
        are_mappings = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge_configs(base[key], value) if are_mappings else value
    return merged


def validate_settings[S: Settings](
    settings_type: type[S], content: RawConfig, source: Path | str
) -> S:
    """Validate `content`. An error names `source`, and each invalid key, constraint and value."""
    try:
        return settings_type.model_validate(content)
    except pydantic.ValidationError as error:
        messages = [_format_error(details) for details in error.errors()]
        raise VoiceqaError(list_problems(f"{source} is not a valid config", messages)) from error


def _format_error(details: Mapping[str, Any]) -> str:
    key = ".".join(map(str, details["loc"]))
    message = details["msg"].removeprefix("Value error, ")
    # Our validators' messages include the value, and a missing key has none.
    if details["type"] not in ("value_error", "missing"):
        message += f", got {reprlib.repr(details['input'])}"
    return f"{key}: {message}" if key else message


def load_settings[S: Settings](settings_type: type[S], path: Path) -> S:
    """Read and validate a YAML file."""
    return validate_settings(settings_type, read_yaml(path), path)
