"""The pytest plugin behind `--plain_install`, which tests an install without the recipes extra."""

from pathlib import Path

import pytest

TEST_DIRECTORY = Path(__file__).parent
RUNTIME_DIRECTORIES = {
    *("acoustics", "audio", "cli", "inference", "listening_test", "reports", "segmentation"),
    *("statistics", "web"),
}
# Some tests of the run time use one of these, to make an input or to read a result.
OPTIONAL_MODULES = {
    *("kaldiio", "matplotlib", "onnx", "pandas", "parselmouth", "playwright"),
    *("scipy", "sklearn", "torch", "transformers"),
}


def pytest_addoption(parser):
    parser.addoption(
        "--plain_install",
        action="store_true",
        help="run only the tests of the run time, and skip those that import a missing extra",
    )


def pytest_ignore_collect(collection_path, config):
    is_test_subdirectory = collection_path.parent == TEST_DIRECTORY and collection_path.is_dir()
    if config.option.plain_install and is_test_subdirectory:
        return collection_path.name not in RUNTIME_DIRECTORIES
    return None


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if collector.config.option.plain_install and report.failed:
        skip_if_module_missing(report, report.call.excinfo.value, collector.path)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if item.config.option.plain_install and report.failed and call.excinfo:
        skip_if_module_missing(report, call.excinfo.value, item.path)
    return report


def skip_if_module_missing(report, error, path):
    """Turn a failed report into a skip, if the cause of `error` is a missing optional module."""
    while error.__cause__ and not isinstance(error, ModuleNotFoundError):
        error = error.__cause__
    if isinstance(error, ModuleNotFoundError) and error.name in OPTIONAL_MODULES:
        report.outcome = "skipped"
        report.longrepr = (str(path), 1, f"needs {error.name}")
