"""CSV formatting."""

import pytest

from voiceqa.reports.text import format_csv_row


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["a.wav", -0.5, None], '"a.wav",-0.5,\n'),
        (["=1+1", "-2", "@x"], '"\'=1+1","\'-2","\'@x"\n'),
        (["a", "b;=1+1", "c\t=1+1"], '"a","b;=1+1","c\t=1+1"\n'),
    ],
)
def test_text_is_quoted_and_escaped_and_numbers_are_not(cells, expected):
    assert format_csv_row(cells) == expected
