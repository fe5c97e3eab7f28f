"""The driver and every stage, through egs/mini."""

import os
import re
import signal

import pandas as pd
import pytest
from filelock import FileLock
from helpers import Recipe, assert_rates_after_fork, synthesise_visit

from voiceqa import Assessor
from voiceqa.cli.main import main

MEL_ONLY_CONFIG = "subsets: [vowel]\ntraining: {max_epochs: %d, stop_after_epochs: 99}\n"


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    recipe = Recipe.copy_from_checkout("mini", tmp_path_factory.mktemp("mini"))
    recipe.run()
    return recipe


@pytest.fixture
def new_recipe(tmp_path):
    return Recipe.copy_from_checkout("mini", tmp_path)


def read_predictions(recipe, name, level="utterances"):
    subset = name.rpartition("_")[2]
    return pd.read_csv(recipe.path / f"exp/{name}/{subset}_test/{level}.csv")


@pytest.mark.parametrize("subset", ["speech", "vowel"])
def test_the_model_beats_the_mean_baseline_and_its_mse_is_reported(recipe, subset):
    visits = (
        read_predictions(recipe, f"tiny_{subset}").groupby("visit")[["grade", "grade_label"]].mean()
    )
    error = ((visits["grade"] - visits["grade_label"]) ** 2).mean()
    assert error < 0.4 * visits["grade_label"].var(ddof=0)
    report = recipe.read("exp/RESULTS.md")
    assert f"| tiny, grade | {len(visits)} | {error:.3f} [" in report
    assert "synthetic" in report
    assert "openai/whisper-tiny" in report


def test_every_linked_figure_exists(recipe):
    links = re.findall(r"\]\((figures/.*?)\)", recipe.read("exp/RESULTS.md"))
    assert len(links) == 8
    assert all((recipe.path / "exp" / link).stat().st_size > 5000 for link in links)


def test_a_second_run_repeats_no_work(recipe):
    assert "Nothing has changed" in recipe.run()
    output = recipe.run("--stop-stage=5")
    assert "logging to" not in output
    assert "tiny_speech is trained already" in output


def test_compression_changes_no_grade_by_more_than_0_02(recipe):
    """Predict with the same weights from uncompressed features."""
    recipe.write(
        "conf/raw.yaml",
        "base: tiny.yaml\nsubsets: [vowel]\nfeatures: {compress: false}\ntraining: {max_epochs: 1}",
    )
    recipe.run("--conf", "conf/raw.yaml", "--stage", 3, "--stop_stage", 4, "--nj", 1)
    weights = (recipe.path / "exp/tiny_vowel/model.safetensors").read_bytes()
    (recipe.path / "exp/raw_vowel/model.safetensors").write_bytes(weights)
    recipe.run("--conf", "conf/raw.yaml", "--stage", 5, "--stop_stage", 5)
    shifts = (
        read_predictions(recipe, "raw_vowel")["grade"]
        - read_predictions(recipe, "tiny_vowel")["grade"]
    )
    assert 0 < shifts.abs().max() <= 0.02


def test_a_killed_run_resumes_to_the_same_result(recipe):
    recipe.write("conf/mel.yaml", MEL_ONLY_CONFIG % 25)
    arguments = ("--conf", "conf/mel.yaml", "--stage", 3, "--stop_stage", 5, "--nj", 1)
    recipe.run(*arguments, "--tag", "uninterrupted")
    process = recipe.start(*arguments, "--tag", "killed")
    recipe.wait_for_file(process, "exp/mel_killed_vowel/checkpoint.safetensors")
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    recipe.run(*arguments, "--tag", "killed")
    assert "Resuming after epoch" in recipe.read("exp/mel_killed_vowel/train.log")
    assert read_predictions(recipe, "mel_killed_vowel").equals(
        read_predictions(recipe, "mel_uninterrupted_vowel")
    )


def test_more_epochs_resume_to_the_result_of_an_uninterrupted_run(recipe):
    arguments = ("--conf", "conf/longer.yaml", "--stage", 3, "--stop_stage", 5, "--nj", 1)
    for epochs, tag in ((2, "resumed"), (4, "resumed"), (4, "uninterrupted")):
        recipe.write("conf/longer.yaml", MEL_ONLY_CONFIG % epochs)
        recipe.run(*arguments, "--tag", tag)
    epochs = re.findall(r"epoch (\d+/\d+):", recipe.read("exp/longer_resumed_vowel/train.log"))
    assert epochs == ["1/2", "2/2", "3/4", "4/4"]
    for name in ("history.csv", "vowel_test/utterances.csv"):
        resumed, uninterrupted = (
            f"exp/longer_{tag}_vowel/{name}" for tag in ("resumed", "uninterrupted")
        )
        assert recipe.read(resumed) == recipe.read(uninterrupted)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_killing_run_sh_ends_its_jobs_and_the_next_run_removes_temp_files(recipe, signal_number):
    recipe.write("conf/endless.yaml", (MEL_ONLY_CONFIG % 9999).replace("99}", "9999}"))
    process = recipe.start("--conf", "conf/endless.yaml", "--stage", 3, "--tag", signal_number.name)
    recipe.wait_for_file(process, f"exp/endless_{signal_number.name}_vowel/train.log")
    process.send_signal(signal_number)
    process.communicate(timeout=30)  # until the launcher, which waits for its jobs, has ended
    with FileLock(recipe.path / f"exp/endless_{signal_number.name}_vowel/.lock", timeout=0):
        recipe.write("dump/.shard.ark.0123abcd.tmp", "half")
    recipe.run("--stage", 2, "--stop_stage", 2)
    assert not [*recipe.path.rglob("*.tmp"), *recipe.path.rglob("*.jobs")]


