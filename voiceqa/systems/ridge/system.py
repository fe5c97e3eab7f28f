"""The `System` of the default model: what the recipe's stages call."""

import logging
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import pandas as pd

from voiceqa.augmentation.noise_corpus import hash_audio_corpus
from voiceqa.augmentation.test_conditions import CLEAN_CONDITION, SPLIT_HALF_CONDITIONS
from voiceqa.config.data import DataConfig
from voiceqa.config.experiment import ExperimentConfig
from voiceqa.config.features import FeaturesConfig
from voiceqa.data.csv_files import format_excel_csv
from voiceqa.data.datadir import Utterance, group_by_visit
from voiceqa.data.fold import ID_COLUMNS, Fold, read_test_predictions
from voiceqa.encoders.checkpoints import pin_revisions, resolve_encoder_paths
from voiceqa.errors import VoiceqaError, list_problems
from voiceqa.files import write_bytes, write_text
from voiceqa.plugins import hash_plugin_files
from voiceqa.segmentation.types import SPEECH
from voiceqa.systems.base import (
    FeatureRequest,
    System,
    SystemArtifacts,
    describe_encoder,
    list_feature_requests,
)
from voiceqa.systems.conformal import MIN_CALIBRATION_PATIENTS
from voiceqa.systems.leakage import check_no_leakage
from voiceqa.systems.model_package import MODEL_WEIGHTS_FILE
from voiceqa.systems.predictions import compute_targets
from voiceqa.systems.ridge.augmented_views import list_views
from voiceqa.systems.ridge.base_model import load_base_model, open_base_package
from voiceqa.systems.ridge.blocks import load_feature_block
from voiceqa.systems.ridge.cache import (
    CACHE_VERSION,
    MIN_COMPATIBLE_CACHE_VERSION,
    PooledFeatureCache,
)
from voiceqa.systems.ridge.features import POOLED_TASKS, PooledFeatureSettings
from voiceqa.systems.ridge.model import RidgeModel
from voiceqa.systems.ridge.serialisation import load_ridge_model, serialise_ridge_model
from voiceqa.systems.ridge.training_data import fit_fold, list_controls
from voiceqa.text import describe_tasks, escape_markdown

log = logging.getLogger(__name__)

MAX_KERNEL_ROWS = 20_000  # after `subsample_views`, which leaves about two per visit at least
MAX_SUBSAMPLED_VIEWS = 100  # per visit; more would take hours to extract, only to be dropped
_CONDITION_COLUMNS = ("is_rejected", "repeatability_scale", "estimated_shift")
_AUDIO_CORPUS_KEYS = ("rooms", "noises", "test_rooms")


