"""The commands under the file sharing rules of Windows and CIFS."""

import csv
import ntpath
import os
import sys
from functools import cache
from pathlib import Path

import pytest
from helpers import synthesise_visit
from platform_rules import RULE_SETS, apply_rules, open_in_excel
from python_calamine import CalamineWorkbook

from voiceqa import files
from voiceqa.audio.io import write_audio
from voiceqa.cli.main import main
from voiceqa.encoders.onnx import model, prebuilt
from voiceqa.systems.ridge.blocks import activations

COMMANDS = [
    "assess a.wav --output out.xlsx",
    "assess a.wav --output out.csv",
    "assess a.wav --report out.html",
    "assess --visits visits.csv --output out.csv",
    "compare a.wav a.wav --output out.json",
    "compare a.wav a.wav --report out.html",
    "segment a.wav --output out.csv",
    "embed a.wav --output out.npz",
]
windows_rules_only = pytest.mark.parametrize("rules", ["windows"], indirect=True)


@pytest.fixture(autouse=True, params=RULE_SETS)
def rules(request, tmp_path, monkeypatch, assessor):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "parselmouth", None)  # reports are faster without measures
    write_audio(Path("a.wav"), synthesise_visit(tasks=["a"]))
    Path("visits.csv").write_text("patient,visit,file\nA,pre,a.wav\n")
    with apply_rules(request.param, tmp_path):
        yield request.param


def list_names(directory="."):
    return sorted(path.name for path in Path(directory).iterdir())


@pytest.mark.slow
def test_the_first_rating_saves_the_encoders(assessor, tmp_path, monkeypatch, capsys):
    create_session = prebuilt.InferenceSession

    def save_model(graph, options, providers):
        Path(options.optimized_model_filepath).open("wb").close()  # visible to the audit hook
        return create_session(graph, options, providers)

    monkeypatch.setattr(prebuilt, "InferenceSession", save_model)
    monkeypatch.setattr(model, "user_cache_path", lambda name: tmp_path / name)
    monkeypatch.setattr(activations, "_open_encoder", cache(activations._open_encoder.__wrapped__))
    assert main(["assess", "a.wav", "--format", "csv"]) == 0
    (row,) = csv.DictReader(capsys.readouterr().out.splitlines())
    assert float(row["grade"]) == assessor.assess("a.wav").ratings["grade"].value
    assert {Path(name).suffix for name in list_names("voiceqa") if name != ".lock"} == {".onnx"}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.slow
def test_results_are_kept_beside_an_output_that_is_open(command, caplog):
    arguments = command.split()
    path = Path(arguments[-1])
    fallback_path = path.with_stem("out-2")
    assert main(arguments) == 0
    first_content = path.read_bytes()
    write_audio(Path("a.wav"), synthesise_visit(3, ["a", "a"]))
    with open_in_excel(path):
        assert main(arguments) == 0
    assert f"The results are in {fallback_path}" in caplog.text
    assert path.read_bytes() == first_content
    fallback_content = fallback_path.read_bytes()
    assert fallback_content not in (b"", first_content)

    assert main(arguments) == 0  # it is still recognised as the command's own output
    if path.suffix not in (".xlsx", ".npz"):  # which contain a timestamp
        assert path.read_bytes() == fallback_content
    assert list_names() == ["a.wav", fallback_path.name, path.name, "visits.csv"]


@windows_rules_only
def test_a_fallback_workbook_has_the_ratings_and_replaces_no_file(assessor):
    Path("out.xlsx").write_bytes(b"open")
    Path("out-2.xlsx").write_bytes(b"the user's")
    with open_in_excel("out.xlsx"):
        assert main(["assess", "a.wav", "--output", "out.xlsx", "--overwrite"]) == 0
    assert Path("out-2.xlsx").read_bytes() == b"the user's"
    with CalamineWorkbook.from_path("out-3.xlsx") as workbook:
        header, row = workbook.get_sheet_by_name("Visits", load_merged_cells=False).to_python()
    assert row[header.index("grade")] == assessor.assess("a.wav").ratings["grade"].value


@windows_rules_only
def test_an_output_that_cannot_be_read_stops_the_run_at_its_start(capsys):
    Path("out.xlsx").write_bytes(b"open")
    with open_in_excel("out.xlsx", deny_read=True):
        assert main(["assess", "a.wav", "--output", "out.xlsx", "--overwrite"]) == 1
    assert "close it there" in capsys.readouterr().err


@windows_rules_only
def test_open_pages_of_a_study_are_named_and_no_fallback_page_is_left_behind(caplog):
    arguments = ["assess", "--visits", "visits.csv", "--report", "pages"]
    assert main(arguments) == 0
    (visit_path,) = Path("pages").glob("visit-*")
    with open_in_excel(visit_path):
        assert main(arguments) == 0
    assert len(list(Path("pages").glob("visit-A-*"))) == 2

    Path("visits.csv").write_text("patient,visit,file\nB,pre,a.wav\n")
    with open_in_excel(visit_path):
        assert main([*arguments, "--overwrite"]) == 3
    assert f"{visit_path} is not of this study, and could not be deleted" in caplog.text
    assert list(Path("pages").glob("*-A-*")) == [visit_path]


def test_a_file_that_is_briefly_open_is_replaced(monkeypatch):
    Path("out.xlsx").write_bytes(b"being scanned")
    with Path("out.xlsx").open("rb") as scanner:
        monkeypatch.setattr(files.time, "sleep", lambda _: scanner.close())
        assert main(["assess", "a.wav", "--output", "out.xlsx", "--overwrite"]) == 0
    assert list_names() == ["a.wav", "out.xlsx", "visits.csv"]
    assert Path("out.xlsx").read_bytes().startswith(b"PK")


def test_only_the_temporary_files_of_dead_writers_are_removed(tmp_path):
    for name in (".part.0123abcd.tmp", ".lock.0123abcd.tmp", ".lock.4567abcd.tmp", ".notes.tmp"):
        Path(name).touch()
    with files.atomic_write(tmp_path / "new") as temp_path:
        temp_path.write_bytes(b"content")
        files.remove_stale_temp_files(tmp_path)
    assert Path("new").read_bytes() == b"content"
    assert list_names() == [".notes.tmp", "a.wav", "new", "visits.csv"]


@windows_rules_only
@pytest.mark.skipif(sys.platform == "win32", reason="the whole path would exceed MAX_PATH")
def test_a_workbook_may_have_a_name_of_the_maximum_length():
    name = "x" * 250 + ".xlsx"
    assert main(["assess", "a.wav", "--output", name]) == 0
    assert Path(name).read_bytes().startswith(b"PK")


@windows_rules_only
@pytest.mark.parametrize("name", ["x" * 300 + ".xlsx", "nul.xlsx ", "10:30.xlsx", "what?.csv"])
def test_an_invalid_output_name_fails_before_the_model_is_loaded(name, monkeypatch, capsys):
    monkeypatch.setattr(os.path, "isreserved", ntpath.isreserved, raising=False)
    monkeypatch.setattr(
        "voiceqa.reports.output_files.sys", type("WindowsSys", (), {"platform": "win32"})
    )
    monkeypatch.setattr("voiceqa.commands.run_config.InferencePipeline", None)
    assert main(["assess", "a.wav", "--output", name]) == 1
    assert f"can't write {name}" in capsys.readouterr().err


@windows_rules_only
def test_two_outputs_that_differ_only_in_case_are_refused(capsys):
    assert main(["assess", "a.wav", "--output", "Out.txt", "--report", "out.TXT"]) == 1
    assert "the same file" in capsys.readouterr().err
