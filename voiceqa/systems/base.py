"""The interface between a recipe's stages and a model family."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import pandas as pd

from voiceqa.config.data import DataConfig
from voiceqa.config.encoders import EncoderConfig, WhisperEncoderConfig
from voiceqa.config.experiment import ExperimentConfig
from voiceqa.config.features import FeaturesConfig
from voiceqa.config.loading import Settings
from voiceqa.data.datadir import Utterance
from voiceqa.data.fold import Fold
from voiceqa.text import escape_markdown


@dataclass(frozen=True)
class FeatureRequest:
    """A request for the features of one dataset, as an experiment's config defines them."""

    config: ExperimentConfig
    dataset_name: str
    utterances: Sequence[Utterance]
    are_controls: bool = False


def list_feature_requests(config: ExperimentConfig, fold: Fold) -> list[FeatureRequest]:
    """List a fold's feature requests, which are the same for every fold of an experiment."""
    controls = [
        FeatureRequest(config, data.corpus.name, data.utterances, are_controls=True)
        for data in fold.controls
    ]
    return [FeatureRequest(config, "", fold.all_data.utterances), *controls]


@dataclass(frozen=True)
class SystemArtifacts:
    """The family-specific part of a model package."""

    weights: bytes
    settings: Settings  # everything that the predictor needs besides the weights
    patient_count: int | None  # of the training set; None if a base model was only scored
    training_utterances: Sequence[Utterance]  # including the controls and the dev set
    component_names: Sequence[str]  # of the head or the feature blocks, which may be plugins
    # Held-out predictions for the two halves of each visit. The column `heard` is the input type.
    split_half_predictions: tuple[pd.DataFrame, pd.DataFrame]
    base_model_fingerprints: Sequence[str] = ()  # of the training audio of an adapted base model


class System(Protocol):
    """A model family. Every `config` argument has been through `pin_features`."""

    uses_dev_set: bool  # if not, the dev patients are trained on

    def pin_features(self, features: FeaturesConfig) -> FeaturesConfig:
        """Download and validate the features' dependencies, and record their versions."""

    def validate_folds(self, config: ExperimentConfig, folds: list[Fold]) -> None:
        """Raise `VoiceqaError` if `folds` can't be trained. Runs before feature extraction."""

    def get_supported_tasks(self, config: ExperimentConfig) -> set[str] | None:
        """Return the tasks of which a visit needs at least one, or None for no restriction."""
        return None

    def list_dependencies(self, config: ExperimentConfig) -> list[object]:
        """List what a result depends on besides the config and the data, as JSON values."""

    def find_uncached_visits(
        self, feature_requests: Sequence[FeatureRequest], dumpdir: Path
    ) -> set[str]:
        """Return the names of the visits with features missing from the cache."""

    def extract_features(
        self, feature_requests: Sequence[FeatureRequest], dumpdir: Path, *, use_gpu: bool
    ) -> None:
        """Stage 3: compute the features that are missing from the cache."""

    def write_feature_index(
        self, feature_requests: Sequence[FeatureRequest], dumpdir: Path
    ) -> None:
        """Stage 3: write a feats.scp for each dataset, for external tools."""

    def transfer_checkpoint(
        self,
        previous_config: ExperimentConfig,
        config: ExperimentConfig,
        previous_directory: Path,
        fold: Fold,
    ) -> bool:
        """Stage 4: move a checkpoint into `fold`, if `config` only extends the previous run.

        Args:
            previous_config: The replaced experiment's config, which may be of another family.
            config: The new experiment's config.
            previous_directory: The same fold of the replaced experiment. It may not exist.
            fold: The fold that is about to be trained.

        Returns:
            Whether a checkpoint was moved.
        """
        return False

    def fit(self, config: ExperimentConfig, fold: Fold, dumpdir: Path, *, use_gpu: bool) -> None:
        """Stage 4: train on `fold`, and write `fold.model_path`."""

    def predict(
        self, config: ExperimentConfig, fold: Fold, dumpdir: Path, *, use_gpu: bool
    ) -> dict[str, pd.DataFrame]:
        """Stage 5: return a table of utterance-level predictions for each held-out split."""

    def pack(
        self, config: ExperimentConfig, folds: list[Fold], data_config: DataConfig, dumpdir: Path
    ) -> SystemArtifacts | None:
        """Stage 7: return the artifacts to pack, or None if the experiment has no new model."""

    def describe_features(self, config: ExperimentConfig) -> str:
        """Describe the model's features in Markdown."""


def describe_encoder(encoder: EncoderConfig) -> str:
    """Name an encoder with its layers, in Markdown, as in "openai/whisper-tiny layers 1-3"."""
    first, last = encoder.layers[0], encoder.layers[-1]
    if first == last:
        layers = f"layer {first}"
    elif last - first == len(encoder.layers) - 1:
        layers = f"layers {first}-{last}"
    else:
        layers = f"layers {', '.join(map(str, encoder.layers))}"
    description = f"{escape_markdown(encoder.model)} {layers}"
    if encoder.int8:
        description += " in int8"
    if isinstance(encoder, WhisperEncoderConfig):
        if encoder.pad_to_30s:
            description += " padded to 30 s"
        elif encoder.padding_seconds:
            description += f" padded by {encoder.padding_seconds:g} s"
    return description
