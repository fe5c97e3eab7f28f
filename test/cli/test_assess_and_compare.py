"""`voiceqa assess` and `voiceqa compare`."""

import codecs
import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import soundfile
from helpers import VOICEQA_EXECUTABLE, encode_with_ffmpeg, run_without_extras, synthesise_visit

from voiceqa.audio.io import write_audio
from voiceqa.cli.main import main
from voiceqa.data.scales import CAPEV, GRBAS

BOB_PATH = str(Path("bob/visit.wav"))  # with the system's separator


@pytest.fixture(autouse=True)
def recordings(tmp_path, monkeypatch, assessor):
    monkeypatch.chdir(tmp_path)
    write_audio(Path("ann/=1+1.wav"), synthesise_visit(3, ["a"]))
    write_audio(Path("ann/text.wav"), synthesise_visit(3, ["speech"]))
    write_audio(Path("bob/visit.wav"), synthesise_visit(0))


def read_rows(capsys):
    return list(csv.DictReader(capsys.readouterr().out.splitlines()))


def test_csv_has_a_row_for_each_file_with_the_reason_for_failures(capsys, assessor):
    Path("=empty.wav").touch()
    Path("notes.wav").write_text("not audio")
    assert main(["assess", "=empty.wav", "bob", "notes.wav", "gone.wav", "--format", "csv"]) == 3
    empty, rated, notes, missing = read_rows(capsys)
    scales = [*GRBAS, *CAPEV]
    assert list(rated)[:13] == ["file", "status", *scales]
    assert (rated["file"], rated["status"], rated["tasks"]) == (BOB_PATH, "ok", "speech a")
    for scale, rating in assessor.assess("bob/visit.wav").ratings.items():
        cells = [float(rated[scale + suffix]) for suffix in ("_low", "", "_high")]
        assert cells == [rating.low, rating.value, rating.high] == sorted(cells)
    assert empty["file"] == "'=empty.wav"
    for row, reason in ((empty, "is empty"), (notes, "not audio"), (missing, "no such file")):
        assert reason in row["status"]
        assert not any(row[scale] for scale in scales)


def test_together_rates_each_directory_as_one_visit(capsys):
    assert main(["assess", ".", "--together", "--format", "csv"]) == 0
    assert [(row["file"], row["tasks"]) for row in read_rows(capsys)] == [
        ("ann", "speech a"),
        ("bob", "speech a"),
    ]


def test_a_directory_without_audio_gets_a_row(capsys):
    Path("empty").mkdir()
    assert main(["assess", "empty", "--format", "csv"]) == 3
    (row,) = read_rows(capsys)
    assert (row["file"], row["status"]) == ("empty", "there are no audio files in it")


def test_the_table_and_json_agree(capsys):
    assert main(["assess", "bob", "--output", "out.json"]) == main(["assess", "bob"]) == 0
    (result,), table = json.loads(Path("out.json").read_text("utf-8")), capsys.readouterr().out
    assert f"{BOB_PATH}: {result['grbas']}, from speech and /a/" in table
    assert table.splitlines()[2].split()[:2] == [
        "Grade",
        f"{result['ratings']['grade']['value']:.1f}",
    ]


def test_compare_gives_the_change_and_no_verdict(capsys):
    assert main(["compare", "ann", "bob/visit.wav"]) == 0
    table = capsys.readouterr().out
    assert "lower bound" in table
    assert "improve" not in table
    assert main(["compare", "ann", "bob/visit.wav", "--format", "csv"]) == 0
    grade = read_rows(capsys)[0]
    assert (grade["scale"], grade["tasks"]) == ("grade", "speech a")
    assert float(grade["change"]) < -float(grade["variation"])
    assert main(["compare", "ann", "gone.wav"]) == 3
    assert "after: there is no such file" in capsys.readouterr().err


def test_a_name_stays_one_cell_where_spreadsheets_split_at_semicolons(capsys):
    soundfile.write("a;=1+1;.wav", [0.5], 48_000)
    assert main(["assess", "a;=1+1;.wav", "--format", "csv"]) == 3
    assert '"a;=1+1;.wav","the recording has no samples' in capsys.readouterr().out


@pytest.mark.slow
def test_assess_imports_no_module_that_a_plain_rating_does_not_need():
    code = "from voiceqa.cli.main import main; main(['assess', 'bob']); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", f"import sys; {code}"], text=True)
    assert "Grade" in output
    slow_modules = {"torch", "huggingface_hub", "scipy", "pandas", "sklearn", "jinja2"}
    slow_modules |= {
        "av",
        "filelock",
        "onnx",
        "parselmouth",
        "python_calamine",
        "tqdm",
        "yaml",
        "dateutil",
    }
    slow_modules |= {"voiceqa.config.experiment", "voiceqa.config.network"}
    slow_modules |= {"voiceqa.data.tables.study", "voiceqa.reports.study", "voiceqa.statistics"}
    assert not slow_modules & set(output.split())


