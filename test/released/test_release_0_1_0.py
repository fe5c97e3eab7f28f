"""Files that release 0.1.0 stored still load, and give their recorded results.

write_0_1_0.sh wrote the archive, from the synthetic corpus of voices.py.
"""

import runpy
import shutil

import pandas as pd
import pytest
from helpers import Recipe, run_without_extras

from voiceqa import Assessor
from voiceqa.config.experiment import ExperimentConfig
from voiceqa.config.network import TrainingConfig
from voiceqa.data.datadir import read_datadir
from voiceqa.experiments.experiment import read_record

pytestmark = pytest.mark.slow

ARCHIVE_NAME = "release_0_1_0.tar.gz"


def test_data_directory_loads_labels_and_classes(release_directory):
    data = read_datadir(release_directory / "lab/data/all", 1)
    table = pd.read_csv(release_directory / "ratings.csv", index_col="file")
    assert data.compute_labels()["grade"].to_dict() == table["grade"].to_dict()
    assert data.corpus.classes == {"diagnosis": ["healthy", "disordered"]}


@pytest.mark.parametrize("name", ["network_vowel", "ridge_recording"])
def test_packed_model_returns_recorded_ratings(release_directory, name, monkeypatch):
    monkeypatch.setattr("voiceqa.systems.ridge.cache.CACHE_VERSION", 99)
    expected = pd.read_csv(release_directory / f"{name.split('_')[0]}_ratings.csv")
    assessor = Assessor(release_directory / "lab/exp" / name / "model")
    # With the release's segments, the result doesn't depend on the current task detector.
    files = [release_directory / file for file in expected["file"]]
    results = assessor.assess_each(files, segments=release_directory / "tasks.csv")
    ratings = [result.ratings["grade"] for result in results]
    for field, column in (("value", "grade"), ("low", "grade_low"), ("high", "grade_high")):
        actual = [getattr(rating, field) for rating in ratings]
        assert actual == pytest.approx([*expected[column]], abs=0.01)
    grades_with_detection = [
        result.ratings["grade"].value for result in assessor.assess_each(files)
    ]
    assert grades_with_detection == pytest.approx([*expected["grade"]], abs=0.2)


def test_only_packed_network_requires_recipes_extra(release_directory):
    def run_assess(name):
        model = release_directory / "lab/exp" / name / "model"
        return run_without_extras("assess", release_directory / "audio/p00.wav", "--model", model)

    assert run_assess("ridge_recording").returncode == 0
    (line,) = run_assess("network_vowel").stderr.splitlines()
    assert "[recipes]" in line


def test_ridge_model_loads_after_training_default_changes(release_directory, monkeypatch):
    monkeypatch.setattr(
        ExperimentConfig.model_fields["training"], "default", TrainingConfig(max_epochs=7)
    )
    ExperimentConfig.model_rebuild(force=True)
    experiment_directory = release_directory / "lab/exp/ridge_recording"
    try:
        assert Assessor(experiment_directory / "model").metadata.system == "ridge"
        assert read_record(experiment_directory).config.training.max_epochs == 7
    finally:
        monkeypatch.undo()
        ExperimentConfig.model_rebuild(force=True)


def test_finished_experiments_reproduce_scores_and_packed_weights(project_directory):
    recipe = Recipe(project_directory / "lab")
    expected_scores = pd.read_csv(project_directory / "lab/exp/scores.csv")
    for name in ("network_vowel", "ridge_recording"):
        weights = recipe.path / "exp" / name / "model/weights.safetensors"
        expected_weights = weights.read_bytes()
        shutil.rmtree(weights.parent)
        recipe.run("--conf", f"conf/{name.split('_')[0]}.yaml", "--stage", 6)
        assert weights.read_bytes() == expected_weights
    pd.testing.assert_frame_equal(
        pd.read_csv(recipe.path / "exp/scores.csv")[[*expected_scores]], expected_scores
    )


def test_training_resumes_from_cache_and_checkpoint(project_directory):
    recipe = Recipe(project_directory / "lab")
    output = recipe.run("--conf", "conf/stopped.yaml", "--stage", 3, "--stop_stage", 4)
    assert "extract.*.log" not in output
    assert "Resuming after epoch" in recipe.read("exp/stopped_vowel/train.log")
    actual, expected = (
        pd.read_csv(project_directory / name)[:3]  # later epochs amplify CPU rounding errors
        for name in ("lab/exp/stopped_vowel/history.csv", "unbroken_history.csv")
    )
    pd.testing.assert_frame_equal(actual[[*expected]], expected, atol=1e-3)


def test_generated_recipe_runs_with_each_generated_config(project_directory):
    recipe = Recipe(project_directory / "lab")
    recipe.write(
        "conf/default.yaml", recipe.read("conf/default.yaml").replace("copies: 6", "copies: 0")
    )
    recipe.run("--conf", "conf/bundled.yaml", "--stop_stage", 5)
    for name in ("default", "adapt", "classes_diagnosis"):
        output = recipe.run("--conf", f"conf/{name}.yaml", "--stage", 3, "--stop_stage", 3)
        assert "extract.*.log" not in output


@pytest.mark.parametrize(
    ("name", "message"),
    [("mini", "72 patients"), ("pvqd", "To fetch it by hand"), ("stn_dbs", "288 recordings")],
)
def test_copied_recipe_reads_its_corpus(project_directory, name, message):
    recipe = Recipe(project_directory / f"copy_of_{name}")
    if name == "stn_dbs":
        example = runpy.run_path(str(recipe.path / "local/make_example.py"))
        example["write_example"]("synthetic", project_directory / "cases")
    output = recipe.run(
        "--stop_stage", 1, expect_failure=name == "pvqd", STN_DBS=project_directory / "cases"
    )
    assert message in output
