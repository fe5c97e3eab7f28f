import pytest

from voiceqa.data.tables.visit_names import order_visits_by_name


@pytest.mark.parametrize(
    "expected",
    [
        ["before", "after", "follow-up"],
        ["week 2", "week 10"],
        ["baseline", "6 weeks", "3 months", "1 year"],
        ["2 weeks pre", "1 week pre"],
        ["day -7", "day 0", "day 3"],
        ["pre-op", "post-op"],
    ],
)
def test_names_imply_the_order(expected):
    names = expected[::-1]
    assert [names[index] for index in order_visits_by_name(names)] == expected


@pytest.mark.parametrize(
    "names", [["post", "week 6"], ["end", "6"], ["post-op", "pre-discharge"], ["row 9", "row 2"]]
)
def test_incomparable_names_retain_the_input_order(names):
    assert order_visits_by_name(names) == [0, 1]


def test_baseline_precedes_incomparable_names():
    assert order_visits_by_name(["post", "week 6", "baseline"]) == [2, 0, 1]