@pytest.mark.parametrize("command", ["assess", "compare", "embed", "segment"])
def test_help_imports_nothing_slow(command):
    code = f"import sys, voiceqa.cli.main, voiceqa.cli.{command}; print(*sys.modules)"
    assert "numpy" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


@pytest.mark.skipif(os.name == "nt", reason="a symbolic link needs a privilege on Windows")
@pytest.mark.slow
def test_a_directory_gives_each_recording_a_row_and_logs_skipped_files(capsys, caplog, monkeypatch):
    for name in ("a.m4b", "a.weba", "a.wave", "a", "a.unknown"):
        encode_with_ffmpeg(Path("ann", name), [synthesise_visit()], "aac", format="ipod")
    for name in ("notes.txt", "scan.pdf", ".DS_Store", "broken.wmv"):
        Path("ann", name).write_text("no audio here")
    Path("ann/linked").symlink_to("../bob")
    Path("ann/circle").symlink_to(".")
    Path("ann/locked").mkdir()
    patch_directory_permissions(monkeypatch, "locked")
    assert main(["assess", "ann", "--format", "csv"]) == 3
    statuses = {row["file"].removeprefix("ann/"): row["status"] for row in read_rows(capsys)}
    assert statuses.pop("locked") == "the folder can't be read (Permission denied)"
    assert "not audio" in statuses.pop("broken.wmv")
    rated = "=1+1.wav a a.m4b a.unknown a.wave a.weba linked/visit.wav text.wav"
    assert statuses == dict.fromkeys(rated.split(), "ok")
    assert "Left out 2 as not audio (notes.txt, scan.pdf) and 1 as hidden" in caplog.text


def patch_directory_permissions(monkeypatch, name):
    """Deny listing the directory `name`. File modes would not restrict a test run as root."""

    def wrap(function):
        def call_or_deny(path):
            if Path(path).name == name:
                raise PermissionError(13, "Permission denied")
            return function(path)

        return call_or_deny

    for function in ("scandir", "listdir"):
        monkeypatch.setattr(os, function, wrap(getattr(os, function)))


def test_glob_patterns_are_expanded(capsys):
    assert main(["assess", "*/*t.wav", "*.flac", "--format", "csv"]) == 3
    assert [row["file"] for row in read_rows(capsys)] == [
        str(Path("ann/text.wav")),
        BOB_PATH,
        "*.flac",
    ]
    assert main(["segment", "bob/*.wav", "--format", "csv"]) == 0
    assert {row["file"] for row in read_rows(capsys)} == {BOB_PATH}
    assert main(["compare", "ann/t*", "bob/*"]) == 0
    assert main(["compare", "ann/*", "bob/*"]) == 1


def run_in_subprocess(*arguments, encoding, **options):
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    return subprocess.run([VOICEQA_EXECUTABLE, *arguments], env=environment, check=True, **options)


@pytest.mark.parametrize("command", ["assess", "segment"])
@pytest.mark.slow
def test_redirected_csv_is_utf8_with_a_bom_in_any_locale(command):
    Path("bob/visit.wav").rename("患者.wav")
    with Path("out.csv").open("wb") as file:
        run_in_subprocess(command, "患者.wav", "--format", "csv", encoding="cp1252", stdout=file)
    assert Path("out.csv").read_bytes().startswith(codecs.BOM_UTF8)
    assert set(pd.read_csv("out.csv")["file"]) == {"患者.wav"}


@pytest.mark.slow
def test_stdout_is_utf8_in_an_ascii_locale():
    Path("bob").rename("患者")
    table = run_in_subprocess(
        "compare", "ann", "患者", encoding="ascii", capture_output=True
    ).stdout
    assert "患者" in table.decode()
    assert "±0." in table.decode()


@pytest.mark.slow
def test_the_plain_install_runs_the_rating_commands_and_names_the_extra_for_others():
    for command in ("assess bob --report a.html", "compare ann bob", "segment bob/visit.wav"):
        assert run_without_extras(*command.split()).returncode == 0
    for command in ("new-recipe study", "check"):
        (line,) = run_without_extras(*command.split()).stderr.splitlines()
        assert 'pip install ".[recipes]"' in line


def test_help_lists_no_recipe_step():
    listed = re.findall(r"^  (\w[\w-]+)", run_without_extras("--help").stdout, re.MULTILINE)
    assert {"assess", "new-recipe"} <= set(listed)
    assert not {"stamp", "train", "run-local"} & set(listed)
