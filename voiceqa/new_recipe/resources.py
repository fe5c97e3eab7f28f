"""Locate egs/ and utils/: inside the package in a wheel (see setup.py), or else beside it."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[1]

RESOURCE_ROOT = (
    _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "egs").is_dir() else _PACKAGE_DIRECTORY.parent
)
BUNDLED_RECIPES = sorted(script.parent.name for script in RESOURCE_ROOT.glob("egs/*/run.sh"))
