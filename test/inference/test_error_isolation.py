"""An unexpected exception on one file gives that file its row, and the batch continues."""

import csv
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import synthesise_visit
from python_calamine import CalamineWorkbook

from voiceqa import VoiceqaError
from voiceqa.acoustics.analysis import run_acoustic_analysis
from voiceqa.acoustics.measures import AcousticInput
from voiceqa.audio import decoding
from voiceqa.audio.io import write_audio
from voiceqa.cli.main import main
from voiceqa.commands import compare
from voiceqa.reports import plots, report_writer
from voiceqa.systems.ridge.predictor import RidgePredictor

CAUSE = "unexpected error (TypeError: first line second line)"
PATHS = ["audio/1.wav", "audio/bad.wav", "audio/z.wav"]


def raise_type_error(*_, **__):
    raise TypeError("first line\nsecond line")


@pytest.fixture(autouse=True)
def recordings(tmp_path, monkeypatch, assessor):
    """Only bad.wav has speech."""
    monkeypatch.chdir(tmp_path)
    for path in map(Path, PATHS):
        write_audio(path, synthesise_visit(tasks=["a", "speech"] if path.stem == "bad" else ["a"]))
    rows = [f"A,{index},{path}\n" for index, path in enumerate(PATHS, 1)]
    Path("visits.csv").write_text("".join(["patient,visit,file\n", *rows]))


@pytest.fixture
def without_praat(monkeypatch):
    monkeypatch.setitem(sys.modules, "parselmouth", None)


def patch_decoder_to_fail(monkeypatch, fail=raise_type_error):
    find_tracks = decoding._find_tracks

    def find_tracks_or_fail(file, stack):
        return fail() if Path(file.name).stem == "bad" else find_tracks(file, stack)

    monkeypatch.setattr(decoding, "_find_tracks", find_tracks_or_fail)


def patch_model_to_fail(monkeypatch):
    for name in ("predict", "embed"):

        def run_or_fail(self, chunks, *arguments, run=getattr(RidgePredictor, name)):  # noqa: B008
            return raise_type_error() if "speech" in chunks else run(self, chunks, *arguments)

        monkeypatch.setattr(RidgePredictor, name, run_or_fail)


@pytest.fixture(params=[patch_decoder_to_fail, patch_model_to_fail])
def fault(request, monkeypatch):
    request.param(monkeypatch)


def read_rows(capsys):
    return list(csv.DictReader(capsys.readouterr().out.splitlines()))


def test_assess_gives_the_file_its_row(fault, assessor, capsys):
    assert main(["assess", "audio", "--format", "csv"]) == 3
    assert [row["status"] for row in read_rows(capsys)] == ["ok", CAUSE, "ok"]
    assert [result.status for result in assessor.assess_each(PATHS)] == ["ok", CAUSE, "ok"]


def test_a_file_that_fails_while_its_type_is_detected_gets_its_row(monkeypatch, capsys):
    Path("audio/bad.wav").rename("audio/bad.txt")
    patch_decoder_to_fail(monkeypatch)
    assert main(["assess", "audio", "--format", "csv"]) == 3
    assert [row["status"] for row in read_rows(capsys)] == ["ok", CAUSE, "ok"]


def test_the_failing_file_of_a_visit_is_named(monkeypatch, assessor):
    patch_decoder_to_fail(monkeypatch)
    assert assessor.assess(PATHS).status == f"audio/bad.wav: {CAUSE}"


def test_a_study_gets_its_workbook_and_pages(fault, without_praat):
    arguments = ["--visits", "visits.csv", "--output", "out.xlsx", "--report", "pages"]
    assert main(["assess", *arguments]) == 3
    with CalamineWorkbook.from_path("out.xlsx") as workbook:
        header, *rows = workbook.get_sheet_by_name("Visits", load_merged_cells=False).to_python()
    assert [row[header.index("status")] for row in rows] == ["ok", CAUSE, "ok"]
    pages = [path.read_text("utf-8") for path in sorted(Path("pages").glob("visit-*"))]
    assert [CAUSE in page for page in pages] == [False, True, False]


