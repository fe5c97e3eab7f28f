import numpy as np
import pytest

from voiceqa.audio.io import Recording
from voiceqa.data.segment_io import (
    format_textgrid,
    read_segment_annotations,
    read_segment_table,
    read_textgrid,
)
from voiceqa.errors import UnusableAudio, VoiceqaError
from voiceqa.segmentation.types import CandidateSegment, Segment, SegmentedRecording


def test_table_is_keyed_by_file_with_normalised_labels(tmp_path):
    path = tmp_path / "tasks.csv"
    path.write_text("File;Task;Start;End\n'=x.wav;/A/;0,5;1,5\ny.wav;Speech;2;3\n")
    assert read_segment_table(path) == {
        "=x.wav": [Segment("a", 0.5, 1.5)],
        "y.wav": [Segment("speech", 2, 3)],
    }


def test_textgrid_round_trips_without_the_excluded_tier(tmp_path):
    segments = [Segment("a", 0.5, 1.5), Segment("speech", 3, 4.25)]
    excluded = CandidateSegment(Segment("speech", 2, 2.5), 5, None, "noisy sound")
    waveform = np.zeros(80_000, np.float32)
    source = Recording(waveform, 16_000, 0, 0)
    text = format_textgrid(SegmentedRecording(waveform, segments, "x", source, [excluded]), 5)
    assert "noisy sound" in text
    (tmp_path / "x.TextGrid").write_text(text)
    assert read_textgrid(tmp_path / "x.TextGrid") == (segments, 5)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_praat_textgrid_with_an_exponent_is_read(tmp_path, encoding):
    waveform = np.zeros(16_000, np.float32)
    recording = SegmentedRecording(
        waveform, [Segment("a", 0.25, 1)], "x", Recording(waveform, 16_000, 0, 0), []
    )
    text = format_textgrid(recording, 1).replace("0.25", "5e-05").replace("tasks", "tâches")
    (tmp_path / "x.TextGrid").write_text(text, encoding)
    assert read_textgrid(tmp_path / "x.TextGrid") == ([Segment("a", 5e-05, 1)], 1)


@pytest.mark.parametrize("header", ["filename", "Recording", "id", "Aufnahme"])
def test_file_column_with_another_header_lends_no_times(tmp_path, header):
    path = tmp_path / "tasks.csv"
    path.write_text(f"{header},task,Start (s),End (s),notes\nother,a,0,1,clear\n")
    assert read_segment_annotations(path, ["other.wav"]).by_recording == {
        "other.wav": [Segment("a", 0, 1)]
    }
    with pytest.raises(VoiceqaError, match="names none of these recordings"):
        read_segment_annotations(path, ["x.wav"])


def test_other_text_is_rejected_as_a_textgrid(tmp_path):
    (tmp_path / "x.TextGrid").write_text("task,start,end\n")
    with pytest.raises(VoiceqaError, match="is not a TextGrid"):
        read_textgrid(tmp_path / "x.TextGrid")


def test_segments_are_sorted_and_trimmed_to_the_recording():
    annotations = read_segment_annotations([("speech", 1, 2.04), ("a", 0, 1)], ["x"])
    assert annotations.get_segments("x", 2) == [Segment("a", 0, 1), Segment("speech", 1, 2)]
    assert annotations.get_segments("y", 2) is None
    with pytest.raises(UnusableAudio, match=r"ends at 2\.04 s, but the recording lasts 1\.90 s"):
        annotations.get_segments("x", 1.9)


def test_ambiguous_path_suffix_is_rejected(tmp_path):
    path = tmp_path / "tasks.csv"
    path.write_text("file,task,start,end\nx.wav,a,0,1\n")
    with pytest.raises(VoiceqaError, match=r"could be post/x\.wav or pre/x\.wav"):
        read_segment_annotations(path, ["pre/x.wav", "post/x.wav"])
