"""Migrate experiment.json from format versions 1 (release 0.1.0) and 2 (release 0.2.0).

Neither recorded which keys the user set, so those are inferred: a key counts as set if its value
differs from that release's default. The tables below are history; never update them.
"""

from typing import Any

from voiceqa.config.experiment import drop_unused_sections
from voiceqa.config.loading import RawConfig
from voiceqa.experiments.config_keys import flatten_config
from voiceqa.files import Migration

# The keys that `training` gained after 0.2.0, with the values that describe that release's trainer.
_ADDED_TRAINING_KEYS: RawConfig = {
    "frozen_layers": None,
    "weight_decay": 0,
    "max_gradient_norm": None,
    "schedule": "plateau",
    "warmup_epochs": 0,
    "micro_batch_size": None,
    "crop_waveforms": False,
    "speed_factors": [1],
}
_ADDED_RIDGE_KEYS: RawConfig = {"reverberant_invariance": None, "two_sided_intervals": False}
# By the last component of the key, which is unique across sections.
_VERSION_2_DEFAULTS: RawConfig = {
    "seed": 0, "subsets": None, "scales": ["grade"], "classes": None, "edges": None,
    "controls": [], "packed_model": None, "allow_code": False,
    "protocol": "split", "folds": 5, "repeats": 1,
    # features
    "asr": None, "ssl": None, "mel": True, "compress": True, "summaries": None,
    "revision": None, "layers": [7, 8, 9, 10, 11, 12], "int8": False, "pad_to_30s": False,
    "blocks": ["activations", "periodicity"], "speech": [], "vowel": [], "vowels": ["a"],
    "copies": 6, "excerpts": None, "test_conditions": False,
    "rooms": "", "noises": "", "test_rooms": "",
    "cache_version": None, "augmentation_key": "", "test_rooms_key": "", "code_key": "",
    # model
    "head": "adapter_lstm", "adapter_size": 120, "lstm_size": 16, "ffnet_size": 128,
    "dropout": 0, "standardise": True, "clip": True,
    # training
    "encoders": "cached", "loss": "mae", "optimiser": "adam", "learning_rate": 1e-3,
    "encoder_learning_rate": None, "momentum": 0.9, "batch_size": 8, "max_epochs": 30,
    "halve_after_epochs": 4, "stop_after_epochs": 8, "average_epochs": None,
    "crop_seconds": None, "balance_classes": False, "threads": 1,
    # ridge
    "invariance": 3, "vowel_invariance": 4, "excerpt_invariance": 0.1, "vowel_weight": 0.1,
    "periodicity_weight": 0.1, "block_weights": {}, "correction_penalty": 5,
    "control_weight": 0.04, "start_from": None, "adapt": True,
}  # fmt: skip
_VERSION_1_DEFAULTS = _VERSION_2_DEFAULTS | {
    "invariance": 20,
    "vowel_invariance": 5,
    "vowel_weight": 0.15,
}


def _migrate_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Version 1 stored every section of the config, and no `cache_version`."""
    if summaries := content["features"]["summaries"]:
        summaries["cache_version"] = 1
    config = drop_unused_sections(content["config"], "ridge" if summaries else "network")
    return content | {"config": config, "user_keys": _infer_user_keys(config, _VERSION_1_DEFAULTS)}


def _migrate_version_2(content: dict[str, Any]) -> dict[str, Any]:
    """Version 2 had no `user_keys`, and fewer keys in `training` and `ridge`."""
    config = content["config"]
    content.setdefault("user_keys", _infer_user_keys(config, _VERSION_2_DEFAULTS))
    if "training" in config:
        config["training"] = _ADDED_TRAINING_KEYS | config["training"]
    if "ridge" in config:
        config["ridge"] = _ADDED_RIDGE_KEYS | config["ridge"]
    return content


def _infer_user_keys(config: RawConfig, defaults: RawConfig) -> list[str]:
    return [
        key
        for key, value in flatten_config(config).items()
        if (key.rpartition(".")[2], value) not in defaults.items()
    ]


MIGRATIONS: dict[int, Migration] = {1: _migrate_version_1, 2: _migrate_version_2}
