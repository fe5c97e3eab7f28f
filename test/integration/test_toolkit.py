"""The toolkit's extension points: --set, --seeds, plugins, baselines and other corpora."""

import hashlib
import os
import re
import shutil
import subprocess

import kaldiio
import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from helpers import ROOT, VOICEQA_EXECUTABLE, Recipe, serve_http, synthesise_visit

from voiceqa import Assessor, VoiceqaError
from voiceqa.audio.io import read_audio, write_audio
from voiceqa.cli.main import main

PATIENT_COUNT = 20
KFOLD_OPTIONS = ("--set", "evaluation.protocol=kfold", "--set", "evaluation.folds=2")


def create_corpus_and_recipe(directory, first_seed, *options):
    rows = ["file,age,sex,grade,group"]
    for index, grade in enumerate(np.linspace(0, 3, PATIENT_COUNT).round(2)):
        write_audio(
            directory / f"audio/{index}.wav", synthesise_visit(grade, ["a"], first_seed + index)
        )
        rows.append(
            f"{index},{30 + index % 7},{'FM'[index % 2]},{grade},{'HC' if grade < 1.5 else 'PD'}"
        )
    (directory / "ratings.csv").write_text("\n".join(rows))
    return create_recipe(directory, *options)


def create_recipe(directory, *options):
    sources = ["--audio", str(directory / "audio"), "--ratings", str(directory / "ratings.csv")]
    assert main(["new-recipe", str(directory / directory.name), *sources, *options]) == 0
    return Recipe(directory / directory.name)


def combine_recipes(path, *recipes):
    recipe_paths = [str(recipe.path) for recipe in recipes]
    assert main(["new-recipe", str(path), "--combine", *recipe_paths]) == 0
    return Recipe(path)


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    """A recipe with the plugins of docs/extending.md, and a network trained with two seeds."""
    recipe = create_corpus_and_recipe(
        tmp_path_factory.mktemp("first"), 0, "--scale", "grade", "--classes", "group"
    )
    page = (ROOT / "docs/extending.md").read_text()
    for text, name in re.findall(r"```\w+\n(# (\S+)\n.+?)```", page, re.DOTALL):
        recipe.write(name, text)
    reference = "reference: {column: site, value: all}\n"
    recipe.write("conf/data.yaml", recipe.read("conf/data.yaml") + reference)
    recipe.run("--conf", "conf/attentive.yaml", "--seeds", 2, *KFOLD_OPTIONS)
    return recipe


def test_a_plugin_head_and_loss_learn_and_seeds_differ(recipe):
    scores = pd.read_csv(recipe.path / "exp/scores.csv").query(
        "level == 'patient' and metric == 'mse'"
    )
    (row,) = scores[scores["experiment"] == "attentive_vowel"].itertuples()
    assert row.low < row.value < row.high
    assert row.value < 0.83  # the labels' variance
    first, second = (
        pd.read_csv(recipe.path / f"exp/attentive_vowel/repeat1_fold1{seed}/vowel_test/visits.csv")
        for seed in ("", "_seed2")
    )
    assert first["visit"].equals(second["visit"])
    assert not first["grade"].equals(second["grade"])


def test_the_results_name_the_overrides_the_seeds_and_the_baselines(recipe):
    results = recipe.read("exp/RESULTS.md")
    assert "--set evaluation.protocol=kfold --set evaluation.folds=2 --seeds 2" in results
    assert "folds: 2" in recipe.read("exp/attentive_vowel/config.yaml")
    for text in ("SD of MSE over seeds", "Age and sex alone", "(periodicity, praat) alone"):
        assert text in results
    assert float(re.search(r"praat\) alone\* \| 20 \| ([\d.]+)", results)[1]) < 0.3
    latex = recipe.read("exp/tables/attentive-2.tex")
    assert latex.startswith(r"\begin{tabular}{lrrrrr}")
    assert r"\textit{Age and sex alone} & 20 & " in latex


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("training.los=mse", "did you mean 'loss'"),
        ("seed", "KEY=VALUE"),
        ("model.head=lstm", "local/"),
    ],
)
def test_an_invalid_override_is_explained(recipe, override, message):
    assert message in recipe.run(
        "--conf", "conf/attentive.yaml", "--set", override, expect_failure=True
    )


