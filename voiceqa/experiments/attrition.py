"""Attrition: count the visits, recordings and tasks that an experiment loses, by severity."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from voiceqa.config.experiment import ExperimentConfig
from voiceqa.data.class_labels import to_classes
from voiceqa.data.csv_files import read_csv
from voiceqa.data.datadir import UNRECORDED_RATINGS_FILE, DataDir, group_by_visit, read_datadir
from voiceqa.data.fold import Fold
from voiceqa.data.splits import read_splits
from voiceqa.data.task_labels import find_named_vowels
from voiceqa.segmentation.types import UNKNOWN_TASK, VALID_TASKS
from voiceqa.systems.registry import get_system
from voiceqa.text import describe_tasks

STATUS_INCLUDED = "Used"
MIN_TASK_FRACTION = 0.1  # of the visits; a rarer task is no part of the corpus's protocol
_LOSS_PREFIX = "Lost: "


def compute_inclusion_statuses(
    config: ExperimentConfig, fold: Fold, datadir: Path, unpredicted_visits: Collection[str] = ()
) -> pd.DataFrame:
    """Tabulate whether each visit with a rating on the first scale is included.

    Args:
        config: The experiment's config.
        fold: Any fold of the experiment.
        datadir: The recipe's data directory, which contains `all` and `tasks`.
        unpredicted_visits: The test visits for which the trained model returned no prediction.

    Returns:
        A table indexed by visit. `group` is the visit's class, or its third of the scale;
        `inclusion_status` is `STATUS_INCLUDED` or the reason for its exclusion. Each further
        column counts the visit's recordings or tasks, under its label in the attrition table.
    """
    all_data = _read_with_unrecorded_visits(datadir / "all")
    recorded_visits = {utterance.visit for utterance in all_data.utterances}
    segments = read_datadir(datadir / "tasks", made_by_stage=2)
    segments_by_visit = group_by_visit(segments.utterances)
    supported_tasks = get_system(config).get_supported_tasks(config)

    def get_status(visit: str) -> str:
        if visit not in recorded_visits:
            return "Left out: no recording"
        if (tasks := fold.detected_tasks.get(visit)) is None:
            return "Left out: none of this subset's utterances was found"
        # A declared task may not have been found.
        tasks = tasks & {segment.task for segment in segments_by_visit[visit]}
        if supported_tasks is not None and not tasks & supported_tasks:
            description = f"only {describe_tasks(sorted(tasks))}" if tasks else "no voice"
            return f"Left out: {description} was heard"
        if visit in unpredicted_visits:
            return "Left out: the model can't rate its tasks"
        return STATUS_INCLUDED

    labels = all_data.compute_labels()[config.scales[0]].dropna()
    if config.evaluation.exclude_test_patients:  # by design, so they are no attrition
        test_patients = read_splits(datadir, fold.subset)["test"].patients
        test_visits = group_by_visit(all_data.select_patients(test_patients).utterances)
        labels = labels[~labels.index.isin(test_visits)]
    if config.classes:
        names = list(config.classes.names)
        edges = config.classes.bin_edges
    else:
        limits = np.linspace(*all_data.corpus.scales[config.scales[0]], 4).round(9)
        names = [f"{low:.3g} to {high:.3g}" for low, high in pairwise(limits)]
        edges = tuple(limits[1:-1])
    groups = pd.Categorical.from_codes(to_classes(labels, edges), names)
    statuses = labels.index.map(get_status)
    table = pd.DataFrame({"group": groups, "inclusion_status": statuses}, labels.index)
    counts = _count_recordings_and_tasks(all_data, segments)
    for label, counts_by_visit in counts.items():
        table[label] = [counts_by_visit[visit] for visit in labels.index]
    return table


def has_attrition(statuses: pd.DataFrame) -> bool:
    """Whether a visit is excluded, or has lost a recording or a task."""
    is_excluded = statuses["inclusion_status"] != STATUS_INCLUDED
    return bool(is_excluded.any() or list_visits_by_loss(statuses))


def list_visits_by_loss(statuses: pd.DataFrame) -> dict[str, list[str]]:
    """List the visits that have lost a recording or a task, by the label of the loss."""
    return {
        label: list(statuses.index[statuses[label] > 0])
        for label in statuses.columns
        if label.startswith(_LOSS_PREFIX) and statuses[label].any()
    }


def count_inclusion_statuses(statuses: pd.DataFrame) -> pd.DataFrame:
    """Count the rated, used and lost visits, recordings and tasks, in `total` and by group."""
    counts = pd.crosstab(statuses["inclusion_status"], statuses["group"], dropna=False)
    exclusion_reasons = sorted(set(counts.index) - {STATUS_INCLUDED})
    counts = counts.reindex([STATUS_INCLUDED, *exclusion_reasons])
    details = statuses.drop(columns="inclusion_status").groupby("group", observed=False).sum().T
    counts = pd.concat([counts.sum().to_frame("Rated").T, counts, details]).fillna(0).astype(int)
    counts.columns = list(counts.columns)  # a categorical index accepts no new label
    counts.insert(0, "total", counts.sum(axis=1), allow_duplicates=True)
    return counts


def _count_recordings_and_tasks(recordings: DataDir, segments: DataDir) -> dict[str, Counter[str]]:
    """Count by visit, for each row label, what the corpus has and what segmentation lost of it."""
    tasks_by_recording = defaultdict(set)
    visits_by_task = defaultdict(set)
    for segment in segments.utterances:
        tasks_by_recording[segment.recording].add(segment.task)
        visits_by_task[segment.task].add(segment.visit)
    named_vowels = find_named_vowels(str(recording.path) for recording in recordings.utterances)
    recordings_by_task = defaultdict(list)
    for recording in recordings.utterances:
        named_task = named_vowels.get(str(recording.path), UNKNOWN_TASK)
        expected_task = named_task if recording.task == UNKNOWN_TASK else recording.task
        recordings_by_task[expected_task].append(recording)

    counts = {
        "Recordings": Counter(recording.visit for recording in recordings.utterances),
        f"{_LOSS_PREFIX}recordings without any task": Counter(
            recording.visit
            for recording in recordings.utterances
            if not tasks_by_recording[recording.recording]
        ),
    }
    visits = set(group_by_visit(recordings.utterances))
    for task in VALID_TASKS:
        description = describe_tasks([task])
        if expected := recordings_by_task[task]:
            counts[f"Recordings labelled {description}"] = Counter(
                recording.visit for recording in expected
            )
            counts[f"{_LOSS_PREFIX}recordings labelled {description}, without it"] = Counter(
                recording.visit
                for recording in expected
                if task not in tasks_by_recording[recording.recording]
            )
        is_frequent = len(visits_by_task[task]) >= MIN_TASK_FRACTION * len(visits)
        if expected or (is_frequent and task != "vowel"):
            missing_visits = visits - visits_by_task[task]
            counts[f"{_LOSS_PREFIX}visits without {description}"] = Counter(missing_visits)
    return counts


def _read_with_unrecorded_visits(directory: Path) -> DataDir:
    data = read_datadir(directory, made_by_stage=1)
    if not (directory / UNRECORDED_RATINGS_FILE).exists():
        return data
    unrecorded = read_csv(directory / UNRECORDED_RATINGS_FILE, ["visit", "scale", "rater"])
    ratings = pd.concat([data.ratings, unrecorded]) if len(unrecorded) else data.ratings
    return replace(data, ratings=ratings, visits=ratings[["visit"]].drop_duplicates())
