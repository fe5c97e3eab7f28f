import runpy
import shutil
import tarfile
from pathlib import Path

import pytest

TEST_DIRECTORY = Path(__file__).parent


@pytest.fixture(scope="module")
def release_directory(request, tmp_path_factory):
    """The test module's ARCHIVE_NAME, extracted beside its corpus. Tests must not modify it."""
    output_directory = tmp_path_factory.mktemp("released")
    with tarfile.open(TEST_DIRECTORY / request.module.ARCHIVE_NAME) as archive:
        archive.extractall(output_directory, filter="data")
    runpy.run_path(str(TEST_DIRECTORY / "voices.py"))["write_corpus"](output_directory)
    return output_directory


@pytest.fixture
def project_directory(release_directory, tmp_path):
    """A writable copy of release_directory."""
    return shutil.copytree(release_directory, tmp_path / "project")