def test_a_packed_model_runs_its_code_only_when_allowed(recipe, tmp_path):
    model = shutil.copytree(recipe.path / "exp/attentive_vowel/model", tmp_path / "model")
    with pytest.raises(VoiceqaError, match="--allow_code"):
        Assessor(model)
    assessor = Assessor(model, allow_code=True)
    assert assessor.assess(recipe.path.parent / "audio/19.wav").ratings["grade"].value > 1.5
    assert assessor.embed(recipe.path.parent / "audio/19.wav").shape == (120,)
    reference_ranges = assessor.metadata.typical
    assert reference_ranges.speakers == PATIENT_COUNT
    f0_range = reference_ranges.ranges["f0_vowel"]["all"]
    assert 80 < min(f0_range) < max(f0_range) < 300

    metadata_json = (model / "model.json").read_text()
    (model / "model.json").write_text(re.sub(r'"code": \{[^}]*\}', '"code": {}', metadata_json))
    with pytest.raises(VoiceqaError, match="doesn't declare"):
        Assessor(model)


@pytest.fixture(scope="module")
def classifier(recipe):
    """A default model of two classes, with the block of docs/extending.md."""
    classes = ("--set", "scales=[group]", "--set", "classes.names=[HC, PD]")
    recipe.run("--conf", "conf/tilt.yaml", *classes)
    return recipe.path / "exp/tilt_recording/model"


def test_a_plugin_block_trains_a_binary_classifier(recipe, classifier, monkeypatch):
    assert "| sensitivity | specificity |" in recipe.read("exp/RESULTS.md")
    assessment = Assessor(classifier, allow_code=True).assess(recipe.path.parent / "audio/19.wav")
    assert assessment.predicted_class == "PD"
    monkeypatch.chdir(recipe.path)
    (scp,) = recipe.path.glob("dump/summaries-*/sets/recording_test/feats.scp")
    assert {vector.shape for vector in kaldiio.load_scp(str(scp)).values()} == {(84 + 8,)}


@pytest.fixture(scope="module")
def second_recipe(tmp_path_factory):
    return create_corpus_and_recipe(tmp_path_factory.mktemp("second"), 100)


def test_a_network_is_scored_on_another_corpus(recipe, second_recipe):
    model = recipe.path / "exp/attentive_vowel/model"
    second_recipe.write(
        "conf/external.yaml", f"subsets: [recording]\npacked_model: {model}\nallow_code: true"
    )
    second_recipe.run("--conf", "conf/external.yaml", "--stop_stage", 5)
    visits = pd.concat(map(pd.read_csv, second_recipe.path.glob("exp/external_*/*/*/visits.csv")))
    assessor = Assessor(model, allow_code=True)
    assert len(visits) == PATIENT_COUNT
    for row in visits[:3].itertuples():
        assessment = assessor.assess(second_recipe.path.parent / f"audio/{row.visit}.wav")
        assert row.grade == pytest.approx(assessment.ratings["grade"].value, abs=0.002)


