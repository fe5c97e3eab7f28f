"""Stages 3 to 5: find the pending visits and folds of a plan, and run them through a `System`."""

import logging
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from itertools import count
from pathlib import Path

import yaml
from filelock import FileLock, Timeout

from voiceqa.config.data import format_dataset_name
from voiceqa.config.experiment import ExperimentConfig
from voiceqa.data.controls import read_controls
from voiceqa.data.csv_files import format_excel_csv
from voiceqa.data.fold import Fold
from voiceqa.data.splits import read_splits
from voiceqa.errors import VoiceqaError
from voiceqa.experiments.attrition import (
    compute_inclusion_statuses,
    count_inclusion_statuses,
    has_attrition,
)
from voiceqa.experiments.config_keys import find_changed_settings, get_user_keys
from voiceqa.experiments.experiment import (
    RECORD_FILENAME,
    Experiment,
    ExperimentRecord,
    collect_environment_info,
    find_record,
    read_record,
    write_record,
)
from voiceqa.experiments.folds import load_fold_set, write_partition
from voiceqa.experiments.plan import ExperimentPlan
from voiceqa.experiments.provenance import (
    compute_data_key,
    is_record_current,
    load_trained_folds,
    load_validated_folds,
    load_validated_record,
    resolve_experiment,
)
from voiceqa.files import LOCK_FILENAME, file_sha256, is_sharing_violation, write_text
from voiceqa.systems.base import FeatureRequest, System, list_feature_requests
from voiceqa.systems.predictions import pool_by_visit
from voiceqa.systems.registry import get_system

log = logging.getLogger(__name__)

TRAINING_LOG_FILENAME = "train.log"


def find_uncached_visits(plan: ExperimentPlan) -> list[str]:
    """List the visits whose features stage 3 has yet to extract."""
    visits: set[str] = set()
    for system, requests in _group_feature_requests(plan):
        visits |= system.find_uncached_visits(requests, plan.dumpdir)
    return sorted(visits)


def extract_features(plan: ExperimentPlan, visits: Collection[str]) -> None:
    """Cache the features of `visits`. A job gets whole visits, so that each is decoded once."""
    for system, requests in _group_feature_requests(plan, visits):
        system.extract_features(requests, plan.dumpdir, use_gpu=plan.use_gpu)


def write_split_scps(plan: ExperimentPlan) -> None:
    """Write each split's index into the feature cache, after all extraction jobs have ended."""
    for system, requests in _group_feature_requests(plan):
        if missing := system.find_uncached_visits(requests, plan.dumpdir):
            raise VoiceqaError(f"stage 3 cached no features for {min(missing)}; run it again")
        system.write_feature_index(requests, plan.dumpdir)


def _group_feature_requests(
    plan: ExperimentPlan, visits: Collection[str] | None = None
) -> list[tuple[System, list[FeatureRequest]]]:
    """Group the requests by system, so that experiments share an encoder's forward passes."""
    subsets = {experiment.subset for experiment in plan.experiments}
    splits_by_subset = {subset: read_splits(plan.datadir, subset) for subset in subsets}
    requests_by_system = defaultdict(list)
    for experiment in plan.experiments:
        config = resolve_experiment(experiment, plan.datadir).pin_config()
        requests = [
            FeatureRequest(config, format_dataset_name(experiment.subset, split), data.utterances)
            for split, data in splits_by_subset[experiment.subset].items()
        ]
        requests += [
            FeatureRequest(config, data.corpus.name, data.utterances, are_controls=True)
            for data in read_controls(plan.datadir, config.controls)
        ]
        for request in requests:
            utterances = [u for u in request.utterances if visits is None or u.visit in visits]
            requests_by_system[config.system].append(replace(request, utterances=utterances))
    return [(get_system(requests[0].config), requests) for requests in requests_by_system.values()]


