"""Evaluate a packed model of any family without training, as `voiceqa assess` would run it."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import save
from tqdm import tqdm

from voiceqa.config.data import DataConfig
from voiceqa.config.experiment import ExperimentConfig
from voiceqa.config.features import FeaturesConfig
from voiceqa.data.corpus_segmentation import load_visit_audio
from voiceqa.data.datadir import Corpus, Utterance, group_by_visit
from voiceqa.data.feature_cache import ArkCache, Matrix
from voiceqa.data.fold import ID_COLUMNS, Fold
from voiceqa.data.waveforms import compute_visit_key
from voiceqa.errors import UnusableAudio, VoiceqaError
from voiceqa.files import hash_values, write_bytes
from voiceqa.segmentation.config import DETECTOR_VERSION
from voiceqa.segmentation.pipeline import segment_visit
from voiceqa.systems.base import FeatureRequest, System
from voiceqa.systems.leakage import check_no_leakage
from voiceqa.systems.model_package import ModelMetadata, ModelPackage, open_model_package
from voiceqa.systems.predictions import compute_targets
from voiceqa.systems.predictor import Predictor
from voiceqa.text import escape_markdown, normalise

log = logging.getLogger(__name__)


class PretrainedSystem(System):
    """Stage 3 predicts each visit, and the folds are used only for the baselines."""

    uses_dev_set = False

    def __init__(self, open_predictor: Callable[[ModelPackage], Predictor]) -> None:
        """The registry passes in `open_predictor`, since only it may import a model family."""
        self._open_predictor = open_predictor

    def pin_features(self, features: FeaturesConfig) -> FeaturesConfig:
        return FeaturesConfig()

    def validate_folds(self, config: ExperimentConfig, folds: list[Fold]) -> None:
        metadata = _open_package(config).metadata
        data = folds[0].all_data
        if config.classes or metadata.classes:
            _check_classes(config, metadata)
        else:
            _check_scales(config, metadata, data.corpus)
        check_no_leakage(str(config.packed_model), metadata, data)

    def list_dependencies(self, config: ExperimentConfig) -> list[object]:
        metadata = _open_package(config).metadata
        # The 2 is part of the stored data keys: it was DETECTOR_VERSION in release 0.2.0.
        return [metadata.weights_sha256, metadata.settings, metadata.code, 2]

    def find_uncached_visits(
        self, feature_requests: Sequence[FeatureRequest], dumpdir: Path
    ) -> set[str]:
        return {
            visit
            for request in feature_requests
            for visit in self._find_missing_visits(request, dumpdir)
        }

    def extract_features(
        self, feature_requests: Sequence[FeatureRequest], dumpdir: Path, *, use_gpu: bool
    ) -> None:
        for request in feature_requests:
            if missing_visits := self._find_missing_visits(request, dumpdir):
                predictor = self._open_predictor(_open_package(request.config))
                outputs = {
                    compute_visit_key(visit): _predict_visit(predictor, visit)
                    for visit in tqdm(missing_visits.values(), "Rating", unit="visit")
                }
                self._open_cache(request.config, dumpdir).write_shard(outputs)

    def write_feature_index(
        self, feature_requests: Sequence[FeatureRequest], dumpdir: Path
    ) -> None:
        """Write nothing: the cache holds predictions, not features."""

    def fit(self, config: ExperimentConfig, fold: Fold, dumpdir: Path, *, use_gpu: bool) -> None:
        write_bytes(fold.model_path, save({}))  # marks the fold as done

    def predict(
        self, config: ExperimentConfig, fold: Fold, dumpdir: Path, *, use_gpu: bool
    ) -> dict[str, pd.DataFrame]:
        cache = self._open_cache(config, dumpdir)
        data = fold.splits["test"]
        model_outputs = [normalise(name) for name in _open_package(config).metadata.outputs]
        output_indices = [model_outputs.index(normalise(name)) for name in config.outputs]
        rows = [
            [visit[0].id, name, visit[0].patient, *values[output_indices]]
            for name, visit in group_by_visit(data.utterances).items()
            if len(values := cache.read(compute_visit_key(visit)))
        ]
        # A fold may be without a supported visit, as long as another fold has one.
        data_to_score = data if config.evaluation.protocol == "split" else fold.all_data
        visits = group_by_visit(data_to_score.utterances).values()
        if not any(len(cache.read(compute_visit_key(visit))) for visit in visits):
            raise VoiceqaError(
                f"no visit of {fold.directory} contains a task that the model "
                f"{config.packed_model} supports; score it on a subset of whole recordings"
            )
        table = pd.DataFrame(rows, columns=[*ID_COLUMNS, *config.outputs])
        if config.classes:
            table[config.scales[0]] = table[[*config.outputs]].to_numpy().argmax(axis=1)
        labels = compute_targets(data, config).add_suffix("_label")
        return {"test": table.join(labels, on="visit").round(6)}

    def pack(
        self, config: ExperimentConfig, folds: list[Fold], data_config: DataConfig, dumpdir: Path
    ) -> None:
        """Return None: the model is already packed."""

    def describe_features(self, config: ExperimentConfig) -> str:
        metadata = _open_package(config).metadata
        source = f"the model {metadata.label}, which was fitted on {metadata.corpus}"
        description = f"rated without adaptation by {escape_markdown(source)}"
        if not metadata.audio_fingerprints:
            description += "; data leakage could not be checked"
        return description

    def _open_cache(self, config: ExperimentConfig, dumpdir: Path) -> ArkCache:
        key_fields = {"model": self.list_dependencies(config), "detector": DETECTOR_VERSION}
        directory = dumpdir / f"ratings-{hash_values(key_fields)}" / "visits"
        return ArkCache(directory, key_fields, compress=False)

    def _find_missing_visits(
        self, request: FeatureRequest, dumpdir: Path
    ) -> dict[str, list[Utterance]]:
        cached_keys = self._open_cache(request.config, dumpdir).locations
        visits = group_by_visit(request.utterances).items()
        return {
            name: visit for name, visit in visits if compute_visit_key(visit) not in cached_keys
        }


def _check_classes(config: ExperimentConfig, metadata: ModelMetadata) -> None:
    names = config.classes.names if config.classes else ()
    edges = config.classes.edges if config.classes else ()
    are_names_equal = {*map(normalise, names)} == {*map(normalise, metadata.classes)}
    if not are_names_equal or (edges and metadata.edges and edges != metadata.edges):
        actual = f"the classes {', '.join(metadata.classes)}" if metadata.classes else "no classes"
        raise VoiceqaError(
            f"the model {config.packed_model} has {actual}, and `classes` must be the same"
        )


def _check_scales(config: ExperimentConfig, metadata: ModelMetadata, corpus: Corpus) -> None:
    for scale in config.scales:
        low, high = corpus.scales[scale]
        if metadata.ranges.get(scale) != (low, high):
            raise VoiceqaError(
                f"the model {config.packed_model} doesn't rate {scale} from {low:g} to {high:g}; "
                f"its scales are {', '.join(metadata.scales)}"
            )


def _open_package(config: ExperimentConfig) -> ModelPackage:
    assert config.packed_model
    return open_model_package(config.packed_model, allow_code=config.allow_code)


def _predict_visit(predictor: Predictor, visit: Sequence[Utterance]) -> Matrix:
    """Return the model's [outputs], or an empty vector if the visit has no supported task."""
    segmentation = segment_visit(load_visit_audio(visit))
    try:
        chunks = predictor.select_chunks(segmentation.recordings)
    except UnusableAudio as error:
        log.warning("Excluded visit %s: %s", visit[0].visit, error)
        return np.zeros(0, np.float32)
    return predictor.predict(chunks, segmentation.snr_db or 0).values.astype(np.float32)
