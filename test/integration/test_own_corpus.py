"""A generated recipe from end to end, with kills, a full disk, a concurrent run and a move."""

import contextlib
import os
import shutil
import signal
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import Recipe, synthesise_visit

from voiceqa import Assessor
from voiceqa.audio.io import write_audio
from voiceqa.augmentation.reverb import simulate_rir
from voiceqa.cli.main import main
from voiceqa.data.splits import read_splits
from voiceqa.experiments.experiment import read_record
from voiceqa.systems.ridge.cache import PooledFeatureCache

PATIENT_COUNT = 24
RESULT_FILES = ("exp/scores.csv", "exp/default_recording/model/weights.safetensors")


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    directory = tmp_path_factory.mktemp("corpus") / "our $(voices)"
    rows = []
    for index, grade in enumerate(np.linspace(0, 3, PATIENT_COUNT).round(2)):
        write_audio(directory / f"{index:03d}.wav", synthesise_visit(grade, ["a"], index))
        rows.append((f"{index:03d}", 30 + index % 7, grade, grade if index % 8 else None))
    table = pd.DataFrame(rows, columns=["Recording", "Age", "Grade", "Hoarse"])
    table.to_csv(directory / "ratings.csv", index=False)
    return directory


def create_recipe(corpus, path):
    options = ["--audio", str(corpus), "--ratings", str(corpus / "ratings.csv")]
    assert main(["new-recipe", str(path), *options]) == 0
    recipe = Recipe(path)
    replacements = {"folds: 5, repeats: 5": "folds: 2", "copies: 6": "copies: 1"}
    for old, new in replacements.items():
        recipe.write("conf/default.yaml", recipe.read("conf/default.yaml").replace(old, new))
    return recipe


def read_result_files(recipe):
    return [(recipe.path / name).read_bytes() for name in RESULT_FILES]


@pytest.fixture(scope="module")
def uninterrupted_run(corpus):
    """A recipe that has run all stages once. Tests copy it before they change it."""
    recipe = create_recipe(corpus, corpus.parent / "my recipe")
    recipe.run()
    return recipe


@pytest.fixture(scope="module")
def expected_files(uninterrupted_run):
    return read_result_files(uninterrupted_run)


@pytest.fixture
def recipe(corpus, tmp_path):
    return create_recipe(corpus, tmp_path / "my recipe")


def compute_grade_mse(recipe, experiment):
    visits = pd.concat(map(pd.read_csv, recipe.path.glob(f"exp/{experiment}/*/*/visits.csv")))
    assert len(visits) == PATIENT_COUNT
    return ((visits["grade"] - visits["grade_label"]) ** 2).mean()


def test_the_recipe_trains_reports_the_age_baseline_and_packs(uninterrupted_run, corpus):
    recipe = uninterrupted_run
    assert compute_grade_mse(recipe, "default_recording") < 0.3
    assert "Age alone" in recipe.read("exp/RESULTS.md")
    assessor = Assessor(recipe.path / "exp/default_recording/model")
    assert assessor.assess(corpus / "023.wav").ratings["hoarse"].value > 2
    assert (
        "rates a sustained /a/" in assessor.assess(synthesise_visit(1, ["speech"]), 16_000).status
    )


def test_the_bundled_model_can_be_scored_and_adapted(uninterrupted_run, tmp_path, corpus, assessor):
    recipe = Recipe(shutil.copytree(uninterrupted_run.path, tmp_path / "copy"))
    for name in ("bundled", "adapt"):
        recipe.run("--conf", f"conf/{name}.yaml", "--stage", 3, "--stop_stage", 5)
    assert compute_grade_mse(recipe, "adapt_recording") < compute_grade_mse(
        recipe, "bundled_recording"
    )
    path = recipe.path / "exp/bundled_recording/repeat1_fold1/recording_test/visits.csv"
    row = pd.read_csv(path, dtype={"visit": str}).iloc[0]
    rating = assessor.assess(corpus / f"{row['visit']}.wav").ratings["grade"]
    assert rating.value == pytest.approx(row["grade"], abs=0.002)


def test_a_base_model_trained_on_the_test_patients_is_rejected(uninterrupted_run, recipe):
    model = uninterrupted_run.path / "exp/default_recording/model"
    recipe.write("conf/again.yaml", f"base: default.yaml\nridge: {{start_from: '{model}'}}\n")
    assert "data leakage: the model" in recipe.run("--conf", "conf/again.yaml", expect_failure=True)
    assert not (recipe.path / "dump").exists()


