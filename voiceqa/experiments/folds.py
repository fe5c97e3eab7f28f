"""Cross-validation folds, grouped by patient to prevent data leakage, and exp/<name>/folds.json.

The protocols are a single split, repeated stratified k-fold, leave-one-site-out and
leave-one-patient-out.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from voiceqa.config.data import SPLITS
from voiceqa.config.experiment import ClassesConfig, ExperimentConfig
from voiceqa.config.loading import Settings, validate_settings
from voiceqa.data.controls import read_controls
from voiceqa.data.datadir import Corpus, combine_datadirs
from voiceqa.data.fold import Fold
from voiceqa.data.kaldi_text import kaldi_id
from voiceqa.data.splits import (
    build_stratification_table,
    read_detected_tasks,
    read_splits,
    require_disjoint_patients,
    split_patients,
)
from voiceqa.errors import VoiceqaError
from voiceqa.experiments.experiment import Experiment, join_name_parts
from voiceqa.files import hash_values, read_versioned_json, write_versioned_json
from voiceqa.systems.registry import get_system

FORMAT_VERSION = 1
FOLDS_FILENAME = "folds.json"
# The fraction of a fold's training patients that select the epoch and drive the learning rate.
INNER_DEV_FRACTION = 0.2
# A single split holds out one control speaker in this many.
SINGLE_SPLIT_CONTROL_STRIDE = 5


class FoldAssignment(Settings):
    """The patients of one fold. The field names are keys of folds.json."""

    name: str  # of the fold's subdirectory; "" for a single split, which has none
    repeat: int
    patients: dict[str, list[str]]  # by split; a system that uses no dev set also trains on `dev`
    held_out_controls: list[str]


class Partition(Settings):
    """The content of folds.json."""

    input_hash: str  # of the settings, patients, sites and labels that the folds were drawn from
    folds: list[FoldAssignment]
    checksum: str  # of `folds`


@dataclass(frozen=True)
class FoldSet:
    partition: Partition
    folds: list[Fold]  # the partition's folds with their data, repeated for each seed


def load_fold_set(experiment: Experiment, datadir: Path) -> FoldSet:
    """Load an experiment's folds from its folds.json, and attach the data in `datadir`.

    The folds are drawn instead if the file is missing (before stage 4, and in experiments of 0.1.0
    and 0.2.0) or was written for other inputs, so that an added patient is never omitted silently.

    Raises:
        VoiceqaError: A patient is in two splits of a fold, folds.json was edited, or a split has
            no rating on a scale.
    """
    config = experiment.config
    splits = {
        split: data.select_rated_visits(config.scales)
        for split, data in read_splits(datadir, experiment.subset).items()
        if not (split == "test" and config.evaluation.exclude_test_patients)
    }
    all_data = combine_datadirs(list(splits.values()))
    _validate_classes(config, all_data.corpus)
    controls = read_controls(datadir, config.controls)
    control_speakers = sorted(speaker for data in controls for speaker in data.patients)
    patients = build_stratification_table(all_data, config.scales[0])
    is_single_split = config.evaluation.protocol == "split"
    if is_single_split:
        split_by_patient = {name: split for split in SPLITS for name in splits[split].patients}
        patients = patients.assign(split=pd.Series(split_by_patient))
    path = experiment.directory / FOLDS_FILENAME
    partition = _load_partition(path, config, patients, control_speakers)

    sources = splits if is_single_split else dict.fromkeys(SPLITS, all_data)
    detected_tasks = read_detected_tasks(datadir, all_data)
    folds = []
    for assignment in partition.folds:
        directory = experiment.directory / assignment.name
        fold_patients = {split: set(assignment.patients.get(split, ())) for split in SPLITS}
        require_disjoint_patients({f"{directory}'s {name}": fold_patients[name] for name in SPLITS})
        fold_splits = {name: sources[name].select_patients(fold_patients[name]) for name in SPLITS}
        if not get_system(config).uses_dev_set:
            train_data = combine_datadirs([fold_splits["train"], fold_splits["dev"]])
            fold_splits = {"train": train_data, "test": fold_splits["test"]}
        folds.append(
            Fold(
                directory,
                experiment.subset,
                assignment.repeat,
                fold_splits,
                controls,
                frozenset(assignment.held_out_controls),
                detected_tasks,
            )
        )
    if partition.checksum != _hash_assignments(partition.folds):
        raise VoiceqaError(f"{path} was edited; delete it to redraw the folds")
    _require_ratings(folds, config.scales)
    return FoldSet(partition, [*folds, *_repeat_for_seeds(experiment, folds)])


def write_partition(partition: Partition, directory: Path) -> None:
    """Write the folds.json of the experiment in `directory`."""
    write_versioned_json(directory / FOLDS_FILENAME, FORMAT_VERSION, partition.model_dump())


def _load_partition(
    path: Path, config: ExperimentConfig, patients: pd.DataFrame, control_speakers: list[str]
) -> Partition:
    evaluation = config.evaluation
    input_hash = hash_values(
        [config.seed, evaluation.protocol, evaluation.folds, evaluation.repeats],
        patients.to_csv(lineterminator="\n"),
        control_speakers,
    )
    if path.exists():
        partition = validate_settings(Partition, read_versioned_json(path, FORMAT_VERSION), path)
        if partition.input_hash == input_hash:
            return partition
    assignments = list(_draw_folds(config, patients, control_speakers))
    return Partition(
        input_hash=input_hash, folds=assignments, checksum=_hash_assignments(assignments)
    )


def _hash_assignments(assignments: list[FoldAssignment]) -> str:
    return hash_values([assignment.model_dump() for assignment in assignments])


def _draw_folds(
    config: ExperimentConfig, patients: pd.DataFrame, control_speakers: list[str]
) -> Iterator[FoldAssignment]:
    """Assign patients and controls to folds. Cross-validation holds each out once a repeat."""
    repeat_count = 1 if config.evaluation.protocol == "split" else config.evaluation.repeats
    for repeat in range(1, repeat_count + 1):
        groups_by_fold = _draw_patient_groups(config, patients, repeat)
        rng = np.random.default_rng([config.seed, repeat])
        shuffled_controls = rng.permutation(control_speakers).tolist()
        stride = len(groups_by_fold) if len(groups_by_fold) > 1 else SINGLE_SPLIT_CONTROL_STRIDE
        for index, (name, groups) in enumerate(groups_by_fold.items()):
            yield FoldAssignment(
                name=name,
                repeat=repeat,
                patients=dict(zip(SPLITS, map(sorted, groups), strict=True)),
                held_out_controls=sorted(shuffled_controls[index::stride]),
            )


def _draw_patient_groups(
    config: ExperimentConfig, patients: pd.DataFrame, repeat: int
) -> dict[str, list[set[str]]]:
    """Map the name of each fold of one repeat to its train, dev and test patients."""
    evaluation = config.evaluation
    if evaluation.protocol == "split":
        return {"": [set(patients.index[patients["split"] == split]) for split in SPLITS]}
    if evaluation.protocol == "kfold":
        groups = split_patients(patients, [1] * evaluation.folds, [config.seed, repeat])
        test_groups = {f"fold{index}": group for index, group in enumerate(groups, 1)}
    elif evaluation.protocol == "leave_one_patient_out":
        test_groups = {f"fold{index}": {name} for index, name in enumerate(patients.index, 1)}
    else:
        test_groups = {kaldi_id(site): set(rows.index) for site, rows in patients.groupby("site")}
        if len(test_groups) < 2:
            raise VoiceqaError(
                f"evaluation.protocol: sites needs at least 2 sites, got {len(test_groups)}"
            )
    groups_by_fold = {}
    for index, (name, test_patients) in enumerate(test_groups.items(), 1):
        train_patients, dev_patients = split_patients(
            patients.drop(index=list(test_patients)),
            [1 - INNER_DEV_FRACTION, INNER_DEV_FRACTION],
            [config.seed, repeat, index],
        )
        groups_by_fold[f"repeat{repeat}_{name}"] = [train_patients, dev_patients, test_patients]
    return groups_by_fold


def _repeat_for_seeds(experiment: Experiment, folds: list[Fold]) -> Iterator[Fold]:
    """Seed 1 keeps the fold's directory, so that a later `--seeds` only adds directories."""
    for seed in range(2, experiment.seed_count + 1):
        for fold in folds:
            fold_name_parts = fold.directory.relative_to(experiment.directory).parts
            name = join_name_parts(*fold_name_parts, f"seed{seed}")
            yield replace(fold, directory=experiment.directory / name, seed=seed)


def _validate_classes(config: ExperimentConfig, corpus: Corpus) -> None:
    for scale in config.scales:
        if names := corpus.classes.get(scale):
            if config.classes != ClassesConfig(names=tuple(names)):
                raise VoiceqaError(f"{scale} needs `classes: {{names: {names}}}` in the config")
        elif config.classes and not config.classes.edges:
            raise VoiceqaError(f"{scale} is a rating, so its `classes` need `edges`")


def _require_ratings(folds: list[Fold], scales: tuple[str, ...]) -> None:
    for fold in folds:
        for split, data in fold.splits.items():
            if split == "test" and len(folds) > 1:
                continue  # the test splits of all folds are scored together
            if unrated_scales := set(scales) - set(data.ratings["scale"]):
                raise VoiceqaError(
                    f"{fold.directory}'s {split} set has no {min(unrated_scales)} rating"
                )
