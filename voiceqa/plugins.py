"""Load a recipe's plugin (a head, a loss or a feature block) from its spec `local/FILE.py:NAME`."""

import importlib.util
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from voiceqa.errors import VoiceqaError
from voiceqa.files import file_sha256

PLUGIN_SPEC_FORMAT = "local/FILE.py:NAME"
RECIPE_ROOT = Path()  # the stages run with the recipe as their working directory
_SPEC_PATTERN = re.compile(r"(local/\w[\w-]*\.py):(\w+)")


def is_plugin_spec(name: str) -> bool:
    """Whether `name` is a plugin spec rather than the name of a built-in component."""
    return bool(_SPEC_PATTERN.fullmatch(name))


def hash_plugin_files(names: Iterable[str]) -> dict[str, str]:
    """Return the SHA-256 by relative path, for the file of each plugin spec among `names`."""
    files = sorted({match[1] for name in names if (match := _SPEC_PATTERN.fullmatch(name))})
    return {file: file_sha256(_require_file(RECIPE_ROOT / file)) for file in files}


def load_plugin(name: str, code_root: Path | None) -> Any:
    """Execute a plugin's file, and return the attribute that its spec names.

    Args:
        name: A spec of the form `local/FILE.py:NAME`.
        code_root: The directory that contains `local/`, or None if no code may run.

    Raises:
        VoiceqaError: If no code may run, or the file is missing, raises or lacks the attribute.
    """
    file, attribute = name.split(":")
    if code_root is None:
        raise VoiceqaError(f"this model would run the Python file {file}, which it doesn't declare")
    path = _require_file(code_root / file)
    module_name = (
        f"voiceqa_local_{file_sha256(path)[:16]}"  # file names are not unique across models
    )
    if module_name not in sys.modules:
        spec = importlib.util.spec_from_file_location(module_name, path)
        assert spec
        module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
        try:
            # Compile the hashed source; the import system could load a __pycache__ file instead.
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except Exception as error:
            del sys.modules[module_name]
            raise VoiceqaError(f"{path} can't be run: {type(error).__name__}: {error}") from error
    if not hasattr(sys.modules[module_name], attribute):
        raise VoiceqaError(f"{path} defines no {attribute}")
    return getattr(sys.modules[module_name], attribute)


def _require_file(path: Path) -> Path:
    if not path.is_file():
        raise VoiceqaError(f"the config names {path}, which doesn't exist")
    return path
