import pytest

from voiceqa.data.kaldi_text import (
    KaldiSegmentEntry,
    format_pairs,
    parse_kaldi_segment,
    read_kaldi_segments,
    read_pairs,
)
from voiceqa.errors import VoiceqaError


@pytest.mark.parametrize(
    ("value", "time_range", "channel"),
    [
        ("rec 0.5 2", (0.5, 2), None),
        ("rec\t0,5   2,25", (0.5, 2.25), None),
        ("rec 0 -1", (0, -1), None),
        ("rec 0 1 -1", (0, 1), None),
        ("rec 0 1 0", (0, 1), 0),
        ("rec 0 1 2", (0, 1), 2),
        ("rec 0 1 A", (0, 1), 0),
        ("rec 0 1 b", (0, 1), 1),
    ],
)
def test_segment_fields_are_parsed(value, time_range, channel):
    assert parse_kaldi_segment(value) == KaldiSegmentEntry("rec", time_range, channel)


@pytest.mark.parametrize("value", ["rec", "rec 0", "rec 0:01 2", "rec 0 1 left", "rec 0 1 0 0"])
def test_malformed_segment_is_quoted_in_the_error(value):
    with pytest.raises(VoiceqaError, match=f"expected `<recording> <start> <end>.*got '{value}'"):
        parse_kaldi_segment(value)


def test_segments_file_may_have_crlf_and_blank_lines(tmp_path):
    path = tmp_path / "segments"
    path.write_bytes(b"u2 rec 1 2 B\r\n\r\nu1 rec 0 1\r\n")
    assert read_kaldi_segments(path) == {
        "u1": KaldiSegmentEntry("rec", (0, 1)),
        "u2": KaldiSegmentEntry("rec", (1, 2), channel=1),
    }


def test_all_malformed_lines_are_listed(tmp_path):
    path = tmp_path / "segments"
    path.write_text("u1 rec 0\nu2 rec 0 1\nu3 rec x 1\n")
    with pytest.raises(VoiceqaError) as error:
        read_kaldi_segments(path)
    heading, *lines = str(error.value).splitlines()
    assert str(path) in heading
    assert [line.split()[0] for line in lines] == ["u1:", "u3:"]


def test_pairs_are_sorted_by_code_point_and_round_trip(tmp_path):
    pairs = {"a": "two words", "B": "1"}
    assert format_pairs(pairs) == "B 1\na two words\n"
    (tmp_path / "pairs").write_text(format_pairs(pairs))
    assert read_pairs(tmp_path / "pairs") == pairs


@pytest.mark.parametrize(
    ("text", "message"),
    [("a 1\nb\n", "line 2: the key b has no value"), ("a 1\n\na 2\n", "line 3: .* appears twice")],
)
def test_invalid_pair_is_reported_with_its_line_number(tmp_path, text, message):
    (tmp_path / "pairs").write_text(text)
    with pytest.raises(VoiceqaError, match=message):
        read_pairs(tmp_path / "pairs")
