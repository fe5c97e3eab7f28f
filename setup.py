"""The project is described in pyproject.toml. This puts egs/ and utils/ inside the package."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["voiceqa*"]), "voiceqa.egs", "voiceqa.utils"],
    package_dir={"voiceqa.egs": "egs", "voiceqa.utils": "utils"},
)
