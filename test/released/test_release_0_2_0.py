"""Files that release 0.2.0 stored still load, and give their recorded results.

write_0_2_0.sh wrote the archive, from the synthetic corpus of voices.py. These tests use only
public interfaces: the commands, run.sh, `voiceqa.Assessor` and the local page's HTTP API.
"""

import io
import json
import runpy
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import pytest
from helpers import VOICEQA_EXECUTABLE, Recipe

import voiceqa

pytestmark = pytest.mark.slow

ARCHIVE_NAME = "release_0_2_0.tar.xz"
TOLERANCE = 0.01  # absolute, for another CPU's rounding errors
PACKED_MODELS = {
    "ridge_recording": "builtin/exp/ridge_recording/model",
    "whisper_recording": "builtin/exp/whisper_recording/model",
    "network_vowel": "builtin/exp/network_vowel/model",
    "tilt_recording": "plugins/exp/tilt_recording/model",
    "attentive_vowel": "plugins/exp/attentive_vowel/model",
    "linear_vowel": "models/linear_vowel",
    "classifier_vowel": "models/classifier_vowel",
}


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def read_modification_times(directory, pattern):
    modification_times = {path: path.stat().st_mtime_ns for path in directory.rglob(pattern)}
    assert modification_times, f"no {pattern} in {directory}"
    return modification_times


