"""Parse a YAML file, and reject duplicate keys."""

from pathlib import Path
from typing import Any

import yaml

from voiceqa.errors import VoiceqaError
from voiceqa.files import read_text


class _StrictLoader(yaml.SafeLoader):
    """Rejects duplicate keys, of which PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:  # noqa: FBT001, FBT002
        keys = [key.value for key, _ in node.value]
        for index, key in enumerate(keys):
            if key in keys[:index]:
                raise yaml.YAMLError(f"the key {key} appears twice")
        return super().construct_mapping(node, deep)


def parse_yaml_file(path: Path) -> object:
    """Return the content of a YAML file, or an empty mapping if it has none."""
    try:
        return yaml.load(read_text(path), _StrictLoader) or {}
    except yaml.YAMLError as error:
        raise VoiceqaError(f"{path} is not valid YAML: {error}") from error
    except RecursionError as error:
        raise VoiceqaError(f"{path} is nested too deeply to be a config") from error
