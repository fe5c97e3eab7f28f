"""Compare an experiment's config with a stored one, by dotted keys as `--set` takes them."""

import json
from collections.abc import Collection, Iterator
from typing import Any

from voiceqa.config.experiment import ExperimentConfig, drop_unused_sections
from voiceqa.config.loading import RawConfig, Settings


def flatten_config(config: RawConfig, prefix: str = "") -> RawConfig:
    """Map the dotted key of every section and setting to its value.

    A list of sections is indexed, as in `controls.0.source`; any other list is a single value.
    """
    flat_config = {}
    for name, value in config.items():
        key = f"{prefix}{name}"
        flat_config[key] = value
        if isinstance(value, dict):
            flat_config |= flatten_config(value, f"{key}.")
        elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
            for index, section in enumerate(value):
                flat_config |= flatten_config({str(index): section}, f"{key}.")
    return flat_config


def get_user_keys(config: ExperimentConfig) -> frozenset[str]:
    """Return the keys that the config's files or `--set` gave, and the sections around them."""
    return frozenset(flatten_config(config.model_dump(mode="json", exclude_unset=True)))


def inherit_defaults[S: Settings](
    config: S, stored_config: S, user_keys: Collection[str], prefix: str = ""
) -> S:
    """Return a copy of `config` in which every key outside `user_keys` has its stored value.

    The copy is not validated.
    """

    def select_value(value: Any, stored_value: Any, key: str) -> Any:
        if key not in user_keys:
            return stored_value
        if isinstance(value, Settings) and isinstance(stored_value, Settings):
            return inherit_defaults(value, stored_value, user_keys, f"{key}.")
        if f"{key}.0" in user_keys and len(value) == len(stored_value):  # a list of sections
            return tuple(
                select_value(section, stored_value[index], f"{key}.{index}")
                for index, section in enumerate(value)
            )
        return value

    values = {
        name: select_value(value, getattr(stored_config, name), f"{prefix}{name}")
        for name, value in config
    }
    return config.model_copy(update=values)


def find_changed_settings(stored_config: ExperimentConfig, config: ExperimentConfig) -> list[str]:
    """List `KEY=STORED_VALUE` for each setting that differs and that `config`'s system reads."""
    stored_values = drop_unused_sections(stored_config.model_dump(mode="json"), config.system)
    values = drop_unused_sections(config.model_dump(mode="json"), config.system)
    return list(_compare_sections(stored_values, values))


def _compare_sections(stored: RawConfig, current: RawConfig, prefix: str = "") -> Iterator[str]:
    for name in stored | current:
        stored_value = stored.get(name)
        value = current.get(name)
        if isinstance(stored_value, dict) and isinstance(value, dict):
            yield from _compare_sections(stored_value, value, f"{prefix}{name}.")
        elif stored_value != value:
            yield f"{prefix}{name}={json.dumps(stored_value)}"
