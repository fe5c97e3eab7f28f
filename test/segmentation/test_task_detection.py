import csv
import runpy
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
from helpers import ROOT

from voiceqa.audio.io import write_audio
from voiceqa.audio.synthesis import Voice, babble, record, sustain
from voiceqa.cli.main import main
from voiceqa.segmentation.pipeline import segment_waveform

VOICES = {
    "clear": Voice(120, 1, 0, 0),
    "rough": Voice(200, 1.1, 3, 1),
    "aphonic": Voice(120, 1, 0, 6),
}


def detect_segments(waveform):
    return segment_waveform(waveform).segments


def synthesise_tasks(voice, tasks):
    rng = np.random.default_rng(0)
    waveforms = [
        babble(voice, 4, rng) if task == "speech" else sustain(voice, task, 2, rng)
        for task in tasks
    ]
    return record(waveforms, rng)


@pytest.mark.parametrize("voice", VOICES)
@pytest.mark.parametrize(
    "tasks", [["a", "i", "speech"], ["speech", "a", "a", "a"], ["a"], ["speech"]]
)
def test_tasks_are_detected_in_any_order(voice, tasks):
    segments = detect_segments(synthesise_tasks(VOICES[voice], tasks))
    assert [segment.task for segment in segments] == tasks
    assert all(
        segment.seconds == pytest.approx(2, abs=0.15)
        for segment in segments
        if segment.task != "speech"
    )


def test_detection_is_invariant_to_gain_and_padding():
    waveform = synthesise_tasks(VOICES["rough"], ["a", "speech"])
    original = detect_segments(waveform)
    padded = detect_segments(np.pad(waveform / 100, 160_000))
    for expected, actual in zip(original, padded, strict=True):
        assert actual.task == expected.task
        assert actual.time_range == pytest.approx(expected.shift(10).time_range, abs=0.05)


@pytest.mark.parametrize("sample_count", [1, 300, 5000, 48_000])
@pytest.mark.parametrize("level", [0, 0.1])
def test_vad_detects_nothing_in_silence_or_white_noise(sample_count, level):
    assert (
        detect_segments(np.random.default_rng(0).normal(0, level, sample_count).astype("f")) == []
    )


def test_segments_are_ordered_and_within_the_recording():
    rng = np.random.default_rng(1)
    source = synthesise_tasks(VOICES["rough"], ["a", "speech", "i", "a", "speech"])
    for _ in range(30):
        excerpts = [source[start : start + 30_000] for start in rng.integers(0, len(source), 4)]
        waveform = np.concatenate(excerpts)
        edges = [edge for segment in detect_segments(waveform) for edge in segment.time_range]
        assert all(
            earlier <= later for earlier, later in pairwise([0, *edges, len(waveform) / 16_000])
        )


def test_consecutive_vowels_without_a_pause_are_split():
    rng = np.random.default_rng(0)
    waveform = np.concatenate([sustain(VOICES["clear"], vowel, 2, rng) for vowel in "iau"])
    assert [segment.task for segment in detect_segments(waveform)] == ["i", "a", "u"]


@pytest.mark.slow
def test_accuracy_on_held_out_speakers_and_sounds(corpora, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    tool = runpy.run_path(str(ROOT / "tools/check_segmentation.py"))
    clips = [clip for clip in tool["read_clips"](corpora) if clip.split == "test"]
    rows = {
        title: text
        for title, text in tool["evaluate_segmentation"](clips, with_ratings=False)
        if "%" in text
    }
    percent = {title: float(text.partition("%")[0]) for title, text in rows.items()}
    assert percent["Sentence time called a vowel"] <= 0.3
    assert percent["Sentence time kept as speech"] >= 97
    assert percent["/a/ found"] >= 95
    assert percent["/i/ or /u/ taken for /a/"] <= 2
    assert percent["One speaker refused, PVQD"] == 0
    assert percent["Two PVQD patients in one file refused"] >= 90
    assert percent["One PVQD patient's speech and /a/ in two files refused"] == 0
    assert percent["Refused in white noise at 5 dB, with a gap"] == 100
    assert percent["Other sounds rated"] <= 10
    assert percent["The microphone chosen beside an EGG, in either order"] == 100


def test_segment_prints_csv_and_continues_after_an_unreadable_file(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "=a, b.wav", synthesise_tasks(VOICES["clear"], ["a", "speech"]))
    assert main(["segment", "absent.wav", "=a, b.wav", "--format", "csv"]) == 1
    output = capsys.readouterr()
    header, *rows = csv.reader(output.out.splitlines())
    assert header == ["file", "task", "start", "end"]
    assert [row[:2] for row in rows] == [["'=a, b.wav", "a"], ["'=a, b.wav", "speech"]]
    assert "absent.wav: there is no such file" in output.err


@pytest.mark.slow
def test_segment_imports_no_heavy_library():
    code = "import sys, voiceqa.cli.main, voiceqa.cli.segment; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "transformers", "scipy", "pandas", "kaldiio"} & set(modules)