class RidgeSystem(System):
    """Kernel ridge regression on pooled features."""

    uses_dev_set = False  # it selects hyperparameters by leave-one-patient-out cross-validation

    def pin_features(self, features: FeaturesConfig) -> FeaturesConfig:
        pinned = pin_revisions(features)
        assert pinned.summaries
        for name in pinned.summaries.blocks:
            load_feature_block(name)
        keys = {
            name: hash_audio_corpus(getattr(pinned.summaries, name)) for name in _AUDIO_CORPUS_KEYS
        }
        if keys["test_rooms"] and keys["test_rooms"] == keys["rooms"]:
            raise VoiceqaError("`test_rooms` must differ from `rooms`, which are used for training")
        recorded_version = pinned.summaries.cache_version or 0
        is_compatible = recorded_version >= MIN_COMPATIBLE_CACHE_VERSION
        versions = {
            "cache_version": recorded_version if is_compatible else CACHE_VERSION,
            "augmentation_key": keys["rooms"] + keys["noises"],
            "test_rooms_key": keys["test_rooms"],
            "code_key": "".join(
                checksum[:20] for checksum in hash_plugin_files(pinned.summaries.blocks).values()
            ),
        }
        summaries = pinned.summaries.model_copy(update=versions)
        return pinned.model_copy(update={"summaries": summaries})

    def validate_folds(self, config: ExperimentConfig, folds: list[Fold]) -> None:
        assert config.features.summaries
        data = folds[0].all_data
        load_base_model(config, data.corpus)
        if base_name := config.ridge.start_from:
            check_no_leakage(base_name, open_base_package(base_name).metadata, data)
        if unknown_blocks := config.ridge.block_weights.keys() - config.features.summaries.blocks:
            raise VoiceqaError(
                "ridge.block_weights names blocks that are not in features.summaries.blocks: "
                + ", ".join(sorted(unknown_blocks))
            )
        if config.controls and config.classes and not config.classes.edges:
            raise VoiceqaError("`controls` require rating targets, but `classes` has no `edges`")
        if config.ridge.adapt:
            _check_kernel_size(config, folds[0])
            _check_patient_counts(config, folds)
            _check_task_counts(config, folds)

    def get_supported_tasks(self, config: ExperimentConfig) -> set[str]:
        return {SPEECH, *PooledFeatureSettings.from_features(config.features).vowels}

    def list_dependencies(self, config: ExperimentConfig) -> list[object]:
        assert config.features.summaries
        dependencies: list[object] = [config.features.summaries.cache_version]
        if base_name := config.ridge.start_from:
            dependencies.append(open_base_package(base_name).metadata.weights_sha256)
        return dependencies

    def find_uncached_visits(
        self, feature_requests: Sequence[FeatureRequest], dumpdir: Path
    ) -> set[str]:
        return {
            visit[0].visit
            for request in feature_requests
            for visit, _ in _open_cache(request, dumpdir).find_missing_views(request.utterances)
        }

    def extract_features(
        self, feature_requests: Sequence[FeatureRequest], dumpdir: Path, *, use_gpu: bool
    ) -> None:
        for request in feature_requests:
            _open_cache(request, dumpdir).extract_missing_views(request.utterances, use_gpu=use_gpu)

    def write_feature_index(
        self, feature_requests: Sequence[FeatureRequest], dumpdir: Path
    ) -> None:
        for request in feature_requests:
            _open_cache(request, dumpdir).write_feats_scp(request.dataset_name, request.utterances)

    def fit(self, config: ExperimentConfig, fold: Fold, dumpdir: Path, *, use_gpu: bool) -> None:
        model = fit_fold(config, fold, dumpdir, include_held_out=False)
        write_bytes(fold.model_path, serialise_ridge_model(model))

    def predict(
        self, config: ExperimentConfig, fold: Fold, dumpdir: Path, *, use_gpu: bool
    ) -> dict[str, pd.DataFrame]:
        """Return a row for each visit with a supported task, and write by_condition.csv."""
        cache = PooledFeatureCache(dumpdir, config.features)
        model = load_ridge_model(fold.model_path)
        table = _predict_views(model, fold.splits["test"].utterances, cache, config)
        labels = compute_targets(fold.splits["test"], config).add_suffix("_label").round(6)
        table = table.join(labels, on="visit")
        if fold.controls:  # in a separate file, so that they enter no accuracy metric
            controls = [
                utterance
                for utterance in list_controls(fold)
                if utterance.patient in fold.held_out_controls
            ]
            control_cache = PooledFeatureCache(dumpdir, config.features, are_controls=True)
            control_table = _predict_views(model, controls, control_cache, config)
            write_text(
                fold.get_predictions_path("test", "controls"), format_excel_csv(control_table)
            )
        write_text(fold.get_predictions_path("test", "by_condition"), format_excel_csv(table))
        clean = table[table["condition"] == CLEAN_CONDITION]
        return {"test": clean.drop(columns=["condition", *_CONDITION_COLUMNS])}

    def pack(
        self, config: ExperimentConfig, folds: list[Fold], data_config: DataConfig, dumpdir: Path
    ) -> SystemArtifacts:
        """Pack a single split's model, or after cross-validation refit one on all patients."""
        fold = folds[0]
        controls = list_controls(fold)
        is_single_split = config.evaluation.protocol == "split"
        training_data = fold.splits["train"] if is_single_split else fold.all_data
        packed_weights_path = fold.directory.with_name("model") / MODEL_WEIGHTS_FILE
        if is_single_split:
            weights = fold.model_path.read_bytes()
        elif not self.find_uncached_visits(list_feature_requests(config, fold), dumpdir):
            weights = serialise_ridge_model(fit_fold(config, fold, dumpdir, include_held_out=True))
        elif packed_weights_path.exists():  # fitted before the cache was deleted or invalidated
            weights = packed_weights_path.read_bytes()
        else:
            raise VoiceqaError(f"{dumpdir} lacks features to fit on; run stage 3")
        table = read_test_predictions(folds, "by_condition")
        first_half, second_half = (
            table[table["condition"] == name] for name in SPLIT_HALF_CONDITIONS
        )
        settings = PooledFeatureSettings.from_features(resolve_encoder_paths(config.features))
        base_name = config.ridge.start_from
        return SystemArtifacts(
            weights=weights,
            settings=settings,
            patient_count=len(training_data.patients) if config.ridge.adapt else None,
            training_utterances=[*training_data.utterances, *controls]
            if config.ridge.adapt
            else [],
            component_names=settings.blocks,
            split_half_predictions=(first_half, second_half),
            base_model_fingerprints=open_base_package(base_name).metadata.audio_fingerprints
            if base_name
            else (),
        )

    def describe_features(self, config: ExperimentConfig) -> str:
        settings = PooledFeatureSettings.from_features(config.features)
        description = escape_markdown(
            " and ".join(block for block in settings.blocks if block != "activations")
        )
        if "activations" in settings.blocks:
            phrases = [
                f"{task} by {' + '.join(map(describe_encoder, getattr(settings, task)))}"
                for task in POOLED_TASKS
            ]
            if description:
                phrases.append(f"with {description}")
            description = ", ".join(phrases) + "; frozen"
        if base_name := config.ridge.start_from:
            usage = "adapted from" if config.ridge.adapt else "rated by"
            description += f"; {usage} the model {escape_markdown(base_name)}"
        return description


