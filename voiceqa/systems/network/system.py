"""The `System` of the paper's model and its baselines, and the settings of a packed network."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from voiceqa.config.data import DataConfig, SubsetConfig
from voiceqa.config.experiment import ExperimentConfig
from voiceqa.config.features import FeaturesConfig
from voiceqa.config.loading import Settings
from voiceqa.config.network import ModelConfig
from voiceqa.data.csv_files import read_csv
from voiceqa.data.fold import ID_COLUMNS, Fold, read_test_predictions
from voiceqa.encoders.checkpoints import pin_revisions, resolve_encoder_paths
from voiceqa.plugins import hash_plugin_files
from voiceqa.systems.base import FeatureRequest, System, SystemArtifacts, describe_encoder
from voiceqa.systems.conformal import MIN_CALIBRATION_PATIENTS, compute_conformal_quantile
from voiceqa.systems.network.features import (
    PendingExtraction,
    find_pending_extractions,
    open_layer_caches,
    run_extraction,
)

CHECKPOINT_FILENAME = "checkpoint.safetensors"


class NetworkSettings(Settings):
    features: FeaturesConfig  # with the encoders' revisions
    model: ModelConfig
    is_fine_tuned: bool  # if so, the weights include the encoders'
    subset: SubsetConfig  # how utterances are cut, together with `seed`
    seed: int
    margins: dict[str, float]  # half the width of each scale's 90% interval


class NetworkSystem(System):
    """Only fitting and predicting import torch, which takes seconds."""

    uses_dev_set = True

    def pin_features(self, features: FeaturesConfig) -> FeaturesConfig:
        return pin_revisions(features)

    def validate_folds(self, config: ExperimentConfig, folds: list[Fold]) -> None:
        """Accept all folds: a network has no minimum number of patients."""

    def list_dependencies(self, config: ExperimentConfig) -> list[object]:
        return [*hash_plugin_files([config.model.head, config.training.loss]).values()]

    def find_uncached_visits(
        self, feature_requests: Sequence[FeatureRequest], dumpdir: Path
    ) -> set[str]:
        return {
            utterance.visit
            for pending in _find_pending(feature_requests, dumpdir)
            for utterance in pending.utterances.values()
        }

    def extract_features(
        self, feature_requests: Sequence[FeatureRequest], dumpdir: Path, *, use_gpu: bool
    ) -> None:
        for pending in _find_pending(feature_requests, dumpdir):
            run_extraction(pending, use_gpu=use_gpu)

    def write_feature_index(
        self, feature_requests: Sequence[FeatureRequest], dumpdir: Path
    ) -> None:
        scps = {
            (cache.directory, request.dataset_name): (cache, request)
            for request in _select_cached(feature_requests)
            for cache in open_layer_caches(dumpdir, request.config.features)
        }
        for cache, request in scps.values():
            cache.write_feats_scp(request.dataset_name, request.utterances)

    def transfer_checkpoint(
        self,
        previous_config: ExperimentConfig,
        config: ExperimentConfig,
        previous_directory: Path,
        fold: Fold,
    ) -> bool:
        checkpoint_path = previous_directory / CHECKPOINT_FILENAME
        if not (checkpoint_path.exists() and _is_extension(previous_config, config)):
            return False
        fold.directory.mkdir(exist_ok=True)
        checkpoint_path.rename(fold.directory / CHECKPOINT_FILENAME)
        return True

    def fit(self, config: ExperimentConfig, fold: Fold, dumpdir: Path, *, use_gpu: bool) -> None:
        from voiceqa.systems.network import jobs

        checkpoint_path = fold.directory / CHECKPOINT_FILENAME
        jobs.train_fold_network(fold, config, dumpdir, checkpoint_path, use_gpu=use_gpu)

    def predict(
        self, config: ExperimentConfig, fold: Fold, dumpdir: Path, *, use_gpu: bool
    ) -> dict[str, pd.DataFrame]:
        from voiceqa.systems.network import jobs

        return jobs.predict_held_out_splits(fold, config, dumpdir, use_gpu=use_gpu)

    def pack(
        self, config: ExperimentConfig, folds: list[Fold], data_config: DataConfig, dumpdir: Path
    ) -> SystemArtifacts:
        """Pack the weights of the first fold and seed, exactly as they were evaluated."""
        first_fold = folds[0]
        settings = NetworkSettings(
            features=resolve_encoder_paths(config.features),
            model=config.model,
            is_fine_tuned=config.training.encoders == "fine_tuned",
            subset=next(
                subset for subset in data_config.subsets if subset.name == first_fold.subset
            ),
            seed=data_config.seed,
            margins={} if config.classes else _compute_margins(first_fold, config.scales),
        )
        table = read_test_predictions([fold for fold in folds if fold.seed == 1])
        table = table.assign(heard="network")
        visits = table.groupby(["repeat", "visit"])
        is_first_half = 2 * visits.cumcount() < visits["utterance"].transform("count")
        train, dev = first_fold.splits["train"], first_fold.splits["dev"]
        return SystemArtifacts(
            weights=first_fold.model_path.read_bytes(),
            settings=settings,
            patient_count=len(train.patients),
            training_utterances=[*train.utterances, *dev.utterances],
            component_names=[config.model.head],
            split_half_predictions=(table[is_first_half], table[~is_first_half]),
        )

    def describe_features(self, config: ExperimentConfig) -> str:
        names = [describe_encoder(encoder) for encoder in config.features.encoders.values()]
        if config.features.mel:
            names.append("mel")
        description = " + ".join(names)
        if config.features.activations == "ffn":
            description += "; feed-forward activations"
        if config.features.pooling:
            description += f"; {' and '.join(config.features.pooling)} over time"
        if config.features.encoders:
            description += (
                "; fine-tuned" if config.training.encoders == "fine_tuned" else "; frozen"
            )
        return description


def _is_extension(previous_config: ExperimentConfig, config: ExperimentConfig) -> bool:
    """Whether `config` only raises the epoch limits, with a schedule that ignores them."""
    previous_training = previous_config.training
    limits = {key: getattr(config.training, key) for key in ("max_epochs", "stop_after_epochs")}
    extended_config = previous_config.model_copy(
        update={"training": previous_training.model_copy(update=limits)}
    )
    return (
        config.training.is_extendable
        and all(getattr(previous_training, key) <= limit for key, limit in limits.items())
        and extended_config.model_dump() == config.model_dump()
    )


def _select_cached(requests: Sequence[FeatureRequest]) -> list[FeatureRequest]:
    return [request for request in requests if request.config.training.encoders == "cached"]


def _find_pending(requests: Sequence[FeatureRequest], dumpdir: Path) -> list[PendingExtraction]:
    """Find what the cache lacks, at the original speed and at each of `speed_factors`."""
    return find_pending_extractions(
        dumpdir,
        [
            (request.config.features, [replace(u, speed=speed) for u in request.utterances])
            for request in _select_cached(requests)
            for speed in sorted({1, *request.config.training.speed_factors})
        ],
    )


def _compute_margins(fold: Fold, scales: Sequence[str]) -> dict[str, float]:
    """Calibrate the conformal intervals on the dev set, so that no test patient is used."""
    visits = read_csv(fold.get_predictions_path("dev", "visits"), ID_COLUMNS)
    errors = np.transpose([visits[scale] - visits[f"{scale}_label"] for scale in scales])
    # With too few patients for calibration, the interval covers the whole scale.
    widths = [np.ptp(fold.all_data.corpus.scales[scale]) for scale in scales]
    has_enough = np.isfinite(errors).sum(axis=0) >= MIN_CALIBRATION_PATIENTS
    margins = np.where(has_enough, compute_conformal_quantile(errors), widths)
    return dict(zip(scales, margins.round(4).tolist(), strict=True))