def test_compare_gives_the_cause(fault, capsys):
    assert main(["compare", PATHS[1], PATHS[1], "--format", "json"]) == 3
    assert json.loads(capsys.readouterr().out)["status"] == f"before: {CAUSE}"


def test_embed_keeps_the_other_files(fault, caplog):
    assert main(["embed", *PATHS, "--output", "out.npz"]) == 3
    assert f"audio/bad.wav: left out: {CAUSE}" in caplog.text
    with np.load("out.npz") as arrays:
        assert arrays["files"].tolist() == [PATHS[0], PATHS[2]]


def test_segment_keeps_the_other_files(monkeypatch, capsys):
    patch_decoder_to_fail(monkeypatch)
    assert main(["segment", *PATHS, "--format", "csv"]) == 1
    output, errors = capsys.readouterr()
    assert f"audio/bad.wav: {CAUSE}" in errors
    assert [row["file"] for row in csv.DictReader(output.splitlines())] == [PATHS[0], PATHS[2]]


def test_a_report_that_fails_does_not_replace_an_earlier_one(monkeypatch, without_praat):
    arguments = ["assess", PATHS[0], "--report", "out.html"]
    assert main(arguments) == 0
    expected = Path("out.html").read_bytes()
    monkeypatch.setattr(plots, "render_spectrogram_png", raise_type_error)
    assert main(arguments) == 3
    assert Path("out.html").read_bytes() == expected


def test_a_page_that_fails_loses_no_rating(monkeypatch, without_praat, capsys, caplog):
    monkeypatch.setattr(plots, "render_spectrogram_png", raise_type_error)
    monkeypatch.setattr(report_writer, "render_patient_page", raise_type_error)
    assert main(["assess", "--visits", "visits.csv", "--report", "pages", "--format", "csv"]) == 3
    rows = read_rows(capsys)
    assert [(row["status"], CAUSE in row["notes"]) for row in rows] == [("ok", True)] * 3
    pages = [path.read_text("utf-8") for path in Path("pages").glob("visit-*")]
    assert [CAUSE in page and "Not rated" not in page for page in pages] == [True] * 3
    assert f"was not written: {CAUSE}" in caplog.text
    assert Path("pages/index.html").exists()

    monkeypatch.setattr(compare, "render_patient_page", raise_type_error)
    assert main(["compare", PATHS[0], PATHS[2], "--report", "out.html"]) == 3
    output, errors = capsys.readouterr()
    assert "Grade" in output
    assert CAUSE in errors


@pytest.mark.parametrize(
    "command", ["assess --output a.csv", "segment --output a.csv", "embed --output a.npz"]
)
@pytest.mark.parametrize(
    ("error", "exit_status"), [(KeyboardInterrupt(), 130), (VoiceqaError("no model"), 1)]
)
def test_an_interrupt_or_an_error_of_the_run_stops_it(command, error, exit_status, monkeypatch):
    def raise_error():
        raise error

    patch_decoder_to_fail(monkeypatch, raise_error)
    assert main([*command.split(), *PATHS]) == exit_status
    assert not any(b"z.wav" in path.read_bytes() for path in Path().glob("a.*"))


@pytest.mark.parametrize("channel", [0, "1", 1.5])
def test_an_invalid_option_is_raised(assessor, channel):
    with pytest.raises(VoiceqaError, match="channel must be an integer"):
        list(assessor.assess_each(PATHS, channel=channel))


@pytest.mark.slow
def test_a_crashed_praat_worker_fails_only_its_own_sample():
    pytest.importorskip("parselmouth")
    import loky

    class CrashOnce:
        """Ends the first worker that unpickles it, as another visit's crash would."""

        def __reduce__(self):
            if Path("crashed").exists():
                return float, (1.5,)
            Path("crashed").touch()
            return os._exit, (1,)

    try:
        measured = run_acoustic_analysis(AcousticInput([], [], CrashOnce()), use_subprocess=True)
    finally:
        loky.get_reusable_executor().shutdown()  # or its working directory would be this test's
    assert Path("crashed").exists()
    assert measured.values["longest_phonation"] == 1.5
