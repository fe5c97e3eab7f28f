"""The inputs of the report that conf/data.yaml names: a table of features, and subgroups."""

import numpy as np
import pandas as pd
import pytest

from voiceqa.config.reporting import FeatureTableConfig, GroupingConfig
from voiceqa.data.datadir import Corpus, DataDir, Utterance
from voiceqa.data.feature_table import read_feature_table
from voiceqa.data.subgroups import assign_subgroups
from voiceqa.errors import VoiceqaError

PATIENT_BY_VISIT = {"007": "007", "P-1 pre": "P_1", "P-1 post": "P_1", "a": "a", "A": "A"}


@pytest.fixture
def read_table(tmp_path):
    utterances = [
        Utterance(visit, visit, tmp_path, patient, visit)
        for visit, patient in PATIENT_BY_VISIT.items()
    ]
    data = DataDir(Corpus("test", {"grade": (0, 3)}), utterances, pd.DataFrame(), pd.DataFrame())

    def read(text, **settings):
        path = tmp_path / "features.csv"
        path.write_text(text)
        settings = {"table": str(path), "id_column": "ID", "columns": "*"} | settings
        return read_feature_table(FeatureTableConfig(**settings), data)

    return read


def test_rows_are_matched_by_visit_and_columns_by_pattern(read_table):
    text = (
        "ID;F0 [Hz];Jitter A;Jitter B;Note\n7;1,5;NA;3;x\np-1 PRE;2;--undefined--;4;y\nA;5;6;7;\n"
    )
    table = read_table(text + "mean;?;?;?;", columns=["F0 [Hz]", "jitter*"], exclude=["* B"])
    expected = {"f0 [hz]": [1.5, 2, 5], "jitter a": [np.nan, np.nan, 6]}
    pd.testing.assert_frame_equal(table, pd.DataFrame(expected, ["007", "P-1 pre", "A"]))


def test_a_patients_row_serves_each_of_their_visits(read_table):
    assert read_table("ID,x\nP-1,2", ids="patient")["x"].to_dict() == {"P-1 pre": 2, "P-1 post": 2}


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("ID,x\nP-1,2", {}, "no value of ID is a visit id such as '007'"),
        ("ID,x\n7,1\n007,2", {}, r"007: .*row 2; .*row 3"),
        ("ID,x\n7,high", {}, "row 2: x must be a number, got 'high'"),
        ("ID,x,Grade\n7,1,2", {}, "data leakage: the columns grade"),
        ("ID,jitter\n7,1", {"columns": "jiter"}, "did you mean 'jitter'"),
        ("ID,x\n7,1", {"exclude": ["x"]}, "removes all"),
    ],
)
def test_an_unusable_table_is_rejected(read_table, text, settings, message):
    with pytest.raises(VoiceqaError, match=message):
        read_table(text, **settings)


@pytest.mark.parametrize(
    ("grouping", "values", "expected"),
    [
        ("sex", ["F", None, "M"], ["F", "(missing)", "M"]),
        ("site", ["007", ""], ["007", "(missing)"]),
        ("stage", [1, np.nan, 2.5], ["1", "(missing)", "2.5"]),
        ("age", [29, 30, 70], ["under 30", "30 to under 50", "70 and over"]),
        ({"column": "age", "edges": [60]}, [59.5, 60], ["under 60", "60 and over"]),
        ("years", range(10), ["under 3"] * 3 + ["3 to under 6"] * 3 + ["6 and over"] * 4),
    ],
)
def test_visits_are_grouped_by_value_or_by_bin(grouping, values, expected):
    grouping = GroupingConfig.model_validate(grouping)
    visits = pd.DataFrame({"visit": range(len(values)), grouping.column: values})
    assert list(assign_subgroups(visits, grouping)) == expected


def test_edges_on_a_text_column_are_rejected():
    visits = pd.DataFrame({"visit": ["a"], "age": ["old"]})
    with pytest.raises(VoiceqaError, match="must be numeric; got 'old' for visit a"):
        assign_subgroups(visits, GroupingConfig(column="age", edges=(60,)))