def _check_kernel_size(config: ExperimentConfig, fold: Fold) -> None:
    assert config.features.summaries
    row_count = 0
    for request in list_feature_requests(config, fold):
        views = list_views(config.features.summaries, are_controls=request.are_controls)
        view_count = sum(view.view_type != "test" for view in views)
        visit_count = len(group_by_visit(request.utterances))
        if view_count > MAX_SUBSAMPLED_VIEWS and visit_count * view_count > MAX_KERNEL_ROWS:
            raise VoiceqaError(
                f"the visits make {visit_count * view_count} training rows, and the maximum is "
                f"{MAX_KERNEL_ROWS}; lower features.summaries.copies and .excerpts"
            )
        row_count += visit_count * min(2, view_count)
    if row_count > MAX_KERNEL_ROWS:
        raise VoiceqaError(
            f"the visits make at least {row_count} training rows, and the maximum is "
            f"{MAX_KERNEL_ROWS}, since a fit's memory grows with their square; use fewer visits, "
            "or set features.summaries.copies and features.summaries.excerpts to 0"
        )


def _check_patient_counts(config: ExperimentConfig, folds: list[Fold]) -> None:
    for scale in config.scales:
        patient_count = min(
            len(fold.splits["train"].select_rated_visits([scale]).patients) for fold in folds
        )
        if patient_count < MIN_CALIBRATION_PATIENTS:
            raise VoiceqaError(
                f"the config leaves {patient_count} patients to train {scale} on, and needs "
                f"{MIN_CALIBRATION_PATIENTS}; rate more patients, or remove it from `scales`"
            )


def _check_task_counts(config: ExperimentConfig, folds: list[Fold]) -> None:
    """Each task has a separate regressor, so one task alone must have enough patients."""
    vowels = PooledFeatureSettings.from_features(config.features).vowels
    for fold, scale in product(folds, config.scales):
        utterances = fold.splits["train"].select_rated_visits([scale]).utterances
        speech_count, vowel_count = (
            len(
                {
                    utterance.patient
                    for utterance in utterances
                    if fold.detected_tasks[utterance.visit] & tasks
                }
            )
            for tasks in ({SPEECH}, set(vowels))
        )
        if max(speech_count, vowel_count) < MIN_CALIBRATION_PATIENTS:
            heading = (
                f"the model needs {MIN_CALIBRATION_PATIENTS} training patients with the same task, "
                f"and a fold has {speech_count} with speech and {vowel_count} with "
                f"{describe_tasks(vowels)} for {scale}. Add patients, or name your vowels in "
                "features.summaries.vowels. Detected tasks"
            )
            lines = [
                f"{visit}: {describe_tasks(sorted(tasks)) or 'no voice'}"
                for visit, tasks in fold.detected_tasks.items()
            ]
            raise VoiceqaError(list_problems(heading, lines))


def _open_cache(request: FeatureRequest, dumpdir: Path) -> PooledFeatureCache:
    return PooledFeatureCache(dumpdir, request.config.features, are_controls=request.are_controls)


def _predict_views(
    model: RidgeModel,
    utterances: Sequence[Utterance],
    cache: PooledFeatureCache,
    config: ExperimentConfig,
) -> pd.DataFrame:
    """Predict the clean view and each test view, even those that `assess` would reject.

    The stored column `heard` names the regressor, and `estimated_shift` is the first scale's.
    """
    rows = []
    visits = group_by_visit(utterances).values()
    for view, visit in product(cache.views, visits):
        if view.view_type not in ("clean", "test") or view not in cache.list_views(visit):
            continue
        condition = view.name
        features = cache.read(visit, condition)
        first = visit[0]
        regressors = model.select_regressors(features)
        if condition == CLEAN_CONDITION and not regressors:
            log.warning("Excluded visit %s: it has no task that the model supports", first.visit)
        # The halves measure repeatability, which is needed for every regressor.
        if condition not in SPLIT_HALF_CONDITIONS:
            regressors = regressors[:1]
        for regressor_name in regressors:
            prediction = model.predict(features, regressor_name)
            if condition == CLEAN_CONDITION and prediction.rejection_reason:
                log.warning(
                    "%s would not be rated by `voiceqa assess`: %s",
                    first.visit,
                    prediction.rejection_reason,
                )
            if classes := config.classes:
                scale = config.scales[0]
                values = prediction.compute_probabilities(config.outputs, scale, classes.bin_edges)
                shift = 0.0
            else:
                values = prediction.get_ratings(config.outputs)
                shift = prediction.get_shift(config.outputs)[0]
            is_rejected = bool(prediction.rejection_reason)
            rows.append(
                [
                    first.id,
                    first.visit,
                    first.patient,
                    condition,
                    regressor_name,
                    *values.flat,
                    is_rejected,
                    prediction.repeatability_scale,
                    shift,
                ]
            )

    suffixes = [""] if config.classes else ["", "_low", "_high"]
    columns = [output + suffix for suffix in suffixes for output in config.outputs]
    table = pd.DataFrame(
        rows, columns=[*ID_COLUMNS, "condition", "heard", *columns, *_CONDITION_COLUMNS]
    )
    if config.classes:
        table[config.scales[0]] = table[columns].to_numpy(float).argmax(axis=1)
    return table.round(6)