def test_a_corpus_of_one_class_is_scored_and_data_leakage_is_rejected(recipe, classifier, tmp_path):
    for index in range(6):
        write_audio(tmp_path / f"audio/{index}.wav", synthesise_visit(2.8, ["a"], 200 + index))
    (tmp_path / "ratings.csv").write_text(
        "file,group\n" + "".join(f"{index},pd\n" for index in range(6))
    )
    new_recipe = create_recipe(tmp_path, "--classes", "group=PD,HC")
    options = ("--set", f"packed_model={classifier}", "--set", "allow_code=true")
    new_recipe.run(*options, "--set", "evaluation.repeats=1")
    scores = pd.read_csv(new_recipe.path / "exp/scores.csv").groupby("metric")["value"].mean()
    assert scores["accuracy"] == scores["specificity"] == 1  # PD is the first class here
    assert np.isnan(scores["sensitivity"])

    # A training recording with another name, format and sample rate, attenuated and trimmed.
    training_visit = min(
        int(line)
        for line in re.findall(r"(?m)^\S+ (\d+)$", recipe.read("data/recording_train/utt2visit"))
    )
    waveform = 0.3 * read_audio(recipe.path.parent / f"audio/{training_visit}.wav")[1234:]
    (tmp_path / "audio/3.wav").unlink()
    soundfile.write(tmp_path / "audio/3.flac", soxr.resample(waveform, 16_000, 44_100), 44_100)
    output = new_recipe.run(*options, expect_failure=True)
    assert "data leakage: 1 of 6 visits are in the training data" in output


def test_corpora_are_trained_together_with_each_left_out(recipe, second_recipe, tmp_path):
    second_recipe.run("--stop_stage", 1)
    combined = combine_recipes(tmp_path / "both", recipe, second_recipe)
    overrides = ("features.summaries.blocks=[periodicity]", "features.summaries.copies=0")
    combined.run("--set", overrides[0], "--set", overrides[1], "--stop_stage", 5)
    for name in (recipe.path.name, second_recipe.path.name):
        visits = pd.read_csv(
            combined.path / f"exp/default_recording/repeat1_{name}/recording_test/visits.csv"
        )
        assert visits["visit"].str.startswith(name).sum() == len(visits) == PATIENT_COUNT
        assert visits["grade"].corr(visits["grade_label"]) > 0.8


def test_corrected_segments_apply_to_the_splits_of_combined_corpora_too(recipe, tmp_path):
    table = tmp_path / "tasks.csv"
    table.write_text("file;task;start;end\naudio/1.wav;a;0,5;1\naudio/2.wav;a;0,5;1\n")
    corrected = create_corpus_and_recipe(
        tmp_path, 300, "--scale", "grade", "--segments", str(table)
    )
    corrected.run("--stop_stage", 1)
    corrected.write("data/all/segments", "mine-a 2-2 0.7 1.2\n")
    combined = combine_recipes(tmp_path / "both", recipe, corrected)

    def read_segments(recipe):
        recipe.run("--stop_stage", 2)
        lines = "".join(path.read_text() for path in recipe.path.glob("data/recording_*/segments"))
        return sorted(re.findall(r"(\d+)-a-01 \S+ (.+)", lines))

    assert (
        read_segments(corrected)
        == read_segments(combined)
        == [("1", "0.500 1.000"), ("2", "0.700 1.200")]
    )
    table.write_text("file,task,start,end\n")
    assert read_segments(corrected) == [("2", "0.700 1.200")]


def test_a_model_is_fetched_from_the_hub_only_by_its_prefix(classifier, tmp_path):
    def handle_request(request):
        if "/resolve/" not in request.path:
            return request.reply(status=404)
        content = (classifier / request.path.split("/", 5)[5]).read_bytes()
        headers = {"X-Repo-Commit": "a" * 40, "ETag": f'"{hashlib.sha1(content).hexdigest()}"'}
        request.reply(content, headers=headers)

    def run_assess(model):
        command = [
            VOICEQA_EXECUTABLE,
            "assess",
            classifier.parents[3] / "audio/19.wav",
            "--allow_code",
            "--model",
            model,
        ]
        variables = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tmp_path), "NO_PROXY": "127.0.0.1"}
        return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)

    with serve_http(handle_request) as hub:
        assert "write hf://lab/voices" in run_assess("lab/voices").stderr
        assert not hub.paths
        assert ": PD, from /a/" in run_assess("hf://lab/voices").stdout
    assert ": PD, from /a/" in run_assess("hf://lab/voices").stdout  # from the cache
