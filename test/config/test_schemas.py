"""The validators of the config schemas. An error names the key, the constraint and the value."""

import re

import pytest
import yaml

from voiceqa.config.corpus import CorpusConfig
from voiceqa.config.experiment import ExperimentConfig
from voiceqa.config.loading import validate_settings
from voiceqa.config.tables import TablesConfig
from voiceqa.errors import VoiceqaError

RIDGE_FEATURES = "features: {mel: false, summaries: {blocks: [periodicity]}}"


def parse_config(text, settings_type=ExperimentConfig):
    return validate_settings(settings_type, yaml.safe_load(text), "config.yaml")


@pytest.mark.parametrize(
    ("training", "expected_message"),
    [
        ("batch_size: 0", "training.batch_size: Input should be greater than 0, got 0"),
        ("schedule: linear", "schedule: Input should be 'plateau' or 'cosine', got 'linear'"),
        ("weight_decay: -1", "weight_decay: Input should be greater than or equal to 0, got -1"),
        ("max_gradient_norm: 0", "max_gradient_norm: Input should be greater than 0, got 0"),
        ("frozen_layers: 0", "training: frozen_layers requires encoders: fine_tuned, got cached"),
        (
            "schedule: cosine, warmup_epochs: 5, max_epochs: 5",
            "training: warmup_epochs must be < max_epochs = 5, got 5",
        ),
        ("crop_waveforms: true", "crop_waveforms requires encoders: frozen or fine_tuned"),
        ("loss: ccc, micro_batch_size: 2", "micro_batch_size must be null with the loss ccc"),
        ("loss: ccc, batch_size: 3", "training.batch_size must be >= 4 with the loss ccc, got 3"),
        ("loss: ordinal", "training.loss must be one of mae, mse, ccc; got ordinal"),
        ("loss: maee", "training.loss: there is no 'maee' (did you mean 'mae'?)"),
    ],
)
def test_invalid_training_config_is_rejected(training, expected_message):
    with pytest.raises(VoiceqaError, match=re.escape(expected_message)):
        parse_config(f"training: {{{training}}}")


@pytest.mark.parametrize(
    "training",
    [
        {"encoders": "fine_tuned", "frozen_layers": 0},
        {"schedule": "cosine", "warmup_epochs": 4.5, "max_epochs": 5},
        {"schedule": "plateau", "warmup_epochs": 5, "max_epochs": 5},
        {"loss": "ccc", "batch_size": 4},
        {"loss": "mse", "micro_batch_size": 2},
        {"loss": "local/losses.py:huber"},
    ],
)
def test_training_config_at_the_limit_is_accepted(training):
    config = validate_settings(ExperimentConfig, {"training": training}, "config.yaml")
    assert config.training.model_dump(exclude_unset=True) == training


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("features: {mel: false}", "at least one of asr, ssl and mel, or else summaries alone"),
        ("features: {summaries: {blocks: [periodicity]}}", "alone; got mel, summaries"),
        ("features: {mel: false, summaries: {copies: 1}}", "`speech` and `vowel`, got 0 and 0"),
        (
            "classes: {names: [a, b, c], edges: [2, 1]}",
            "classes: edges must be strictly increasing, with len(names) - 1 = 2 values; "
            "got [2.0, 1.0]",
        ),
        ("classes: {names: [a, a]}", "classes: names must be unique, got ['a', 'a']"),
        ("classes: {names: [a, b]}", "one of scdw_ce, cross_entropy, ordinal; got mae"),
        ("scales: [grade, grade]", "scales must be unique, got ['grade', 'grade']"),
        (
            "{scales: [a, b], classes: {names: [x, y]}, training: {loss: ordinal}}",
            "scales must have one item with `classes`, got ['a', 'b']",
        ),
        ("ridge: {invariance: 1}", "`ridge` can't be set without `features.summaries`"),
        (f"{RIDGE_FEATURES}\nmodel: {{clip: false}}", "`model` can't be set with `features."),
        (f"{RIDGE_FEATURES}\nridge: {{adapt: false}}", "requires a model in `ridge.start_from`"),
    ],
)
def test_invalid_experiment_config_is_rejected(text, expected_message):
    with pytest.raises(VoiceqaError, match=re.escape(expected_message)):
        parse_config(text)


@pytest.mark.parametrize(
    ("scales", "expected_message"),
    [
        ("grade: {}", "grade: exactly one of `range` and `classes` must be set, got neither"),
        ("grade: {range: [3, 0]}", "range must be [min, max] with min < max, got [3, 0]"),
        ("group: {classes: [PD, pd]}", "classes must be unique, ignoring case; got ['PD', 'pd']"),
        ("grade: {range: [0, 3], words: {severe: 4}}", "words.severe must be in [0, 3], got 4"),
        ("grade: {range: [0, 3], from_folders: true}", "from_folders requires"),
        ("status: {range: [0, 3]}", "'status' is a reserved column name"),
        ("grade: {range: [0, 3], column: G}", "ratings.csv requires `columns.file`"),
    ],
)
def test_invalid_corpus_config_is_rejected(scales, expected_message):
    text = f"{{name: lab, audio: wav, ratings: ratings.csv, scales: {{{scales}}}}}"
    with pytest.raises(VoiceqaError, match=re.escape(expected_message)):
        parse_config(text, CorpusConfig)


def test_main_row_must_exist():
    rows = "[{label: a, conf: a}, {label: b, conf: b}]"
    text = f"tables: {{1: {{title: T, main_row: 2, rows: {rows}}}}}"
    with pytest.raises(VoiceqaError, match="main_row must be an index into the 2 rows, got 2"):
        parse_config(text, TablesConfig)