def test_a_scale_with_too_few_ratings_is_reported_before_feature_extraction(corpus, tmp_path):
    copy = shutil.copytree(corpus, tmp_path / "audio")
    table = pd.read_csv(copy / "ratings.csv", dtype=str)
    table.loc[10:, "Hoarse"] = None
    table.to_csv(copy / "ratings.csv", index=False)
    recipe = create_recipe(copy, tmp_path / "recipe")
    assert "patients to train hoarse on" in recipe.run(expect_failure=True)
    assert not (recipe.path / "dump").exists()


def test_too_many_training_rows_are_reported_before_feature_extraction(recipe):
    message = recipe.run("--set", "features.summaries.copies=1000", expect_failure=True)
    assert f"make {PATIENT_COUNT * 1501} training rows, and the maximum is 20000" in message
    assert not (recipe.path / "dump").exists()


def test_a_corpus_without_the_models_vowel_is_reported_with_its_visits(recipe):
    message = recipe.run("--set", "features.summaries.vowels=[u]", expect_failure=True)
    assert "has 0 with speech and 0 with /u/" in message
    assert "023: /a/" in message
    assert not (recipe.path / "dump").exists()


def test_killed_in_every_stage_it_equals_an_uninterrupted_run(recipe, expected_files):
    patterns = ["data/all/wav.scp", "data/tasks/utt2spk", "dump/*/*/*.ark", "exp/*/*/*.safetensors"]
    patterns += ["exp/*/*/*/by_condition.csv", "exp/figures/*", "exp/*/model/*"]
    for pattern in patterns:
        process = recipe.start()
        recipe.wait_for_file(process, pattern)
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
    recipe.run()
    assert read_result_files(recipe) == expected_files


def test_concurrent_runs_after_failed_writes_equal_an_uninterrupted_run(recipe, expected_files):
    """A limit on file size fails a write halfway, as a full disk does."""
    ulimit_prefix = ("bash", "-c", 'ulimit -f 200; exec "$@"', "bash")
    assert "File too large" in recipe.run(prefix=ulimit_prefix, expect_failure=True)
    for process in [recipe.start(), recipe.start()]:
        output = process.communicate()[0]
        assert process.returncode == 0, output
    assert read_result_files(recipe) == expected_files


