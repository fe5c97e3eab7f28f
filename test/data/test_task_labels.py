"""Task labels as users type them, and vowels in file names."""

import pytest

from voiceqa.data.task_labels import (
    find_named_vowels,
    parse_task_cell,
    parse_task_option,
    select_single_task,
)
from voiceqa.errors import VoiceqaError


@pytest.mark.parametrize(
    ("expected", "labels"),
    [
        ("a", ["a", "A", "/a/", "[a]", " /a:/ ", "/\u0251\u02d0/", "Sustained /a/", "ah", "a2"]),
        ("i", ["I", "vowel i", "ee"]),
        (
            "speech",
            ["Speech", "reading", "Rainbow passage", "connected speech", "CAPE-V sentences"],
        ),
    ],
)
def test_a_task_is_parsed_in_its_common_spellings(expected, labels):
    for label in labels:
        assert parse_task_option(label) == expected
        assert parse_task_cell(label) == {expected}


@pytest.mark.parametrize("label", ["speach", "", "b", "vowel", "a, speech", "unknown", 1, ["a"]])
def test_an_option_must_name_one_task(label):
    with pytest.raises(VoiceqaError, match="task must be one of speech, a, i, u, e, o, got"):
        parse_task_option(label)


@pytest.mark.parametrize("cell", ["", "NA", "vowel", "both", "a and speech", "vowel + reading"])
def test_a_cell_without_a_single_task_selects_detection(cell):
    assert select_single_task(parse_task_cell(cell)) == "unknown"


@pytest.mark.parametrize(
    ("names", "expected_vowels"),
    [
        ("008_a 008_i 009_A 009_speech", "a i a -"),
        ("874-a_n p1_pre_a p1_a_post 008_a2 008_u_02 sustained_a", "a a a a u a"),
        ("kim_a kim_speech lee_a", "a - -"),
        ("p1/a_1 p1/i p2/a12", "a i -"),
        ("patient_a patient_b", "- -"),
        ("patient_a group_a 008_group_a 008a anna a", "- - - - - -"),
        ("008_a 009_b", "- -"),
        ("008_i 008_ii", "- -"),
        ("008_a_reading 008_a_smith", "- -"),
    ],
)
def test_only_an_unambiguous_file_name_gives_a_vowel(names, expected_vowels):
    paths = [f"audio/{name}.wav" for name in names.split()]
    vowels = find_named_vowels(paths)
    assert [vowels.get(path, "-") for path in paths] == expected_vowels.split()