def assert_contains(actual, expected, key_path="result"):
    """Compare JSON values recursively, floats within TOLERANCE. actual may have extra keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value, f"{key_path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), key_path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{key_path}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, abs=TOLERANCE), key_path
    else:
        assert actual == expected, key_path


def assert_tables_match(actual_path, expected_path, ignored_columns=()):
    """Compare CSV files within TOLERANCE. The actual table may have extra columns."""
    expected = pd.read_csv(expected_path).drop(columns=list(ignored_columns))
    actual = pd.read_csv(actual_path)[expected.columns]
    pd.testing.assert_frame_equal(actual, expected, atol=TOLERANCE, obj=str(expected_path))


def assert_predictions_match(actual_directory, expected_directory):
    expected_paths = [
        path
        for file_name in ("utterances.csv", "visits.csv")
        for path in expected_directory.rglob(file_name)
    ]
    assert expected_paths
    for path in expected_paths:
        assert_tables_match(actual_directory / path.relative_to(expected_directory), path)


def assess_recorded_files(root_directory, model_name):
    """Return the actual and the recorded assessments of a packed model, as dictionaries."""
    model_path = PACKED_MODELS[model_name]
    assessor = voiceqa.Assessor(
        root_directory / model_path, allow_code=model_path.startswith("plugins/")
    )
    expected = read_json(root_directory / f"expected/{model_name}.json")
    files = [root_directory / assessment.pop("file") for assessment in expected]
    for assessment in expected:
        assert assessment["status"] == "ok"
        # Notes may be reworded, and the SNR estimate doesn't come from the model.
        del assessment["notes"], assessment["snr_db"]
    # With the release's segments, the result doesn't depend on the current task detector.
    results = assessor.assess_each(files, segments=root_directory / "expected/segments.csv")
    return [asdict(result) for result in results], expected


@pytest.mark.parametrize("model_name", PACKED_MODELS)
def test_packed_model_returns_recorded_assessments(release_directory, model_name):
    assert_contains(*assess_recorded_files(release_directory, model_name))


@pytest.mark.parametrize("model_name", ["tilt_recording", "attentive_vowel"])
def test_packed_plugin_requires_allow_code(release_directory, model_name):
    with pytest.raises(voiceqa.VoiceqaError, match="allow_code"):
        voiceqa.Assessor(release_directory / PACKED_MODELS[model_name])


@pytest.mark.parametrize(
    ("recipe_name", "config_name", "experiment_name"),
    [
        ("builtin", "ridge", "ridge_recording"),  # k-fold
        ("builtin", "network", "network_vowel"),  # k-fold
        ("plugins", "tilt", "tilt_recording"),
        ("plugins", "attentive", "attentive_vowel"),
    ],
)
def test_finished_experiment_reproduces_results_without_retraining(
    release_directory, project_directory, recipe_name, config_name, experiment_name
):
    recipe = Recipe(project_directory / recipe_name)
    experiment_directory = recipe.path / "exp" / experiment_name
    expected_directory = release_directory / recipe_name / "exp"
    # Delete the outputs of stages 5 to 7, so that they are computed from the stored weights.
    shutil.rmtree(experiment_directory / "model")
    for path in list(experiment_directory.rglob("utterances.csv")):
        shutil.rmtree(path.parent)
    (recipe.path / "exp/scores.csv").unlink()
    # Retraining can give identical bytes, so compare modification times.
    weight_times = read_modification_times(experiment_directory, "model.safetensors")
    cache_times = read_modification_times(recipe.path / "dump", "*.ark")

    recipe.run("--conf", f"conf/{config_name}.yaml")

    assert read_modification_times(experiment_directory, "model.safetensors") == weight_times
    assert read_modification_times(recipe.path / "dump", "*.ark") == cache_times
    assert not (recipe.path / "exp/replaced").exists()
    assert_predictions_match(experiment_directory, expected_directory / experiment_name)
    assert_tables_match(recipe.path / "exp/scores.csv", expected_directory / "scores.csv")
    actual, expected = assess_recorded_files(project_directory, experiment_name)
    for assessment in expected:
        del assessment["model"]  # has the hash of the weights, which stage 7 may fit again
    assert_contains(actual, expected)


def test_finished_experiment_is_not_retrained_after_its_cache_is_deleted(project_directory):
    recipe = Recipe(project_directory / "builtin")
    experiment_directory = recipe.path / "exp/whisper_recording"
    weight_times = read_modification_times(experiment_directory, "model.safetensors")
    recipe.run("--conf", "conf/whisper.yaml", "--stage", 4, "--stop_stage", 4)
    assert read_modification_times(experiment_directory, "model.safetensors") == weight_times


@pytest.mark.parametrize(
    ("config_name", "experiment_name"),
    [("tilt", "tilt_recording"), ("attentive", "attentive_vowel")],
)
def test_plugins_train_to_recorded_predictions(
    release_directory, project_directory, config_name, experiment_name
):
    recipe = Recipe(project_directory / "plugins")
    for name in ("dump", "exp"):
        shutil.rmtree(recipe.path / name)
    recipe.run("--conf", f"conf/{config_name}.yaml", "--stage", 3, "--stop_stage", 5)
    assert_predictions_match(
        recipe.path / "exp" / experiment_name, release_directory / "plugins/exp" / experiment_name
    )


def test_generated_recipe_reads_its_corpus_with_each_config(release_directory, project_directory):
    recipe = Recipe(project_directory / "generated")
    for config_name in ("default", "adapt", "paper", "bundled", "classes_diagnosis"):
        recipe.run("--conf", f"conf/{config_name}.yaml", "--stop_stage", 1)
    actual_directory = recipe.path / "data/all"
    expected_directory = release_directory / "builtin/data/all"
    for file_name in ("wav.scp", "utt2spk", "ratings.csv", "visits.csv"):
        expected = (expected_directory / file_name).read_text()
        assert (actual_directory / file_name).read_text() == expected


@pytest.mark.parametrize(
    ("name", "message"),
    [("mini", "72 patients"), ("pvqd", "To fetch it by hand"), ("stn_dbs", "288 recordings")],
)
def test_copied_recipe_reads_its_corpus(project_directory, name, message):
    recipe = Recipe(project_directory / f"copy_of_{name}")
    corpus_directory = project_directory / "cases"
    if name == "stn_dbs":
        script = recipe.path / "local/make_example.py"
        subprocess.run([sys.executable, script, "synthetic", corpus_directory], check=True)
    output = recipe.run("--stop_stage", 1, expect_failure=name == "pvqd", STN_DBS=corpus_directory)
    assert message in output


def test_clinic_directory_serves_recorded_records_and_ratings(release_directory, project_directory):
    client = runpy.run_path(str(Path(__file__).with_name("write_clinic.py")))
    clinic_directory = project_directory / "clinic"
    # With another model, the recorded ratings can only come from the stored rating.json files.
    model_directory = project_directory / PACKED_MODELS["ridge_recording"]
    with client["serve_clinic"](VOICEQA_EXECUTABLE, clinic_directory, model_directory) as base_url:
        actual = client["read_clinic"](base_url)
        assert client["request_json"](base_url, "GET", "problems") == []

    expected = read_json(release_directory / "expected/clinic.json")
    assert_contains(actual["preferences"], expected["preferences"])
    assert actual["patients"].keys() == expected["patients"].keys()
    assert_contains(actual["patients"], expected["patients"])
    assert len(expected["ratings"]) == 2
    for visit_id, expected_rating in expected["ratings"].items():
        actual_rating = actual["ratings"][visit_id]
        assert actual_rating["model"] == expected_rating["model"]
        for key in ("value", "interval"):
            assert actual_rating["rows"]["grade"][key] == expected_rating["rows"]["grade"][key]
    # The server rewrites its tables at startup, and must not take the release's for user edits.
    for file_name in ("visits.csv", "segments.csv", "ratings.csv"):
        assert_tables_match(clinic_directory / file_name, release_directory / "clinic" / file_name)
    assert not list(clinic_directory.glob("*.edited*"))


def test_clinic_tables_give_recorded_ratings_with_corrected_segments(release_directory):
    tables = ["--visits", "clinic/visits.csv", "--segments", "clinic/segments.csv"]
    options = ["--model", PACKED_MODELS["whisper_recording"], "--format", "csv"]
    output = subprocess.check_output(
        [VOICEQA_EXECUTABLE, "assess", *tables, *options], cwd=release_directory
    )
    columns = ["patient", "visit", "grade", "grade_low", "grade_high", "speech_seconds", "model"]
    expected = pd.read_csv(release_directory / "expected/clinic_ratings.csv")[columns]
    actual = pd.read_csv(io.BytesIO(output))[columns]
    pd.testing.assert_frame_equal(actual, expected, atol=TOLERANCE)
