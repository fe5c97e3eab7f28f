"""Stage 2: split data/all by patient into train, dev and test, stratified by rating and site."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from voiceqa.config.data import (
    ACOUSTICS_BASELINE,
    SPLITS,
    DataConfig,
    SubsetConfig,
    format_dataset_name,
)
from voiceqa.config.loading import format_suggestion
from voiceqa.config.reporting import FeatureTableConfig
from voiceqa.data.chunking import compute_utterance_spans
from voiceqa.data.composing import compose_vowels
from voiceqa.data.corpus_segmentation import (
    apply_annotated_segments,
    read_annotated_segments,
    segment_recordings,
)
from voiceqa.data.datadir import (
    DataDir,
    Utterance,
    group_by_visit,
    read_datadir,
    write_datadir,
)
from voiceqa.data.feature_table import read_feature_table
from voiceqa.data.subgroups import assign_subgroups
from voiceqa.errors import VoiceqaError, raise_problems
from voiceqa.segmentation.types import SPEECH, UNKNOWN_TASK

log = logging.getLogger(__name__)


def build_stratification_table(data: DataDir, scale: str) -> pd.DataFrame:
    """Tabulate, by patient, the `site` of the first visit and the mean `label` on `scale`."""
    visits = data.visits.set_index("visit").sort_index()
    visits = visits.assign(
        patient=pd.Series({utterance.visit: utterance.patient for utterance in data.utterances}),
        label=data.compute_labels()[scale],
    )
    return visits.groupby("patient").agg(site=("site", "first"), label=("label", "mean"))


def split_patients(
    patients: pd.DataFrame, proportions: Sequence[float], seed: Sequence[int]
) -> list[set[str]]:
    """Partition patients by stratified sampling on site and label.

    The patients are sorted by site and label, and each split samples evenly along that order.

    Args:
        patients: The result of `build_stratification_table`.
        proportions: The relative size of each split.
        seed: The seed of the random number generator.

    Returns:
        The patient ids of each split. The splits are disjoint, and none is empty.

    Raises:
        VoiceqaError: If there are fewer patients than splits.
    """
    rng = np.random.default_rng(seed)
    sizes = _allocate_split_sizes(len(patients), proportions)
    labels = patients["label"].fillna(patients["label"].mean()).to_numpy()
    # The jitter breaks ties, and varies the order with the seed.
    labels = labels + rng.normal(0, 0.1 * labels.std() + 1e-9, len(labels))
    site_codes = pd.factorize(patients["site"], sort=True)[0]
    # Serpentine order: the direction alternates by site, so labels are similar at the boundaries.
    signed_labels = np.where(site_codes % 2, -labels, labels)
    sorted_patients = patients.index[np.lexsort((signed_labels, site_codes))]

    # A split of n patients draws one position from each of n equal strata of [0, 1).
    positions = np.concatenate([(np.arange(size) + rng.random(size)) / size for size in sizes])
    split_indices = np.repeat(np.arange(len(sizes)), sizes)[np.argsort(positions)]
    return [set(sorted_patients[split_indices == index]) for index in range(len(sizes))]


def require_disjoint_patients(patients_by_split: Mapping[str, set[str]]) -> None:
    """Raise `VoiceqaError` on data leakage: a patient who is in more than one split."""
    splits_by_patient = defaultdict(list)
    for split, patients in patients_by_split.items():
        for patient in patients:
            splits_by_patient[patient].append(split)
    errors = [
        f"patient {patient} is in {' and '.join(splits)}"
        for patient, splits in sorted(splits_by_patient.items())
        if len(splits) > 1
    ]
    raise_problems("data leakage: no patient may be in two splits", errors)


def validate_data_config(datadir: Path, config: DataConfig) -> None:
    """Raise `VoiceqaError` if `config` names a scale, column or table that doesn't fit data/all."""
    recordings = read_datadir(datadir / "all", made_by_stage=1)
    recordings.corpus.require_scales([config.split.balance_on])
    valid_names = [*recordings.visits.columns, ACOUSTICS_BASELINE]
    for baseline in config.baselines:
        if isinstance(baseline, FeatureTableConfig):
            read_feature_table(baseline, recordings)
        elif unknown_columns := [column for column in baseline if column not in valid_names]:
            suggestion = format_suggestion(unknown_columns[0], valid_names)
            raise VoiceqaError(f"baselines: {datadir}/all/visits.csv has no {suggestion}")
    for grouping in config.scores_by:
        assign_subgroups(recordings.visits, grouping)
    if config.reference and config.reference.column not in recordings.visits:
        suggestion = format_suggestion(config.reference.column, valid_names)
        raise VoiceqaError(f"reference: {datadir}/all/visits.csv has no {suggestion}")


