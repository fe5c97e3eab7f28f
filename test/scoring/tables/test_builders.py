"""The table builders, on experiment results that are stubs with in-memory predictions."""

from types import SimpleNamespace

import pandas as pd
import pytest

from voiceqa.config.tables import ResultRowConfig, ResultTableConfig
from voiceqa.scoring.baselines import Baselines
from voiceqa.scoring.tables import intervals
from voiceqa.scoring.tables.descriptions import format_run_command
from voiceqa.scoring.tables.paper import build_classification_table, build_score_table
from voiceqa.scoring.tables.rendering import Emphasis
from voiceqa.scoring.tables.sections import iter_sections

SUBSET_TITLES = {"speech": "S", "vowel": "A"}
LABELS = [0.0, 1.0, 2.0, 2.0]


class StubResult:
    def __init__(self, name, predicted, subset="speech", *, omits_seed_variance=False):
        self.experiment = SimpleNamespace(
            name=name, conf=f"conf/{name}.yaml", subset=subset, variant="", options={}, seed_count=1
        )
        self.config = SimpleNamespace(scales=("grade",), classes=None)
        self.omits_seed_variance = omits_seed_variance
        self.predicted = predicted

    def get_samples(self, level, scale):
        ids = list("abcd")
        columns = {"visit": ids, "patient": ids, "label": LABELS, "predicted": self.predicted}
        return pd.DataFrame(columns).assign(repeat=1, seed=1)


def make_row_config(name, **settings):
    return ResultRowConfig(label=name, conf=f"{name}.yaml", **settings)


def make_section(row_configs, results, **settings):
    table = ResultTableConfig(title="Title", rows=tuple(row_configs), **settings)
    [section] = iter_sections({"2": table}, results)
    return section


def test_scores_are_followed_by_the_papers_and_a_missing_subset_is_a_dash():
    section = make_section(
        [make_row_config("a", paper={"speech": (0.5, 0.25)}), make_row_config("b")],
        [StubResult("a", [0, 1, 2, 4]), StubResult("b", LABELS, "vowel")],
        metrics=("mse",),
        spread=True,
    )
    table = build_score_table(section, SUBSET_TITLES)
    assert table.header == ["", "S utt. MSE", "S pat. MSE", "A utt. MSE", "A pat. MSE"]
    assert table.rows == [
        ["a", "1.000 ±1.732 (0.500)", "1.000 ±1.732 (0.250)", "-", "-"],
        ["b", "-", "-", "0.000 ±0.000", "0.000 ±0.000"],
    ]


def test_classification_scores_are_in_the_order_of_the_papers_table():
    section = make_section([make_row_config("a")], [StubResult("a", [0, 1, 1, 2])])
    assert build_classification_table(section, SUBSET_TITLES).rows == [
        ["a", "Precision", "0.833", "0.875", "0.833", "0.875"],
        ["", "Recall", "0.833", "0.750", "0.833", "0.750"],
        ["", "F1 score", "0.778", "0.750", "0.778", "0.750"],
        ["", "Accuracy", "0.750", "", "0.750", ""],
    ]


@pytest.mark.parametrize("omits_seed_variance", [False, True])
def test_a_significant_difference_is_bold_unless_seed_variance_is_omitted(
    omits_seed_variance, monkeypatch, tmp_path
):
    monkeypatch.setattr(intervals, "_iter_reference_rows", lambda *_: [])
    monkeypatch.setattr(Baselines, "iter_predictions", lambda *_: [])
    worse = StubResult("b", [1, 2, 3, 3], omits_seed_variance=omits_seed_variance)
    section = make_section(map(make_row_config, "ab"), [StubResult("a", LABELS), worse])
    table, *notes = intervals.iter_interval_tables(section, SUBSET_TITLES, Baselines([], tmp_path))
    assert table.header == ["S", "patients", "MSE", "PCC", "SRCC", "MSE minus that of a"]
    difference = table.rows[1][-1]
    if omits_seed_variance:
        assert "--seeds 3" in notes[0]
    else:
        assert difference == Emphasis(difference.value, "bold")
        assert not notes
        difference = difference.value
    assert str(difference) == "1.000 [1.000, 1.000]"


def test_an_incomplete_table_that_repeats_rows_is_omitted_and_other_configs_get_a_section():
    tables = {
        "complete": ResultTableConfig(title="", rows=(make_row_config("a"),)),
        "incomplete": ResultTableConfig(title="", rows=tuple(map(make_row_config, "ab"))),
    }
    sections = list(iter_sections(tables, [StubResult("a", LABELS), StubResult("c", LABELS)]))
    assert [section.name for section in sections] == ["table_complete", "c"]
    assert [row.label for row in sections[1].result_rows] == ["c, grade"]


def test_the_run_command_repeats_options_and_quotes_values():
    options = {"set": "a=1\nb=[x, y]", "as_paper": ""}
    assert format_run_command(options) == "`./run.sh --set a=1 --set 'b=[x, y]' --as_paper`"
