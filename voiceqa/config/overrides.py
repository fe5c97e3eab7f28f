"""`run.sh --set KEY=VALUE`: override a config's keys from the command line."""

import re
from typing import Any

import yaml

from voiceqa.config.loading import RawConfig
from voiceqa.errors import VoiceqaError


def apply_override(content: RawConfig, override: str) -> RawConfig:
    """Return a copy of `content` with one key set.

    Args:
        content: A config before validation.
        override: `KEY=VALUE`, with a dotted key such as `training.loss` or `controls.0.source`,
            and a value in YAML.
    """
    key, equals, text = (part.strip() for part in override.partition("="))
    if not (key and equals and text):
        raise VoiceqaError(f"--set takes KEY=VALUE, such as training.loss=mse; got '{override}'")
    if key == "base":
        raise VoiceqaError("--set can't change `base`; name another config with --conf")
    try:
        return _set_nested_value(content, key.split("."), yaml.safe_load(text))
    except (yaml.YAMLError, RecursionError) as error:
        raise VoiceqaError(f"--set {key}: '{text}' is not valid YAML") from error
    except ValueError as error:  # an invalid list index, or a date such as 2020-13-01
        raise VoiceqaError(f"--set {key}: {error}") from error


def _set_nested_value(section: Any, keys: list[str], value: object) -> Any:
    if not keys:
        return value
    key, *nested_keys = keys
    if isinstance(section, list):
        if not re.fullmatch(r"[+-]?\d+", key) or not -len(section) <= int(key) < len(section):
            raise ValueError(f"a list index must be an integer < {len(section)}, got '{key}'")
        items = list(section)
        items[int(key)] = _set_nested_value(items[int(key)], nested_keys, value)
        return items
    section = section if isinstance(section, dict) else {}
    return section | {key: _set_nested_value(section.get(key), nested_keys, value)}
