"""A visit's HTML report."""

import os
import re
import sys

import pytest
from helpers import synthesise_visit

from voiceqa.audio.io import write_audio
from voiceqa.cli.main import main


def render_report(file, output_directory, exit_status=0):
    assert (
        main(["assess", str(file), "--report", str(output_directory / "visit.html")]) == exit_status
    )
    return (output_directory / "visit.html").read_text("utf-8")


def find_table_value(page, title):
    cell = re.search(rf"<td>{re.escape(title)}\s+<td[^>]*>(?:<strong>)?([^<\n]+)", page)
    return cell[1]


@pytest.mark.slow
def test_the_page_is_self_contained_and_shows_the_ratings(assessor, audio_path, tmp_path):
    page = render_report(audio_path, tmp_path)
    result = assessor.assess(audio_path)
    assert result.grbas in page
    assert find_table_value(page, "Grade") == f"{result.ratings['grade'].value:.1f}"
    assert 0 < float(find_table_value(page, "AVQI v03.01")) < 10
    assert "not a medical device" in page
    assert not re.search(r"<script|<link|https?:|src=\"(?!data:)", page)


@pytest.mark.slow
def test_a_value_that_cant_be_measured_says_why(tmp_path):
    write_audio(tmp_path / "both.wav", synthesise_visit())
    assert "speech ends at 8 kHz" in find_table_value(
        render_report(tmp_path / "both.wav", tmp_path), "AVQI v03.01"
    )
    write_audio(tmp_path / "speech.wav", synthesise_visit(tasks=["speech"]))
    assert "no /a/" in find_table_value(
        render_report(tmp_path / "speech.wav", tmp_path), "HNR, /a/"
    )


def test_without_praat_the_page_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "parselmouth", None)
    write_audio(tmp_path / "a.wav", synthesise_visit())
    assert "praat extra" in render_report(tmp_path / "a.wav", tmp_path)


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no < in a file name")
def test_an_unusable_file_gets_its_reason_and_its_name_stays_text(tmp_path):
    file = tmp_path / "<img src=x>.wav"
    file.touch()
    page = render_report(file, tmp_path, exit_status=3)
    assert "the file is empty" in page
    assert "&lt;img src=x&gt;.wav" in page
    assert "<img" not in page


@pytest.mark.slow
def test_the_page_has_the_header_the_reference_ranges_and_the_audio(tmp_path):
    write_audio(tmp_path / "a.wav", synthesise_visit())
    arguments = ["assess", str(tmp_path / "a.wav"), "--report", str(tmp_path / "visit.html")]
    assert main([*arguments, "--patient", "<b>Ito", "--date", "2026-03-01", "--sex", "F"]) == 0
    page = (tmp_path / "visit.html").read_text("utf-8")
    assert re.findall(r'<dd class="clipped">(.*?)</dd>', page) == [
        "&lt;b&gt;Ito",
        "",
        "2026-03-01",
        "",
        "",
    ]
    assert "data:audio/flac" in page
    assert "holds the patient's audio" in page
    low, high = map(int, re.search(r"f0, /a/.+?F (\d+) to (\d+)\s", page, re.DOTALL).groups())
    assert 150 < low < high < 320
    assert main([*arguments, "--no_audio"]) == 0
    assert "data:audio" not in (tmp_path / "visit.html").read_text("utf-8")