def require_trainable(plan: ExperimentPlan) -> None:
    """Raise `VoiceqaError` for an experiment that stage 4 would reject; log any excluded visits."""
    logged_tables = set()
    for requested in plan.experiments:
        experiment = resolve_experiment(requested, plan.datadir)
        config = experiment.pin_config()
        folds = load_fold_set(experiment, plan.datadir).folds
        statuses = compute_inclusion_statuses(config, folds[0], plan.datadir)
        table = count_inclusion_statuses(statuses).to_string()
        if has_attrition(statuses) and table not in logged_tables:
            log.warning("The visits of %s, by %s:\n%s", experiment.name, config.scales[0], table)
            logged_tables.add(table)
        get_system(config).validate_folds(config, folds)


def prepare_training_folds(plan: ExperimentPlan) -> list[Fold]:
    """Set up each experiment's directory, and list the folds that have no model."""
    environment = collect_environment_info(use_gpu=plan.use_gpu)
    pending_folds = []
    with FileLock(plan.expdir / LOCK_FILENAME):  # or two runs could archive each other's directory
        for experiment in plan.experiments:
            pending_folds += _prepare_experiment(experiment, plan, environment)
    # Longest job first, so that no core idles while one long job finishes.
    return sorted(pending_folds, key=lambda fold: -len(fold.splits["train"].utterances))


def _prepare_experiment(
    requested: Experiment, plan: ExperimentPlan, environment: dict[str, str]
) -> list[Fold]:
    """Write the record and the folds, archiving a stale experiment; return the untrained folds."""
    directory = requested.directory
    stored_record = find_record(directory)
    experiment = resolve_experiment(requested, plan.datadir)
    if old_defaults := find_changed_settings(experiment.config, requested.config):
        log.info("%s keeps the defaults that it began with: %s", directory, ", ".join(old_defaults))
    fold_set = load_fold_set(experiment, plan.datadir)
    folds = fold_set.folds
    config = experiment.pin_config()
    get_system(config).validate_folds(config, folds)
    data_key = compute_data_key(config, folds)
    user_keys = get_user_keys(requested.config)
    record = ExperimentRecord(experiment, config.features, user_keys, data_key, environment)

    if stored_record and is_record_current(stored_record, config, data_key):
        folds = [fold for fold in folds if not fold.model_path.exists()]
        _require_features(config, folds, plan.dumpdir)
        # Equal settings may now come from another file, option or key.
        write_record(replace(record, environment=stored_record.environment))
    else:
        _require_features(config, folds, plan.dumpdir)
        archive_directory = _archive_experiment(directory)
        write_record(record)
        resumed_count = 0
        if archive_directory and stored_record and stored_record.data_key == data_key:
            resumed_count = _transfer_checkpoints(
                stored_record.config, archive_directory, record, folds
            )
        if archive_directory:
            reason = "had other settings or data; it is"
            if resumed_count:
                reason = f"resumes from {resumed_count} checkpoint(s); its earlier result is"
            log.info("%s %s kept as %s", directory, reason, archive_directory)
        config_text = yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False)
        write_text(directory / "config.yaml", config_text)
    write_partition(fold_set.partition, directory)
    if not folds:
        log.info("%s is trained already", directory)
    return folds


def _archive_experiment(directory: Path) -> Path | None:
    """Move a non-empty `directory` into exp/replaced, since its models may have taken days."""
    if not (directory.exists() and any(directory.iterdir())):
        return None
    candidates = (directory.parent / "replaced" / f"{directory.name}.{index}" for index in count(1))
    archive_directory = next(path for path in candidates if not path.exists())
    archive_directory.parent.mkdir(exist_ok=True)
    with ExitStack() as locks:
        try:
            for lock_path in directory.rglob(LOCK_FILENAME):
                locks.enter_context(FileLock(lock_path, timeout=0))
        except Timeout as error:
            raise VoiceqaError(
                f"another run is active in {directory}, with other settings or data; "
                "wait for it, or give this one a --tag"
            ) from error
        try:
            directory.rename(archive_directory)  # under the locks, so that no job starts meanwhile
        except OSError as error:
            if not is_sharing_violation(error):
                raise
            locks.close()  # CIFS can't rename a directory that has an open file
            directory.rename(archive_directory)
    return archive_directory


