"""The records of releases 0.1.0 (format 1) and 0.2.0 (format 2), against their own configs."""

import json
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import ROOT

from voiceqa.errors import VoiceqaError
from voiceqa.experiments.experiment import read_record, write_record
from voiceqa.experiments.plan import load_experiment_config
from voiceqa.experiments.provenance import load_validated_record, reload_experiment_config


@pytest.fixture(scope="module")
def releases_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("releases")
    for archive_path in (ROOT / "test/released").glob("release_0_[12]_0.tar.*"):
        with tarfile.open(archive_path) as archive:
            members = [m for m in archive if m.name.endswith((".yaml", "experiment.json"))]
            archive.extractall(directory, members, filter="data")
    return directory


@pytest.fixture
def read_released_record(releases_directory, monkeypatch):
    def read(path):
        recipe_name, experiment_name = path.split("/")
        monkeypatch.chdir(releases_directory / recipe_name)
        return read_record(Path("exp") / experiment_name)

    return read


@pytest.mark.parametrize(
    "path",
    [
        "lab/ridge_recording",  # three defaults have changed since
        "lab/network_vowel",
        "builtin/whisper_recording",
        "builtin/network_vowel",
        "plugins/tilt_recording",
        "plugins/attentive_vowel",
    ],
)
def test_record_is_valid_for_its_config_and_round_trips(read_released_record, path, tmp_path):
    record = read_released_record(path)
    assert load_validated_record(reload_experiment_config(record.experiment)) == record

    copy = replace(record, experiment=replace(record.experiment, directory=tmp_path))
    write_record(copy)
    assert json.loads((tmp_path / "experiment.json").read_text())["format_version"] == 3
    assert read_record(tmp_path) == copy


def test_version_1_default_is_not_a_user_key(read_released_record):
    record = read_released_record("lab/ridge_recording")
    assert record.config.ridge.invariance == 20
    assert "ridge.invariance" not in record.user_keys
    assert {"features.summaries.copies", "features.summaries.speech.0.layers"} <= record.user_keys


@pytest.mark.parametrize("path", ["lab/network_vowel", "builtin/network_vowel"])
def test_removed_key_is_detected(read_released_record, path):
    experiment = read_released_record(path).experiment
    config = load_experiment_config(Path(experiment.conf), {"set": "model={}"})
    with pytest.raises(VoiceqaError, match=r"model\.lstm_size=2"):
        load_validated_record(replace(experiment, config=config))


@pytest.mark.parametrize("path", ["lab/network_vowel", "builtin/network_vowel"])
def test_newer_training_key_is_a_change_only_at_another_value(read_released_record, path):
    record = read_released_record(path)
    # conf/as_paper.yaml sets such keys to their defaults.
    options = {"set": "training.schedule=plateau\ntraining.weight_decay=0"}
    assert load_validated_record(replace(record.experiment, options=options)) == record
    options = {"set": "training.weight_decay=0.1"}
    with pytest.raises(VoiceqaError, match=r"training\.weight_decay=0"):
        load_validated_record(replace(record.experiment, options=options))
