"""Provenance and staleness: record the inputs of each stage, and detect when they have changed.

A run may start at any stage, so each link of the chain has its own check:

    corpus tables -> data/all      checksums in data/all/sources.json
    data/all      -> splits        a hash in data/sets.json
    config        -> experiment    `config` and `user_keys` in experiment.json
    splits        -> experiment    `data_key` in experiment.json

The run stamp in exp/log is only a cache over these: it lets an unchanged rerun exit at once.
"""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from voiceqa.config.data import DataConfig
from voiceqa.config.experiment import ExperimentConfig
from voiceqa.config.reporting import FeatureTableConfig
from voiceqa.data import datadir as datadir_format
from voiceqa.data.datadir import CORPUS_SEGMENTS_FILE, USER_SEGMENTS_FILE, read_datadir
from voiceqa.data.fold import Fold
from voiceqa.data.kaldi_text import read_pairs
from voiceqa.data.sources import resolve_recipe_path
from voiceqa.data.splits import make_splits, read_splits, validate_data_config
from voiceqa.data.waveforms import compute_audio_key
from voiceqa.errors import VoiceqaError
from voiceqa.experiments.config_keys import find_changed_settings, get_user_keys, inherit_defaults
from voiceqa.experiments.experiment import Experiment, ExperimentRecord, find_record
from voiceqa.experiments.folds import load_fold_set
from voiceqa.experiments.plan import CONF_DIR, ExperimentPlan, load_experiment_config
from voiceqa.files import (
    LOCK_FILENAME,
    file_sha256,
    hash_values,
    read_text,
    read_versioned_json,
    write_text,
    write_versioned_json,
)
from voiceqa.segmentation.config import DETECTOR_VERSION
from voiceqa.systems.registry import get_system

log = logging.getLogger(__name__)