def make_splits(datadir: Path, config: DataConfig) -> None:
    """Segment `datadir`/all into `datadir`/tasks, and write the splits of each subset."""
    recordings = read_datadir(datadir / "all", made_by_stage=1)
    annotations = read_annotated_segments(datadir / "all", recordings)
    tasks = segment_recordings(recordings, annotations)
    write_datadir(tasks, datadir / "tasks")

    split_patient_ids = split_patients(
        build_stratification_table(recordings, config.split.balance_on),
        [getattr(config.split, split) for split in SPLITS],
        [config.seed],
    )
    visits = set(recordings.visits["visit"])
    for subset in config.subsets:
        if subset.utterances == "recordings":
            utterances = apply_annotated_segments(recordings, annotations)
        else:
            utterances = _make_utterances(tasks, visits, subset, config.seed, datadir)
        subset_data = recordings.replace_utterances(utterances)
        if missing_visits := visits - set(subset_data.visits["visit"]):
            log.info("%s has nothing from %s", subset.title, ", ".join(sorted(missing_visits)))
        for split, patients in zip(SPLITS, split_patient_ids, strict=True):
            name = format_dataset_name(subset.name, split)
            data = subset_data.select_patients(patients)
            if not data.utterances:
                raise VoiceqaError(f"{name} would be empty; check the segments in {datadir}/tasks")
            write_datadir(data, datadir / name)
            log.info(
                "%s: %d utterances, %d patients", name, len(data.utterances), len(data.patients)
            )


def read_splits(datadir: Path, subset: str) -> dict[str, DataDir]:
    """Read the `train`, `dev` and `test` splits of a subset, and check that they are disjoint."""
    names = {split: format_dataset_name(subset, split) for split in SPLITS}
    splits = {split: read_datadir(datadir / names[split], made_by_stage=2) for split in SPLITS}
    require_disjoint_patients({names[split]: data.patients for split, data in splits.items()})
    return splits


def read_detected_tasks(datadir: Path, data: DataDir) -> dict[str, set[str]]:
    """Return each visit's tasks: those of its utterances, or if unknown those in data/tasks."""
    tasks_by_visit = {
        visit: {utterance.task for utterance in utterances}
        for visit, utterances in group_by_visit(data.utterances).items()
    }
    unknown_visits = [visit for visit, tasks in tasks_by_visit.items() if UNKNOWN_TASK in tasks]
    if unknown_visits:
        segments = group_by_visit(read_datadir(datadir / "tasks", made_by_stage=2).utterances)
        for visit in unknown_visits:
            tasks_by_visit[visit] = {segment.task for segment in segments[visit]}
    return tasks_by_visit


def _allocate_split_sizes(patient_count: int, proportions: Sequence[float]) -> list[int]:
    """Return positive sizes that sum to `patient_count`, by the largest remainder method."""
    if patient_count < len(proportions):
        raise VoiceqaError(f"{patient_count} patients are too few for {len(proportions)} splits")
    target_sizes = patient_count * np.array(proportions) / sum(proportions)
    sizes = np.ones(len(proportions), int)
    for _ in range(patient_count - len(proportions)):
        sizes[np.argmax(target_sizes - sizes)] += 1
    return sizes.tolist()


def _make_utterances(
    tasks: DataDir, visits: set[str], subset: SubsetConfig, seed: int, datadir: Path
) -> list[Utterance]:
    """Cut the segments in `tasks` into the utterances of `subset`."""
    utterances = []
    for segment in tasks.utterances:
        if not segment.span:
            continue
        spans = compute_utterance_spans(subset, segment.task, segment.span, seed)
        for index, span in enumerate(spans, 1):
            utterance_id = f"{segment.id}-{index:03d}" if segment.task == SPEECH else segment.id
            utterances.append(replace(segment, id=utterance_id, span=span))
    if subset.utterances != "composed_vowels":
        return utterances
    directory = datadir / format_dataset_name(subset.name, "composed")
    return compose_vowels(utterances, visits, subset.vowels, directory)
