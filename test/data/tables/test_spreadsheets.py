import pytest
from table_helpers import read_grades

from voiceqa.data.spreadsheets import merge_header_rows, parse_number, read_rows
from voiceqa.errors import VoiceqaError


@pytest.mark.parametrize(
    "text",
    [
        "case,grade\n007,1.5\n山田,\n",
        "\ufeffCase;GRADE\r\n007;1,5\r\n山田;NA\r\n",
        "Ratings, 2024\n\n grade \t case\n1.5\t 007\n\t\n\t山田\n",
        'sep=,\ncase,grade,,\n"007", "1,5",,\ncase,grade,,\n山田\n',
    ],
)
def test_csv_dialects_give_the_same_rows(tmp_path, text):
    (tmp_path / "r.csv").write_bytes(text.encode())
    assert read_grades(tmp_path / "r.csv") == [("007", 1.5), ("山田", None)]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("山田", "shift_jis"),
        ("Muñoz", "cp1252"),
        ("山田", "utf-16"),
        ("Lië Sölé-Foçfäbô", "utf-8"),
        ("Иванов Иван", "cp1251"),
        ("Łukasz Żółć", "cp1250"),
        ("王小明", "gbk"),
    ],
)
def test_excel_text_encodings_are_detected(tmp_path, name, encoding):
    (tmp_path / "r.csv").write_text(f"case,grade\n{name},1", encoding)
    assert read_grades(tmp_path / "r.csv") == [(name, 1)]


def test_given_encoding_overrides_the_detection(tmp_path, caplog):
    caplog.set_level("INFO", "voiceqa")
    (tmp_path / "r.csv").write_text("case,grade\nЯ,1", "koi8-r")
    assert read_rows(tmp_path / "r.csv", ["case"], encoding="koi8-r")[0].cells["case"] == "Я"
    assert "as koi8-r" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"case,grade\n\na,4", "row 3: grade is '4', not a number from 0 to 3"),
        (b"case,grade\na,mild", "row 2: grade is 'mild'"),
        (b"case,grade\na,1,5", "row 2 has more cells than the header"),
        (b"case,grade,Grade\na,1,2", "more than one column named grade"),
        (b'case,grade\n"a,1\nb,2', 'row 2: a " is opened and not closed'),
        (b"id,grade\na,1", "no header row with the columns case"),
    ],
)
def test_invalid_table_error_names_the_cause(tmp_path, content, message):
    (tmp_path / "r.csv").write_bytes(content)
    with pytest.raises(VoiceqaError, match=message):
        read_grades(tmp_path / "r.csv")


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("1,5", 1.5),
        (" .5 ", 0.5),
        ("\N{MINUS SIGN}2", -2),
        ("\N{FULLWIDTH DIGIT THREE}", 3),
        ("1e2", 100),
        ("1e999", None),
        ("nan", None),
        ("1_0", None),
        ("1-2", None),
        ("", None),
    ],
)
def test_parse_number(cell, expected):
    assert parse_number(cell) == expected


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([[" File ", "GRADE"]], ["file", "grade"]),
        ([["A", "", "B"], ["G", "R", "G", "R"]], ["a g", "a r", "b g", "b r"]),
        ([["Voice", ""], ["Grade", "Age"]], ["voice grade", "age"]),
        ([["File", "Voice"], ["File", ""]], ["file", "voice"]),
    ],
)
def test_merge_header_rows(lines, expected):
    assert merge_header_rows(lines) == expected
