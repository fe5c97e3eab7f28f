import pytest

from voiceqa.data.tables.headers import ParsedHeader, parse_header


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("SLP2 Grade (0-3)", ParsedHeader("grade", rater="2", range=(0, 3))),
        ("Overall grade", ParsedHeader("grade")),
        ("CAPE-V Overall /100", ParsedHeader("severity", "capev", range=(0, 100))),
        ("Grade (G)", ParsedHeader("grade")),
        ("Strain (0 = normal, 3 = severe)", ParsedHeader("strain")),
        ("RoughnessRater1", ParsedHeader("roughness", rater="1")),
        ("Rauigkeit, second rater", ParsedHeader("roughness", rater="2")),
        ("Rater 1 Time 2", ParsedHeader(rater="1", trial="2")),
        ("Grade (repeat)", ParsedHeader("grade", trial="2")),
        ("Breathiness before", ParsedHeader("breathiness", visit="pre")),
        ("Grade week 6", ParsedHeader("grade", visit="week 6")),
        ("Mean G", ParsedHeader(statistic="mean", unparsed_words=("g",))),
        ("Effort score (1-7)", ParsedHeader(range=(1, 7), unparsed_words=("effort",))),
        ("G 1-2", ParsedHeader(unparsed_words=("g", "1", "2"))),
    ],
)
def test_parse_header(header, expected):
    assert parse_header(header) == expected