def test_cross_validation_and_the_paired_comparison(recipe, capsys):
    recipe.write(
        "conf/cv.yaml",
        MEL_ONLY_CONFIG % 1 + "evaluation: {protocol: kfold, folds: 2}\nscales: [grade, roughness]",
    )
    recipe.run("--conf", "conf/cv.yaml", "--stage", 3)
    report = recipe.read("exp/RESULTS.md")
    patient_count = len(recipe.read("data/all/spk2utt").splitlines())
    assert "2-fold cross-validation" in report
    assert f"| cv, roughness | {patient_count} |" in report
    assert "Noise floor, roughness" in report

    directories = [str(recipe.path / "exp" / name) for name in ("cv_vowel", "tiny_vowel")]
    assert main(["compare-experiments", *directories]) == 0
    output = capsys.readouterr().out
    assert f"on {len(read_predictions(recipe, 'tiny_vowel', 'visits'))} test patients" in output
    first, second, difference = map(float, re.search(r"mse +(\S+) +(\S+) +(\S+)", output).groups())
    assert difference == pytest.approx(first - second, abs=0.002)

    recipe.write("conf/cv.yaml", MEL_ONLY_CONFIG % 2)
    assert "Left out: exp/cv_vowel was trained with other settings" in recipe.run("--stage", 6)
    assert "cv.yaml" not in recipe.read("exp/RESULTS.md")


def test_the_default_model_is_scored_and_packed(recipe):
    recipe.run("--conf", "conf/default.yaml", "--stage", 3)
    table = read_predictions(recipe, "default_recording")
    assert ((table["grade"] - table["grade_label"]) ** 2).mean() < 0.4 * table["grade_label"].var()
    assert re.search(r"visits rated( \| 15 of 15){3}", recipe.read("exp/RESULTS.md"))
    assert "synthetic" in recipe.read("exp/default_recording/model/MODEL_CARD.md")

    assert_assessor_agrees(recipe, "default_recording")


@pytest.mark.parametrize("name", ["tiny_speech", "tiny_vowel"])
def test_a_packed_network_gives_its_recipes_predictions(recipe, name):
    """The cache may come from bfloat16, while a packed network runs in float32."""
    assert_assessor_agrees(recipe, name, tolerance=0.05)


def test_a_packed_network_rates_in_a_forked_worker(recipe):
    assert_rates_after_fork(Assessor(recipe.path / "exp/tiny_speech/model"), synthesise_visit())


def assert_assessor_agrees(recipe, name, tolerance=0.02):
    visits = read_predictions(recipe, name, "visits")
    assessor = Assessor(recipe.path / "exp" / name / "model")
    files = [recipe.path / f"downloads/{visit}.wav" for visit in visits["visit"]]
    grades = [assessment.ratings["grade"] for assessment in assessor.assess_each(files)]
    assert [grade.value for grade in grades] == pytest.approx([*visits["grade"]], abs=tolerance)
    assert all(0 <= grade.low <= grade.value <= grade.high <= 3 for grade in grades)


def test_stages_name_their_missing_inputs_and_never_use_stale_ones(new_recipe):
    new_recipe.write("conf/tiny.yaml", MEL_ONLY_CONFIG % 1)

    def run_stage(stage, **options):
        return new_recipe.run("--stage", stage, "--stop_stage", stage, "--nj", 1, **options)

    for stage in range(2, 7):
        assert f"stage {stage - 1} makes" in run_stage(stage, expect_failure=True)
        run_stage(stage - 1)

    new_recipe.write("conf/tiny.yaml", MEL_ONLY_CONFIG % 2)
    assert "other settings (training.max_epochs=1)" in run_stage(6, expect_failure=True)
    with FileLock(new_recipe.path / "exp/tiny_vowel/.lock"):
        assert "another run is active" in run_stage(4, expect_failure=True)
    assert "kept as exp/replaced/tiny_vowel.1" in run_stage(4)
    assert (new_recipe.path / "exp/replaced/tiny_vowel.1/model.safetensors").exists()

    ratings = pd.read_csv(new_recipe.path / "data/vowel_train/ratings.csv").assign(value=1)
    ratings.to_csv(new_recipe.path / "data/vowel_train/ratings.csv", index=False)
    assert "trained on other data" in run_stage(5, expect_failure=True)

    new_recipe.write("conf/data.yaml", new_recipe.read("conf/data.yaml") + "seed: 1\n")
    assert "run from stage 2" in run_stage(3, expect_failure=True)


def test_a_missing_encoder_stops_the_run_before_stage_1(new_recipe):
    output = new_recipe.run("--asr_model", "nobody/nothing", expect_failure=True, HF_HUB_OFFLINE=1)
    assert "--asr_model" in output
    assert not (new_recipe.path / "data").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--stag", "1"], "unknown option --stag"),
        (["--stage"], "needs a value"),
        (["--stage", "x"], "--stage takes"),
        (["--nj", "0"], "--nj takes"),
        (["--table", "all"], "this recipe has none"),
        (["--conf", "absent.yaml"], "absent.yaml does not exist"),
    ],
)
def test_invalid_options_are_explained(new_recipe, arguments, message):
    assert message in new_recipe.run(*arguments, expect_failure=True)


def test_help_lists_the_options(new_recipe):
    output = new_recipe.run("--help")
    names = "stage stop_stage nj ngpu conf table tag dumpdir expdir asr_model ssl_model"
    assert all(f"--{name}" in output for name in names.split())
