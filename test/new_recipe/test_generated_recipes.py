"""End-to-end tests of the recipes that `voiceqa new-recipe` generates."""

import contextlib
from pathlib import Path

import numpy as np
import pytest
from helpers import Recipe, synthesise_visit

from voiceqa import Assessor
from voiceqa.audio.io import write_audio
from voiceqa.cli.main import main
from voiceqa.data.datadir import read_datadir
from voiceqa.data.table_corpus import prepare

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_corpus(*arguments):
    assert main(["new-recipe", "recipe", "--audio", "audio", *arguments]) == 0
    with contextlib.chdir("recipe"):
        return prepare("conf/corpus.yaml")


def test_pvqd_workbook_gives_the_labels_of_the_pvqd_recipe(corpora, tmp_path):
    Path("audio").symlink_to(corpora / "pvqd/Audio Files")
    workbook = corpora / "pvqd/Ratings Spreadsheets/Ratings_both_scales.xlsx"
    actual = read_corpus(
        "--ratings", str(workbook), "--skip_missing_audio", "--rename", "ST1001=SJ1001"
    ).compute_labels()
    recipe = Recipe.copy_from_checkout("pvqd", tmp_path)
    recipe.run("--stop_stage", 1, PVQD=corpora / "pvqd")
    expected = read_datadir(recipe.path / "data/all", 1).compute_labels()
    actual.index = actual.index.str.upper().str.extract(r"([A-Z]+\d+)")[0]
    np.testing.assert_array_equal(actual.loc[expected.index, expected.columns], expected)


def test_attrition_is_reported_and_tasks_do_not_leak_the_class(tmp_path):
    """Only controls have /a/, which would leak the label, and two patients have no rated task."""
    rows = [["file", "group"], ["missing", "ALS"]]
    for index in range(30):
        tasks = ["i"] if index < 2 else ["speech", "a"] if index % 2 else ["speech"]
        write_audio(
            Path(f"audio/v{index}.wav"), synthesise_visit(2.5 - 2 * (index % 2), tasks, index)
        )
        rows.append([f"v{index}", "HC" if index % 2 and index > 1 else "ALS"])
    Path("r.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    read_corpus("--ratings", "r.csv", "--skip_missing_audio")
    recipe = Recipe(tmp_path / "recipe")
    recipe.write("conf/data.yaml", recipe.read("conf/data.yaml").replace("[acoustics]", "[]"))
    recipe.write(
        "conf/quick.yaml",
        "base: default.yaml\nevaluation: {protocol: split}\n"
        "features: {summaries: {blocks: [periodicity], copies: 0}}",
    )
    output = recipe.run("--conf", "conf/quick.yaml")
    assert output.index("only /i/ was heard") < output.index("extract.*.log")
    for name in ("exp/RESULTS.md", "exp/quick_recording/model/MODEL_CARD.md"):
        for line in (
            "Rated | 31 | 14 | 17",
            "Used | 28 | 14 | 14",
            "no recording | 1 | 0 | 1",
            "only /i/ was heard | 2 | 0 | 2",
        ):
            assert line in recipe.read(name)
    assessment = Assessor(recipe.path / "exp/quick_recording/model").assess(
        synthesise_visit(2.5, seed=99), 16_000
    )
    assert (assessment.tasks, assessment.predicted_class) == (("speech",), "ALS")