def _transfer_checkpoints(
    previous_config: ExperimentConfig,
    archive_directory: Path,
    record: ExperimentRecord,
    folds: list[Fold],
) -> int:
    """Resume each fold from the archived experiment where that is valid, and return their count."""
    config = record.config
    system = get_system(config)
    resumed_count = 0
    for fold in folds:
        relative_path = fold.directory.relative_to(record.experiment.directory)
        previous_directory = archive_directory / relative_path
        if system.transfer_checkpoint(previous_config, config, previous_directory, fold):
            resumed_count += 1
            if (log_path := previous_directory / TRAINING_LOG_FILENAME).exists():
                shutil.copy(log_path, fold.directory)
    return resumed_count


def list_unpredicted_folds(plan: ExperimentPlan) -> list[Fold]:
    """List the folds that have a model but no predictions."""
    pending_folds = []
    for experiment in plan.experiments:
        record = load_validated_record(experiment)
        trained_folds = load_trained_folds(record, plan.datadir)
        folds = [fold for fold in trained_folds if not fold.has_predictions]
        _require_features(record.config, folds, plan.dumpdir)
        pending_folds += folds
    return pending_folds


def _require_features(config: ExperimentConfig, folds: list[Fold], dumpdir: Path) -> None:
    requests = list_feature_requests(config, folds[0]) if folds else []
    if missing := get_system(config).find_uncached_visits(requests, dumpdir):
        raise VoiceqaError(f"{dumpdir} has no features for {min(missing)}; stage 3 makes them")


def train_fold(directory: Path, datadir: Path, dumpdir: Path, *, use_gpu: bool) -> None:
    """Train the model of the fold in `directory`, unless it exists."""
    with _lock_fold(directory, datadir) as (fold, config):
        if fold.model_path.exists():  # trained by another run while this one waited for the lock
            return
        for split in fold.held_out_splits:
            fold.get_predictions_path(split).unlink(missing_ok=True)  # of a deleted model
        with _log_to_file(directory / TRAINING_LOG_FILENAME):
            log.info("Training %s", directory)
            get_system(config).fit(config, fold, dumpdir, use_gpu=use_gpu)


def predict_fold(directory: Path, datadir: Path, dumpdir: Path, *, use_gpu: bool) -> None:
    """Write the predictions of the fold in `directory`, by utterance and by visit."""
    with _lock_fold(directory, datadir) as (fold, config):
        tables = get_system(config).predict(config, fold, dumpdir, use_gpu=use_gpu)
        for split, utterance_table in tables.items():
            visit_table = pool_by_visit(utterance_table, config).round(6)
            write_text(fold.get_predictions_path(split, "visits"), format_excel_csv(visit_table))
            write_text(fold.get_predictions_path(split), format_excel_csv(utterance_table))


@contextmanager
def _log_to_file(path: Path) -> Iterator[None]:
    handler = logging.FileHandler(path)
    logging.getLogger("voiceqa").addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger("voiceqa").removeHandler(handler)
        handler.close()


@contextmanager
def _lock_fold(directory: Path, datadir: Path) -> Iterator[tuple[Fold, ExperimentConfig]]:
    """Lock a fold's directory, and yield the fold with its experiment's config."""
    directory.mkdir(exist_ok=True)
    with FileLock(directory / LOCK_FILENAME):
        has_record = (directory / RECORD_FILENAME).exists()
        experiment_directory = directory if has_record else directory.parent
        record_sha256 = file_sha256(experiment_directory / RECORD_FILENAME)
        folds, config = _load_experiment(experiment_directory, record_sha256, datadir)
        yield next(fold for fold in folds if fold.directory == directory), config


@cache  # a job may have many folds of one experiment; `record_sha256` invalidates the entry
def _load_experiment(
    directory: Path, record_sha256: str, datadir: Path
) -> tuple[list[Fold], ExperimentConfig]:
    record = read_record(directory)
    return load_validated_folds(record, datadir), record.config
