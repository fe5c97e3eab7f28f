"""Leave-one-patient-out, subgroups, ROC curves and tables of features, through the CLI."""

import contextlib
import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import create_vowel_corpus, synthesise_visit
from sklearn.metrics import roc_auc_score

from voiceqa.audio.io import write_audio
from voiceqa.cli.main import main
from voiceqa.data.datadir import write_datadir

pytestmark = pytest.mark.slow

PATIENT_COUNT = 16
DATA_CONFIG = "subsets: [{title: All, utterances: recordings}]\n"
REPORT_CONFIG = """
scores_by: [sex, site, {column: age, edges: [50]}]
baselines:
  - {table: features.csv, id_column: id, columns: "*", title: Measures}
  - {table: features.csv, id_column: id, columns: noise*, title: Noise}
"""
MODEL_CONFIG = """
features: {mel: false, summaries: {blocks: [periodicity], copies: 0}}
evaluation: {protocol: leave_one_patient_out}
"""
CONFIGS = {
    "ratings": MODEL_CONFIG,
    "classes": MODEL_CONFIG + "classes: {names: [mild, severe], edges: [1.5]}",
}


def run_command(*arguments, conf="ratings", expected_status=0):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main([*arguments, f"--conf=conf/{conf}.yaml"]) == expected_status
    return output.getvalue().strip()


@pytest.fixture(scope="module")
def recipe_directory(tmp_path_factory):
    """Two experiments that were trained before conf/data.yaml had `REPORT_CONFIG`."""
    directory = tmp_path_factory.mktemp("recipe")
    data = create_vowel_corpus(directory, PATIENT_COUNT)
    grades = data.ratings["value"].to_numpy()
    # The model doesn't support p00's /i/, so that fold has no prediction.
    utterances = [replace(data.utterances[0], task="i"), *data.utterances[1:]]
    for index, utterance in enumerate(utterances):
        write_audio(utterance.path, synthesise_visit(grades[index], [utterance.task], index))
    visits = data.visits.assign(sex=["F", "M"] * 8, age=np.arange(PATIENT_COUNT) * 3 + 20)
    visits.loc[1, "sex"] = None
    rng = np.random.default_rng(0)
    features = pd.DataFrame(rng.normal(size=(PATIENT_COUNT, 200))).add_prefix("noise")
    features = features.assign(id=visits["visit"], jitter=grades + rng.normal(0, 0.1, len(grades)))
    with contextlib.chdir(directory):
        features[:-1].to_csv("features.csv", index=False)
        write_datadir(replace(data, utterances=utterances, visits=visits), Path("data/all"))
        Path("conf").mkdir()
        Path("conf/data.yaml").write_text(DATA_CONFIG)
        for name, text in CONFIGS.items():
            Path(f"conf/{name}.yaml").write_text(text)
            run_command("check", "--stages", "1", "6", conf=name)
            run_command("make-sets", conf=name)
            for step in ("extract", "train", "predict"):
                for job in range(int(run_command("list-jobs", step, "list.jobs", conf=name))):
                    assert main([step, "list.jobs", str(job + 1)]) == 0
        Path("conf/data.yaml").write_text(DATA_CONFIG + REPORT_CONFIG)
        run_command("check", "--stages", "6", "6")
        run_command("score")
    return directory


@pytest.fixture(autouse=True)
def enter_recipe(recipe_directory, monkeypatch):
    monkeypatch.chdir(recipe_directory)


def read_predictions(name):
    paths = Path("exp", name).glob("*/test/visits.csv")
    tables = [table for table in map(pd.read_csv, paths) if len(table)]
    return pd.concat(tables).merge(pd.read_csv("data/all/visits.csv").fillna("(missing)"))


def test_every_supported_patient_is_scored_and_the_report_retrains_nothing():
    report = Path("exp/RESULTS.md").read_text()
    assert "leave-one-patient-out cross-validation" in report
    assert f"| ratings, grade | {PATIENT_COUNT - 1} | " in report
    assert run_command("list-jobs", "train", "list.jobs") == "0"


@pytest.mark.parametrize("column", ["sex", "site", "age"])
def test_subgroup_scores_equal_those_of_the_predictions(column):
    predictions = read_predictions("ratings")
    predictions["age"] = np.where(predictions["age"] < 50, "under 50", "50 and over")
    errors = predictions["grade"] - predictions["grade_label"]
    scores = pd.read_csv("exp/scores_by_group.csv").query(
        "experiment == 'ratings' and column == @column"
    )
    for metric, values in (("mse", errors**2), ("mean_error", errors)):
        actual = scores[scores["metric"] == metric].set_index("group")
        expected = values.groupby(predictions[column]).mean()
        assert actual["value"].to_dict() == pytest.approx(expected.to_dict(), abs=1e-5)
        assert (actual["low"].isna() == (actual["patients"] < 5)).all()
    report = Path("exp/RESULTS.md").read_text()
    for row in scores.query("metric == 'mse'").itertuples():
        assert f"| {column}: {row.group} | {row.patients} | {row.value:.3f} " in report


def test_only_two_classes_get_a_roc_figure_and_an_auc():
    predictions = read_predictions("classes")
    expected = roc_auc_score(predictions["grade_label"], predictions["p_severe"])
    assert re.search(
        rf"\| classes, grade \| 15 \|[^|]+\|[^|]+\| {expected:.3f} \[",
        Path("exp/RESULTS.md").read_text(),
    )
    assert [path.name for path in Path("exp/figures").glob("*roc.png")] == ["classes_roc.png"]


def test_a_table_of_features_finds_its_signal_and_gains_nothing_from_noise():
    """Selection on all patients would find noise columns that correlate with the test labels."""
    report = Path("exp/RESULTS.md").read_text().partition("## ratings.yaml")[2]
    measures_mse, noise_mse = (
        float(re.search(rf"\*{title}\* \| 14 \| ([\d.]+)", report)[1])
        for title in ("Measures", "Noise")
    )
    assert measures_mse < 0.1
    assert noise_mse > 0.8 * read_predictions("ratings")["grade_label"].var(ddof=0)
    assert "Measures minus ratings, grade, on the 14 of 15 test visits in its table" in report
    assert "of 15 folds: jitter (15)" in report


def test_an_edited_table_of_features_invalidates_the_run_stamp():
    run_command("stamp", "6", "--finished", run_command("stamp", "6"))
    assert run_command("stamp", "6") == "done"
    Path("features.csv").write_text(Path("features.csv").read_text() + "\n")
    assert run_command("stamp", "6") != "done"


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("scores_by: [sexx]", "did you mean 'sex'"),
        ("scores_by: [{column: age, edges: [60, 40]}]", "strictly increasing"),
        ("baselines: [{table: absent.csv, id_column: id, columns: x}]", "absent.csv"),
        ("baselines: [{table: features.csv, id_column: id}]", "columns: Field required"),
    ],
)
def test_an_invalid_report_setting_fails_before_any_stage(tmp_path, capsys, setting, message):
    (tmp_path / "data.yaml").write_text(DATA_CONFIG + setting)
    data_option = f"--data_conf={tmp_path / 'data.yaml'}"
    run_command("check", "--stages", "4", "6", data_option, expected_status=1)
    assert message in capsys.readouterr().err
