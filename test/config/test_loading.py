"""Loading YAML configs: the shipped ones, `base`, the paper's overlay, and syntax errors."""

import re

import pytest
from helpers import ROOT

from voiceqa.config.data import DataConfig
from voiceqa.config.experiment import ExperimentConfig
from voiceqa.config.loading import load_settings, read_yaml
from voiceqa.config.network import TrainingConfig
from voiceqa.config.tables import TablesConfig
from voiceqa.errors import VoiceqaError
from voiceqa.experiments.plan import load_experiment_config

DATA_PATHS = sorted(ROOT.glob("egs/*/conf/data*.yaml"))
TABLES_PATHS = sorted(ROOT.glob("egs/*/conf/tables.yaml"))
OVERLAY_PATHS = sorted(ROOT.glob("egs/*/conf/as_paper.yaml"))
EXPERIMENT_PATHS = sorted(
    {*ROOT.glob("egs/*/conf/*.yaml")} - {*DATA_PATHS, *TABLES_PATHS, *OVERLAY_PATHS}
)
RIDGE_PATHS = [path for path in EXPERIMENT_PATHS if path.name.startswith("default")]
NETWORK_PATHS = [path for path in EXPERIMENT_PATHS if path not in RIDGE_PATHS]
# Section 3.3 of the paper. The loss differs between experiments, so the overlay retains it.
PAPER_TRAINING = {
    "encoders": "fine_tuned",
    "frozen_layers": None,
    "optimiser": "sgd",
    "learning_rate": 1e-4,
    "encoder_learning_rate": None,
    "momentum": 0.9,
    "weight_decay": 0,
    "max_gradient_norm": None,
    "schedule": "plateau",
    "warmup_epochs": 0,
    "batch_size": 1,
    "micro_batch_size": None,
    "crop_waveforms": False,
    "max_epochs": 200,
    "halve_after_epochs": 4,
    "stop_after_epochs": 20,
    "average_epochs": None,
    "crop_seconds": None,
    "speed_factors": (1,),
    "balance_classes": False,
    "threads": None,
}


def format_test_id(path):
    return f"{path.parents[1].name}/{path.name}"


def load_as_paper(path, monkeypatch):
    monkeypatch.chdir(path.parents[1])
    return load_experiment_config(path, {"as_paper": ""})


@pytest.mark.parametrize("path", EXPERIMENT_PATHS, ids=format_test_id)
def test_shipped_experiment_config_selects_its_system(path):
    expected_system = "ridge" if path in RIDGE_PATHS else "network"
    assert load_settings(ExperimentConfig, path).system == expected_system


@pytest.mark.parametrize("path", DATA_PATHS, ids=format_test_id)
def test_shipped_data_config_has_distinct_subsets(path):
    names = [subset.name for subset in load_settings(DataConfig, path).subsets]
    assert len(set(names)) == len(names) > 0


@pytest.mark.parametrize("path", TABLES_PATHS, ids=format_test_id)
def test_shipped_tables_name_shipped_experiment_configs(path):
    tables = load_settings(TablesConfig, path).tables.values()
    config_paths = {path.parent / row.conf for table in tables for row in table.rows}
    assert config_paths
    assert config_paths <= set(EXPERIMENT_PATHS)


@pytest.mark.parametrize("path", OVERLAY_PATHS, ids=format_test_id)
def test_as_paper_sets_every_training_key_except_the_loss(path):
    """A key that the overlay omits would leak from the config into the paper's training."""
    assert set(read_yaml(path)["training"]) == set(TrainingConfig.model_fields) - {"loss"}


@pytest.mark.parametrize(
    "path", [path for path in NETWORK_PATHS if "int8" not in path.name], ids=format_test_id
)
def test_as_paper_gives_the_papers_training(path, monkeypatch):
    original = load_settings(ExperimentConfig, path)
    config = load_as_paper(path, monkeypatch)
    assert config.training.model_dump() == PAPER_TRAINING | {"loss": original.training.loss}
    assert (config.model.standardise, config.model.clip, config.model.dropout) == (False, False, 0)
    assert config.features.asr is None or config.features.asr.pad_to_30s
    assert config.features.layers == original.features.layers
    assert config.model.head == original.model.head


@pytest.mark.parametrize("path", RIDGE_PATHS, ids=format_test_id)
def test_as_paper_is_rejected_for_the_default_model(path, monkeypatch):
    with pytest.raises(VoiceqaError, match=r"can't be set with `features\.summaries`"):
        load_as_paper(path, monkeypatch)


def test_as_paper_is_rejected_for_int8_encoders(monkeypatch):
    with pytest.raises(VoiceqaError, match=r"features\.asr\.int8 must be false"):
        load_as_paper(ROOT / "egs/pvqd/conf/proposal_int8.yaml", monkeypatch)


def test_a_config_inherits_the_keys_of_its_base():
    config = load_settings(ExperimentConfig, ROOT / "egs/pvqd/conf/tiny_fine_tuned.yaml")
    assert config.features.layers == {"asr": (1, 2, 3, 4), "mel": (0,)}
    training = config.training
    assert (training.optimiser, training.learning_rate, training.max_epochs) == ("sgd", 1e-4, 15)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (
            "training: {learning_rat: 1}",
            "training: unknown key 'learning_rat' (did you mean 'learning_rate'?)",
        ),
        ("base: config.yaml", "its own base"),
        ("base: absent.yaml", "absent.yaml does not exist"),
        ("a: [", "not valid YAML"),
        ("- seed", "must be a mapping of `key: value` lines, got ['seed']"),
        ("seed: 1\nseed: 2", "seed appears twice"),
    ],
)
def test_a_malformed_file_is_rejected(tmp_path, text, expected_message):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(VoiceqaError, match=re.escape(expected_message)):
        load_settings(ExperimentConfig, tmp_path / "config.yaml")


def test_deeply_nested_yaml_gets_a_plain_error(tmp_path):
    (tmp_path / "deep.yaml").write_text("a: " + "[" * 1000 + "]" * 1000)
    with pytest.raises(VoiceqaError, match="nested too deeply"):
        read_yaml(tmp_path / "deep.yaml")
