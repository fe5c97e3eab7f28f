"""Locate a corpus's source files after its recipe has been moved."""

import os
from pathlib import Path

from voiceqa.files import read_text

# In a recipe: holds the path of the directory where the recipe was generated.
ORIGINAL_DIRECTORY_FILE = ".written_in"


def resolve_recipe_path(path: Path) -> Path:
    """Resolve a recipe-relative `path`, falling back to the recipe's original directory."""
    if path.is_absolute() or path.exists() or not Path(ORIGINAL_DIRECTORY_FILE).exists():
        return path
    original_path = Path(os.path.normpath(read_text(Path(ORIGINAL_DIRECTORY_FILE)) / path))
    return original_path if original_path.exists() else path