def test_a_moved_recipe_reuses_its_outputs_and_detects_each_change(
    uninterrupted_run, corpus, tmp_path
):
    recipe = Recipe(shutil.copytree(uninterrupted_run.path, tmp_path / "moved"))
    moved = shutil.copytree(corpus, tmp_path / "audio")
    assert "logging to" not in recipe.run("--stop_stage", 4)  # without its corpus
    moved = moved.rename(tmp_path / corpus.name)
    assert "logging to" not in recipe.run("--stop_stage", 4)

    original_stat = (moved / "000.wav").stat()
    write_audio(moved / "000.wav", synthesise_visit(1, ["a"], 99))
    os.utime(moved / "000.wav", ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    output = recipe.run("--stop_stage", 4, "--nj", 100)
    assert "1 jobs, logging to exp/log/default/extract" in output
    assert "replaced/default_recording.1" in output

    table = moved / "ratings.csv"
    table.write_text(table.read_text().replace("3.0,3.0", "2.0,3.0"))
    for stage in (2, 6, 7):
        assert "ratings.csv has changed" in recipe.run("--stage", stage, expect_failure=True)
    output = recipe.run("--stop_stage", 4)
    assert "extract.*.log" not in output
    assert "replaced/default_recording.2" in output


def test_a_default_model_trains_on_each_of_several_subsets(uninterrupted_run, tmp_path):
    recipe = Recipe(shutil.copytree(uninterrupted_run.path, tmp_path / "copy"))
    subsets = "subsets:\n  - {name: takes, title: Takes, utterances: vowel_takes}"
    recipe.write("conf/data.yaml", recipe.read("conf/data.yaml").replace("subsets:", subsets))
    recipe.write("conf/both.yaml", "base: default.yaml\nsubsets: [recording, takes]\n")
    shutil.rmtree(recipe.path / "dump")
    recipe.run("--conf", "conf/both.yaml", "--stop_stage", 5)
    assert max(compute_grade_mse(recipe, name) for name in ("both_recording", "both_takes")) < 0.3


def test_results_that_were_edited_are_backed_up(uninterrupted_run, tmp_path):
    recipe = Recipe(shutil.copytree(uninterrupted_run.path, tmp_path / "copy"))
    for name in ("exp/RESULTS.md", "exp/default_recording/model/MODEL_CARD.md"):
        recipe.write(name, recipe.read(name) + "Our remarks.")
    recipe.run()
    backups = [path.read_text() for path in recipe.path.rglob("*.edited-*.md")]
    assert [text.endswith("Our remarks.") for text in backups] == [True, True]


def test_a_custom_queue_pl_runs_the_jobs(recipe, tmp_path):
    """Like Kaldi's queue.pl, the stub joins its arguments and passes them to a shell."""
    script = tmp_path / "queue.pl"
    script.write_text(
        f"#!{sys.executable}\n"
        "import subprocess, sys\n"
        "for job in range(int(sys.argv[5].split(':')[1])):\n"
        "    line = ' '.join(sys.argv[7:]).replace('JOB', str(job + 1))\n"
        "    subprocess.run(line, shell=True, check=True)\n"
    )
    script.chmod(0o755)
    recipe.write("cmd.sh", f"export cmd={script}\n")
    recipe.run("--stop_stage", 3, "--nj", 1, "--dumpdir", "a dump; touch ran")
    assert any((recipe.path / "a dump; touch ran").rglob("*.ark"))
    assert not (recipe.path / "ran").exists()


def test_a_copy_of_a_shipped_recipe_runs_outside_the_checkout(tmp_path):
    assert main(["new-recipe", str(tmp_path / "copy"), "--from", "mini"]) == 0
    assert "72 patients" in Recipe(tmp_path / "copy").run("--stop_stage", 1)


def test_a_config_sets_the_vowel_controls_rooms_and_user_segments(tmp_path):
    rng = np.random.default_rng(0)
    rows = ["file,grade"]
    for index, grade in enumerate(np.linspace(0, 3, PATIENT_COUNT).round(2)):
        write_audio(tmp_path / f"audio/{index:03d}.wav", synthesise_visit(grade, ["i"], index))
        rows.append(f"{index:03d},{grade}")
    (tmp_path / "audio/ratings.csv").write_text("\n".join(rows))
    for index in range(6):
        write_audio(tmp_path / f"ordinary/{index}.wav", synthesise_visit(0.3, ["i"], 50 + index))
    for name in ("rooms", "noises", "test_rooms"):
        write_audio(tmp_path / name / "a.wav", 0.2 * simulate_rir(rng))
    recipe = create_recipe(tmp_path / "audio", tmp_path / "recipe")
    recipe.write("db.sh", recipe.read("db.sh") + "ORDINARY=../ordinary\n")
    recipe.write(
        "conf/more.yaml",
        "base: default.yaml\ncontrols: [{name: ordinary, source: $ORDINARY}]\nfeatures:\n"
        "  summaries: {vowels: [i], rooms: ../rooms, noises: ../noises, test_rooms: ../test_rooms}",
    )
    recipe.run("--conf", "conf/more.yaml", "--stop_stage", 1)
    recipe.write("data/all/segments", "012-012-i-01 012-012 0.6 1.4\n")
    recipe.run("--conf", "conf/more.yaml", "--stage", 2)
    assert compute_grade_mse(recipe, "more_recording") < 0.4  # over the patients, without controls
    card = recipe.read("exp/more_recording/model/MODEL_CARD.md")
    assert all(
        text in card for text in ("6 unrated controls", "| ordinary | 6 |", "Measured rooms")
    )

    model = recipe.path / "exp/more_recording/model"
    assert Assessor(model).assess(tmp_path / "audio/000.wav").tasks == ("i",)
    features = read_record(model.parent).features
    splits = read_splits(recipe.path / "data", "recording").values()
    with contextlib.chdir(recipe.path):
        utterances = [
            utterance
            for data in splits
            for utterance in data.utterances
            if utterance.visit == "012"
        ]
        pooled_features = PooledFeatureCache(recipe.path / "dump", features).read(
            utterances, "clean"
        )
    assert pooled_features["vowel"].seconds == pytest.approx(0.8)
