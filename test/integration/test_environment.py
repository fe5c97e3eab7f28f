"""tools/Makefile and path.sh, in a checkout whose pip is a stub that records its arguments."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
from helpers import ROOT
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

VERSION = (ROOT / ".python-version").read_text().strip()
CHECKOUT_FILES = (
    *(".python-version", "pyproject.toml", "egs/TEMPLATE/path.sh"),
    *("tools/Makefile", "tools/constraints.txt", "tools/find_python.sh"),
)
# Stands in for ensurepip too, which takes seconds. `python -m` finds both stubs in tools/.
VENV_STUB = """import pathlib, runpy, sys
sys.path.pop(0)
sys.argv.append("--without-pip")
try:
    runpy.run_module("venv", run_name="__main__")
finally:
    pathlib.Path("venv/bin/pip").touch()
"""
PIP_STUB = """import pathlib, sys
print(*sys.argv[1:], file=open("pip.log", "a"), flush=True)
pathlib.Path("venv/bin/voiceqa").write_text("#!/bin/sh\\n")
pathlib.Path("venv/bin/voiceqa").chmod(0o755)
"""


@pytest.fixture
def checkout(tmp_path):
    root = tmp_path / "my checkout"
    for name in CHECKOUT_FILES:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, root / name)
    (root / "tools/venv.py").write_text(VENV_STUB)
    (root / "tools/pip.py").write_text(PIP_STUB)
    for directory in ("shims", "bin"):
        (root / directory).mkdir()
    for program in ("bash", "dirname", "make", "test", "touch"):
        (root / "bin" / program).symlink_to(shutil.which(program))
    write_script(root / f"shims/python{VERSION}", "echo 'pyenv: command not found' >&2; exit 127")
    write_other_python(root / "shims/python3")
    (root / f"bin/python{VERSION}").symlink_to(os.path.realpath(sys.executable))
    return root


def write_script(path, command):
    path.unlink(missing_ok=True)
    path.write_text(f"#!/bin/sh\n{command}\n")
    path.chmod(0o755)


def write_other_python(path):
    """Write an interpreter that reports version 3.11 to the code of its `-c` option."""
    code = "import sys; sys.version_info = (3, 11, 7); exec(sys.argv[2])"
    write_script(path, f'exec "{sys.executable}" -c "{code}" "$@"')


def run_shell(checkout, command):
    environment = {"PATH": f"{checkout}/shims:{checkout}/bin"}
    arguments = ["bash", "-ec", command]
    return subprocess.run(arguments, cwd=checkout, env=environment, capture_output=True, text=True)


def read_pip_calls(checkout):
    return (checkout / "tools/pip.log").read_text().splitlines()


def test_make_finds_python_behind_a_failing_shim_and_installs_once(checkout):
    for _ in range(2):
        assert run_shell(checkout, "make -C tools").returncode == 0
    assert f"version = {VERSION}." in (checkout / "tools/venv/pyvenv.cfg").read_text()
    [call] = read_pip_calls(checkout)
    assert "--constraint constraints.txt" in call


def test_make_finds_the_python_that_uv_installed(checkout):
    (checkout / f"bin/python{VERSION}").unlink()
    write_script(checkout / "bin/uv", f'echo "{sys.executable}"')
    assert run_shell(checkout, "make -C tools").returncode == 0
    assert len(read_pip_calls(checkout)) == 1


def test_new_constraints_update_the_environment_without_clearing_it(checkout):
    run_shell(checkout, "make -C tools; touch tools/venv/marker")
    modified_time = (checkout / "tools/venv/installed").stat().st_mtime + 1
    os.utime(checkout / "tools/constraints.txt", (modified_time, modified_time))
    run_shell(checkout, "make -C tools")
    assert len(read_pip_calls(checkout)) == 2
    assert (checkout / "tools/venv/marker").exists()


@pytest.mark.parametrize(
    "command",
    [
        "make -C tools",
        "cd egs/TEMPLATE; . ./path.sh; voiceqa ready",
        "PATH=$PWD/tools/venv/bin:$PATH; cd egs/TEMPLATE; . ./path.sh; voiceqa ready",
    ],
    ids=["make", "recipe", "recipe in the activated environment"],
)
def test_an_environment_of_another_python_is_rebuilt(checkout, command):
    run_shell(checkout, "make -C tools; touch tools/venv/marker")
    write_other_python(checkout / "tools/venv/bin/python")
    process = run_shell(checkout, command)
    assert process.returncode == 0, process.stderr
    assert len(read_pip_calls(checkout)) == 2
    assert not (checkout / "tools/venv/marker").exists()


@pytest.mark.parametrize("command", ["make -C tools", "cd egs/TEMPLATE; . ./path.sh"])
def test_a_missing_python_is_named_and_the_old_environment_is_retained(checkout, command):
    (checkout / f"bin/python{VERSION}").unlink()
    (checkout / "tools/venv").mkdir()
    (checkout / "tools/venv/marker").touch()
    process = run_shell(checkout, command)
    assert process.returncode != 0
    assert f"needs Python {VERSION}: install it" in process.stderr
    assert (checkout / "tools/venv/marker").exists()


def test_an_explicit_interpreter_of_another_version_is_an_error(checkout):
    process = run_shell(checkout, "make -C tools PYTHON=python3")
    assert process.returncode != 0
    assert "python3 is not that version" in process.stderr


@pytest.mark.parametrize(("timeout", "expected"), [(1_500_000_000, 1_000_000), (30, 30)])
def test_a_recipe_caps_a_hub_timeout_that_would_overflow(checkout, timeout, expected):
    write_script(checkout / "bin/voiceqa", "exit 0")
    command = f"export HF_HUB_ETAG_TIMEOUT={timeout}; cd egs/TEMPLATE; . ./path.sh"
    assert int(run_shell(checkout, f"{command}; echo $HF_HUB_ETAG_TIMEOUT").stdout) == expected


def test_constraints_pin_every_dependency_by_name_and_version_only():
    _header, *lines = (ROOT / "tools/constraints.txt").read_text().splitlines()
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+", line) for line in lines)
    pins = {canonicalize_name(line.split("==")[0]): line.split("==")[1] for line in lines}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["requires-python"] == f">={VERSION}"
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for requirement in map(Requirement, group):
            if requirement.name != "voiceqa":
                assert pins[canonicalize_name(requirement.name)] in requirement.specifier