SOURCES_FILENAME = "sources.json"
SOURCES_FORMAT_VERSION = 1
SPLITS_STAMP_FILENAME = "sets.json"
_SOURCE_SUFFIXES = (
    *(".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".xls", ".ods", ".yaml", ".json"),
    *("wav.scp", "utt2spk", "segments"),
)
# The files of data/all that stage 2 reads. Their order is part of the stored hash.
_SPLIT_INPUT_FILENAMES = (
    *("wav.scp", "utt2spk", "utt2visit", "utt2task", "visits.csv", "ratings.csv"),
    *(USER_SEGMENTS_FILE, CORPUS_SEGMENTS_FILE, "corpus.json"),
)
_REPORT_KEYS = {"baselines", "reference", "scores_by"}  # of conf/data.yaml; they change no split
_PACKAGE_DIRECTORY = Path(__file__).parents[1]


# Corpus tables -> data/all


@contextmanager
def track_source_files() -> Iterator[set[str]]:
    """Collect the paths of the tables that the block opens, with any library."""
    opened_paths: set[str] = set()
    is_tracking = True

    def record_open(event: str, arguments: tuple[Any, ...]) -> None:
        if is_tracking and event == "open" and isinstance(arguments[0], str | os.PathLike):
            path = os.fspath(arguments[0])
            if path.lower().endswith(_SOURCE_SUFFIXES) and not path.startswith(f"{sys.prefix}/lib"):
                opened_paths.add(path)

    sys.addaudithook(record_open)  # an audit hook can't be removed
    try:
        yield opened_paths
    finally:
        is_tracking = False


def write_source_checksums(paths: set[str], directory: Path) -> None:
    """Record the checksums of the files that the data directory `directory` was made from."""
    checksums = {path: file_sha256(Path(path)) for path in sorted(paths) if Path(path).is_file()}
    content = {"sha256": checksums}
    write_versioned_json(directory / SOURCES_FILENAME, SOURCES_FORMAT_VERSION, content)


def require_current_sources(directory: Path) -> None:
    """Raise `VoiceqaError` if a source file of the data directory `directory` has changed."""
    if not (directory / SOURCES_FILENAME).exists():
        return
    content = read_versioned_json(directory / SOURCES_FILENAME, SOURCES_FORMAT_VERSION)
    for name, checksum in content["sha256"].items():
        path = resolve_recipe_path(Path(name))
        if path.is_file() and file_sha256(path) != checksum:
            raise VoiceqaError(f"{name} has changed since it was read; run from stage 1 again")


# data/all -> splits


def update_splits(datadir: Path, config: DataConfig) -> None:
    """Stage 2: write the tasks and the splits, unless they are complete and current."""
    validate_data_config(datadir, config)
    stamp = {"origin": _hash_split_inputs(datadir, config), "detector_version": DETECTOR_VERSION}
    if _read_splits_stamp(datadir) == stamp and _has_complete_splits(datadir, config):
        log.info("The sets in %s are up to date", datadir)
        return
    (datadir / SPLITS_STAMP_FILENAME).unlink(missing_ok=True)
    make_splits(datadir, config)
    write_versioned_json(datadir / SPLITS_STAMP_FILENAME, datadir_format.FORMAT_VERSION, stamp)


def require_current_splits(datadir: Path, config: DataConfig) -> None:
    """Raise `VoiceqaError` if the splits are missing or stale; an older detector is accepted."""
    stamp = _read_splits_stamp(datadir)
    if stamp is None:
        raise VoiceqaError(f"the sets in {datadir} are missing or unfinished; stage 2 makes them")
    if stamp["origin"] != _hash_split_inputs(datadir, config):
        raise VoiceqaError(
            f"the sets in {datadir} were made from other recordings, ratings, segments or "
            "--data_conf; run from stage 2 again"
        )


def _read_splits_stamp(datadir: Path) -> dict[str, Any] | None:
    path = datadir / SPLITS_STAMP_FILENAME
    if not path.exists():
        return None
    return {"detector_version": 1} | read_versioned_json(path, datadir_format.FORMAT_VERSION)


def _has_complete_splits(datadir: Path, config: DataConfig) -> bool:
    try:
        datasets = [read_datadir(datadir / "tasks", made_by_stage=2)]
        for subset in config.subsets:
            datasets += read_splits(datadir, subset.name).values()
    except VoiceqaError:
        return False
    return all(utterance.path.exists() for data in datasets for utterance in data.utterances)


def _hash_split_inputs(datadir: Path, config: DataConfig) -> str:
    recordings = read_datadir(datadir / "all", made_by_stage=1)
    paths = [datadir / "all" / name for name in _SPLIT_INPUT_FILENAMES]
    return hash_values(
        config.model_dump(
            include=set(DataConfig.model_fields) - _REPORT_KEYS,
            exclude={"subsets": {"__all__": {"title"}}},
        ),
        "0.1.0",  # part of the hash since the first format version
        [file_sha256(path) for path in paths if path.exists()],
        [compute_audio_key(recording) for recording in recordings.utterances],
    )


# Config and splits -> experiment


def compute_data_key(config: ExperimentConfig, folds: list[Fold]) -> str:
    """Hash the audio, labels, folds and other dependencies of a result. `config` is pinned."""
    all_data = folds[0].all_data
    return hash_values(
        [(u.id, u.visit, u.patient, u.task, compute_audio_key(u)) for u in all_data.utterances],
        all_data.compute_labels()[[*config.scales]].sort_index().to_csv(lineterminator="\n"),
        [all_data.corpus.scales[scale] for scale in config.scales],
        [[sorted(data.patients) for data in f.splits.values()] for f in folds if f.seed == 1],
        *get_system(config).list_dependencies(config),
        *([(u.id, compute_audio_key(u)) for u in data.utterances] for data in folds[0].controls),
    )


def is_record_current(record: ExperimentRecord, config: ExperimentConfig, data_key: str) -> bool:
    """Whether `record` was trained with the pinned `config`, on the data of `data_key`."""
    return record.data_key == data_key and not find_changed_settings(record.config, config)


def resolve_experiment(requested: Experiment, datadir: Path) -> Experiment:
    """Return the experiment that stages 3 and 4 work on.

    If the user's settings are those on record, it keeps the recorded `--seeds`. It also keeps the
    recorded defaults, unless its data or encoders have changed, which requires retraining anyway.
    """
    record = find_record(requested.directory)
    if record is None:
        return requested
    inherited, changed_settings = _apply_recorded_defaults(requested, record)
    if changed_settings:
        return requested
    options = record.experiment.seed_option | requested.options
    inherited = _apply_recorded_cache_version(inherited, record)
    if inherited.config.model_dump() != requested.config.model_dump():
        config = inherited.pin_config()
        data_key = compute_data_key(config, load_fold_set(inherited, datadir).folds)
        if is_record_current(record, config, data_key):
            return replace(inherited, options=options)
    return replace(requested, options=options)


def load_validated_record(requested: Experiment) -> ExperimentRecord:
    """Read an experiment's record, or raise `VoiceqaError` if the user's settings have changed."""
    record = find_record(requested.directory)
    if record is None:
        raise VoiceqaError(f"{requested.directory} has no model; stage 4 makes it")
    # After training, --asr_model, --ssl_model, --set and --seeds need not be given again.
    requested = replace(requested, options=record.experiment.options | requested.options)
    if "set" in requested.options:
        requested = reload_experiment_config(requested)
    _, changed_settings = _apply_recorded_defaults(requested, record)
    if changed_settings:
        raise VoiceqaError(
            f"{requested.directory} was trained with other settings "
            f"({', '.join(changed_settings)}); "
            "run from stage 3 to retrain it, or give those with --set to use it as it is"
        )
    options = record.experiment.options | requested.seed_option
    return replace(record, experiment=replace(record.experiment, options=options))


def _apply_recorded_defaults(
    requested: Experiment, record: ExperimentRecord
) -> tuple[Experiment, list[str]]:
    """Return `requested` with the defaults on record, and the settings that the user has changed.

    A key that the user has removed counts as set, to today's default.
    """
    user_keys = record.user_keys | get_user_keys(requested.config)
    config = inherit_defaults(requested.config, record.experiment.config, user_keys)
    inherited = replace(requested, config=config)
    stored_config = record.experiment.effective_config
    return inherited, find_changed_settings(stored_config, inherited.effective_config)


def _apply_recorded_cache_version(experiment: Experiment, record: ExperimentRecord) -> Experiment:
    """Return `experiment` with the recorded version of its pooled features, if that is older."""
    recorded = record.features.summaries
    features = experiment.config.features
    if not (recorded and features.summaries):
        return experiment
    current = experiment.pin_config().features.summaries
    if current and current.cache_version == recorded.cache_version:
        return experiment
    summaries = features.summaries.model_copy(update={"cache_version": recorded.cache_version})
    update = {"features": features.model_copy(update={"summaries": summaries})}
    return replace(experiment, config=experiment.config.model_copy(update=update))


def reload_experiment_config(experiment: Experiment) -> Experiment:
    """Return `experiment` with its config read again, if that file still exists."""
    conf = Path(experiment.conf)
    if not conf.exists():
        return experiment
    return replace(experiment, config=load_experiment_config(conf, experiment.options))


def load_validated_folds(record: ExperimentRecord, datadir: Path) -> list[Fold]:
    """Load an experiment's folds, or raise `VoiceqaError` if its data key has changed."""
    folds = load_fold_set(record.experiment, datadir).folds
    if compute_data_key(record.config, folds) != record.data_key:
        raise VoiceqaError(
            f"{record.experiment.directory} was trained on other data or code; "
            "run from stage 3 again"
        )
    return folds


def load_trained_folds(record: ExperimentRecord, datadir: Path) -> list[Fold]:
    """As `load_validated_folds`, but also require a model for every fold."""
    folds = load_validated_folds(record, datadir)
    if not all(fold.model_path.exists() for fold in folds):
        raise VoiceqaError(
            f"{record.experiment.directory} is not fully trained; stage 4 finishes it"
        )
    return folds


# The run stamp


def hash_run_inputs(plan: ExperimentPlan) -> str:
    """Hash a run's inputs. Call it before stage 2, so that a change during the run is detected."""
    scp_paths = [plan.datadir / "all/wav.scp", *plan.datadir.glob("controls/*/wav.scp")]
    paths = [*scp_paths, *(plan.datadir / "all").iterdir(), *_PACKAGE_DIRECTORY.rglob("*.py")]
    paths += [*CONF_DIR.rglob("*"), *Path("local").glob("*.py")]
    paths += plan.conf.parent.glob("*.card.md")
    paths += [
        Path(baseline.table)
        for baseline in plan.data_config.baselines
        if isinstance(baseline, FeatureTableConfig)
    ]
    for scp_path in scp_paths:
        paths += [resolve_recipe_path(Path(path)) for path in read_pairs(scp_path).values()]
    configs = [experiment.pin_config() for experiment in plan.experiments]
    return hash_values(
        plan.data_config.model_dump(),
        [experiment.config.model_dump(exclude_unset=True) for experiment in plan.experiments],
        [(config.model_dump(), get_system(config).list_dependencies(config)) for config in configs],
        _read_file_states(paths),
    )


def has_valid_stamp(plan: ExperimentPlan, last_stage: int, input_hash: str) -> bool:
    """Whether this command has finished on these inputs, and its outputs are unmodified."""
    path = _get_stamp_path(plan, last_stage)
    return path.exists() and read_text(path) == _compute_stamp(plan, input_hash)


def write_stamp(plan: ExperimentPlan, last_stage: int, input_hash: str) -> None:
    """Record that this command has finished on these inputs."""
    write_text(_get_stamp_path(plan, last_stage), _compute_stamp(plan, input_hash))


def _get_stamp_path(plan: ExperimentPlan, last_stage: int) -> Path:
    return plan.expdir / "log" / f".{hash_values(str(asdict(plan)), last_stage)}.stamp"


def _compute_stamp(plan: ExperimentPlan, input_hash: str) -> str:
    log_directory = plan.expdir / "log"
    paths = (path for root in (plan.datadir, plan.dumpdir, plan.expdir) for path in root.rglob("*"))
    return hash_values(
        input_hash, _read_file_states(p for p in paths if log_directory not in p.parents)
    )


def _read_file_states(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """List each file's path, size and ctime, which unlike mtime can't be set back."""
    states = []
    for path in paths:
        with suppress(FileNotFoundError):  # another run's temporary file
            if path.is_file() and path.name != LOCK_FILENAME:
                status = path.stat()
                states.append((str(path), status.st_size, status.st_ctime_ns))
    return sorted(states)
