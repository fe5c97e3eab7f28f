import pytest

from voiceqa.data.tables.ratings import parse_rating_notation, strip_rating_suffix
from voiceqa.data.tables.scale_inference import detect_notation, map_severity_words


@pytest.mark.parametrize("cell", ["G0R1B2A0S1", "s:1, a=0; B2 R1 G0", "01201", "1201", "0-1-2-0-1"])
def test_notation_variants_give_the_same_ratings(cell):
    expected = {"g": "0", "r": "1", "b": "2", "a": "0", "s": "1"}
    assert parse_rating_notation(cell, "GRBAS") == expected


def test_notation_with_letters_may_be_partial_and_have_half_steps():
    assert parse_rating_notation("G1.5 R2", "GRBAS") == {"g": "1.5", "r": "2"}


@pytest.mark.parametrize("cell", ["", "G1G2", "G1X2", "212011", "2 1 2", "mild"])
def test_invalid_notation_gives_none(cell):
    assert parse_rating_notation(cell, "GRBAS") is None


@pytest.mark.parametrize(
    ("cells", "family", "expected"),
    [
        (["G2R1B2A0S1", "NA"], "", "GRBAS"),
        (["21201", "100"], "", "GRBAS"),
        (["R1B2H2"], "", "RBH"),
        (["G2I1R1B2A0S1"], "", "GIRBAS"),
        (["122", "011"], "rbh", "RBH"),
        (["122", "011"], "", None),
        (["48109", "90210"], "", None),
        (["1", "2", "3"], "grbas", None),
        ([], "", None),
    ],
)
def test_detect_notation(cells, family, expected):
    assert detect_notation(cells, family) == expected


@pytest.mark.parametrize(("cell", "expected"), [("55 C", "55"), ("7,5(i)", "7,5"), ("C", "C")])
def test_strip_rating_suffix(cell, expected):
    assert strip_rating_suffix(cell) == expected


def test_severity_words_map_to_grbas_ratings():
    cells = ["Normal", "mild to moderate", "2 - moderate", "2-3", "3 - mild", "mild-severe", "1"]
    expected = {"normal": 0, "mild to moderate": 1.5, "2 - moderate": 2, "2-3": 2.5}
    assert map_severity_words(cells) == expected


def test_none_among_numbers_is_not_a_severity():
    assert map_severity_words(["1", "none"]) == {}
