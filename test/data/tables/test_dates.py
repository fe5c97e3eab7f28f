from datetime import datetime

import pytest

from voiceqa.data.tables.dates import DATE_FORMATS, is_date, parse_date


@pytest.mark.parametrize(
    "cell",
    ["2026-04-03", "2026/4/3", "20260403", "2026年4月3日", "3 Apr 2026", "03-Apr-26", "46115"],
)
def test_unambiguous_date_is_the_same_in_every_format(cell):
    assert {parse_date(cell, name) for name in DATE_FORMATS} == {datetime(2026, 4, 3)}


def test_ambiguous_date_follows_the_format():
    dates = [f"{parse_date('03.04.26', name):%Y-%m-%d}" for name in DATE_FORMATS]
    assert dates == ["2026-04-03", "2026-03-04", "2003-04-26"]


@pytest.mark.parametrize(
    "cell", ["2026-04-03T14:30:00Z", "3/4/2026 2:30 pm", "3.4.26, 14.30", "April 3, 2026 14:30"]
)
def test_time_of_day_is_retained(cell):
    assert parse_date(cell, "dmy") == datetime(2026, 4, 3, 14, 30)


def test_impossible_fields_are_not_swapped():
    assert parse_date("13/04/2026", "mdy") is None


@pytest.mark.parametrize("cell", ["", "week 6", "2026-02-30", "May", "1.5", "3 Apr", "Marta 2026"])
def test_other_text_is_no_date(cell):
    assert not is_date(cell)
