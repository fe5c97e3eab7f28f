"""Find a snapshot of a pretrained encoder's files and pin its revision, without loading it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from voiceqa import hub
from voiceqa.config.encoders import EncoderConfig
from voiceqa.config.features import FeaturesConfig
from voiceqa.errors import VoiceqaError
from voiceqa.files import file_sha256, hash_values, read_text

_SSL_TYPES = ("hubert", "wav2vec2", "wavlm")
MODEL_TYPES = {"asr": ("whisper",), "ssl": _SSL_TYPES, "summaries": ("whisper", *_SSL_TYPES)}
_CONFIG_FILE = "config.json"
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
_INDEX_SUFFIX = ".index.json"  # of the file that lists a sharded checkpoint's shards
# In transformers' order of precedence. HuBERT may come as a .bin alone; transformers reads its
# tensors and runs no code.
_WEIGHT_FILES = (
    *("model.safetensors", f"model.safetensors{_INDEX_SUFFIX}"),
    *("pytorch_model.bin", f"pytorch_model.bin{_INDEX_SUFFIX}"),
)


@dataclass(frozen=True)
class Snapshot:
    directory: Path
    revision: str  # the hub's commit, or a hash of a local directory's files

    @property
    def config(self) -> dict[str, Any]:
        return _read_json(self.directory / _CONFIG_FILE)


def pin_revisions(features: FeaturesConfig) -> FeaturesConfig:
    """Download and validate each encoder, and return `features` with each `revision` set."""

    def pin_revision(feature_type: str, encoder: EncoderConfig) -> EncoderConfig:
        snapshot = find_snapshot(feature_type, encoder)
        return encoder.model_copy(update={"revision": snapshot.revision})

    return features.map_encoders(pin_revision)


def resolve_encoder_paths(features: FeaturesConfig) -> FeaturesConfig:
    """Return `features` with an absolute path for each encoder that is a local directory."""

    def resolve_path(_: str, encoder: EncoderConfig) -> EncoderConfig:
        directory = Path(encoder.model)
        name = str(directory.resolve()) if directory.is_dir() else encoder.model
        return encoder.model_copy(update={"model": name})

    return features.map_encoders(resolve_path)


def find_snapshot(feature_type: str, encoder: EncoderConfig) -> Snapshot:
    """Locate or download an encoder, and validate its model type and layer count.

    Args:
        feature_type: The encoder's config key: `asr`, `ssl` or `summaries`.
        encoder: A hub repository or a local directory, with an optional pinned revision.
    """
    advice = f"A recipe can name another encoder with --{feature_type}_model NAME_OR_DIR"
    if feature_type == "summaries":
        advice = "A recipe can name another encoder in features.summaries"
    if Path(encoder.model).is_dir():
        try:
            snapshot = _open_directory(Path(encoder.model), encoder.revision)
        except Exception as error:  # transformers raises many types for an invalid checkpoint
            reason = str(error).strip().partition("\n")[0]
            raise VoiceqaError(f"can't load {encoder.model} ({reason}). {advice}.") from error
        if encoder.revision not in (None, snapshot.revision):
            raise VoiceqaError(f"the files in {encoder.model} have changed; run from stage 3 again")
    else:
        try:
            snapshot = _fetch_from_hub(encoder.model, encoder.revision)
        except Exception as error:  # huggingface_hub propagates the errors of its dependencies
            from voiceqa.downloading import describe_download_error

            reason = describe_download_error(error)
            raise VoiceqaError(f"can't fetch {encoder.model} ({reason}). {advice}.") from error

    config = snapshot.config
    if config.get("model_type") not in MODEL_TYPES[feature_type]:
        expected_types = " or ".join(MODEL_TYPES[feature_type])
        raise VoiceqaError(f"{encoder.model} is not a {expected_types} model. {advice}.")
    layer_count = config.get("encoder_layers") or config["num_hidden_layers"]
    if max(encoder.layers) > layer_count:
        raise VoiceqaError(
            f"{encoder.model} has {layer_count} layers, but features.{feature_type} requests "
            f"layer {max(encoder.layers)}. {advice}, or change the layers in the config."
        )
    return snapshot


@cache
def _open_directory(directory: Path, _revision: str | None) -> Snapshot:
    """Hash a local checkpoint. `_revision` is only part of the cache key."""
    files = _list_unsharded_files(directory) or _list_checkpoint_files(directory)
    if not files:
        _load_with_transformers(directory)
        files = sorted(path for path in directory.glob("[!.]*") if path.is_file())
    return Snapshot(directory, hash_values([file_sha256(file) for file in files]))


def _load_with_transformers(directory: Path) -> None:
    """Load a checkpoint with an unrecognised layout, so that transformers names a missing file."""
    from transformers import AutoConfig, AutoModel, Wav2Vec2FeatureExtractor
    from transformers.utils import logging as transformers_logging

    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    config = AutoConfig.from_pretrained(directory, trust_remote_code=False)
    if config.model_type in _SSL_TYPES:
        Wav2Vec2FeatureExtractor.from_pretrained(directory)
    AutoModel.from_pretrained(directory, config=config, trust_remote_code=False)


@cache
def _fetch_from_hub(model: str, revision: str | None) -> Snapshot:
    # A complete cached snapshot takes precedence, so that runs work offline and are reproducible.
    config_path = hub.find_cached_file(model, _CONFIG_FILE, revision)
    if config_path and _list_checkpoint_files(config_path.parent):
        return Snapshot(config_path.parent, config_path.parent.name)

    directory = hub.download_file(model, _CONFIG_FILE, revision).parent
    commit = directory.name
    if _needs_processor(directory):
        hub.download_first_available(model, _PROCESSOR_FILES, commit)
    weights_path = hub.download_first_available(model, _WEIGHT_FILES, commit)
    for shard_name in _read_shard_names(weights_path):
        hub.download_file(model, shard_name, commit)
    return Snapshot(directory, commit)


def _list_unsharded_files(directory: Path) -> list[Path]:
    """List the files of a checkpoint in transformers 4's unsharded layout, or else nothing.

    Experiments and packed models store the hash of exactly these files, in this order.
    """
    settings = [directory / _CONFIG_FILE, directory / "preprocessor_config.json"]
    weights = _find_existing_files(directory, ("model.safetensors", "pytorch_model.bin"))
    return [*settings, weights[0]] if weights and all(map(Path.exists, settings)) else []


def _list_checkpoint_files(directory: Path) -> list[Path]:
    """List the files that the encoder is loaded from, or nothing if one of them is missing."""
    config = directory / _CONFIG_FILE
    processors = _find_existing_files(directory, _PROCESSOR_FILES)
    weights = _find_existing_files(directory, _WEIGHT_FILES)
    if not (config.exists() and weights) or (_needs_processor(directory) and not processors):
        return []
    shards = [directory / name for name in _read_shard_names(weights[0])]
    return [config, *processors, weights[0], *shards] if all(map(Path.exists, shards)) else []


def _needs_processor(directory: Path) -> bool:
    """SSL models read `do_normalize` from the processor's config. Whisper reads nothing there."""
    return _read_json(directory / _CONFIG_FILE).get("model_type") in _SSL_TYPES


def _read_shard_names(weights_path: Path) -> list[str]:
    if not weights_path.name.endswith(_INDEX_SUFFIX):
        return []
    return sorted(set(_read_json(weights_path)["weight_map"].values()))


def _find_existing_files(directory: Path, file_names: Sequence[str]) -> list[Path]:
    return [directory / name for name in file_names if (directory / name).exists()]


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise VoiceqaError(f"{path} is not valid JSON: {error}") from error
