"""A finished experiment's predictions for its held-out patients."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from voiceqa.config.experiment import ExperimentConfig
from voiceqa.data.datadir import DataDir, combine_datadirs, read_datadir
from voiceqa.data.fold import Fold, read_test_predictions
from voiceqa.errors import VoiceqaError
from voiceqa.experiments.attrition import compute_inclusion_statuses
from voiceqa.experiments.experiment import (
    RECORD_FILENAME,
    Experiment,
    ExperimentRecord,
    read_record,
)
from voiceqa.experiments.provenance import (
    load_trained_folds,
    load_validated_record,
    reload_experiment_config,
)
from voiceqa.systems.predictions import pool_by_visit

log = logging.getLogger(__name__)

LEVEL_ABBREVIATIONS = {"utterance": "utt.", "patient": "pat."}


@dataclass(frozen=True, eq=False)
class ExperimentResult:
    """A finished experiment, whose test predictions are read on demand."""

    record: ExperimentRecord
    folds: list[Fold]
    datadir: Path

    @property
    def experiment(self) -> Experiment:
        return self.record.experiment

    @property
    def config(self) -> ExperimentConfig:
        return self.record.config

    @property
    def unique_folds(self) -> list[Fold]:
        """The folds of the first seed. The other seeds have the same splits."""
        return [fold for fold in self.folds if fold.seed == 1]

    @property
    def is_binary(self) -> bool:
        """Whether the targets are two classes, of which the second is the positive one."""
        return self.config.classes is not None and len(self.config.classes.names) == 2

    @property
    def omits_seed_variance(self) -> bool:
        """Whether training is stochastic, but a single seed gives no estimate of its variance."""
        return self.config.is_stochastic and self.experiment.seed_count == 1

    @cached_property
    def test_data(self) -> DataDir:
        return combine_datadirs(
            [fold.splits["test"] for fold in self.unique_folds if fold.repeat == 1]
        )

    @cached_property
    def corpus_visits(self) -> pd.DataFrame:
        """The metadata of every visit in data/all."""
        return read_datadir(self.datadir / "all", made_by_stage=1).visits

    @cached_property
    def utterance_predictions(self) -> pd.DataFrame:
        return read_test_predictions(self.folds)

    @cached_property
    def visit_predictions(self) -> pd.DataFrame:
        return pool_by_visit(self.utterance_predictions, self.config)

    @cached_property
    def inclusion_statuses(self) -> pd.DataFrame:
        """Whether each rated visit was included, or else the reason for its exclusion."""
        unpredicted = set(self.test_data.visits["visit"]) - set(self.utterance_predictions["visit"])
        return compute_inclusion_statuses(self.config, self.folds[0], self.datadir, unpredicted)

    def get_samples(self, level: str, scale: str) -> pd.DataFrame:
        """Return the test predictions that have a label, as the samples that `bootstrap` scores.

        Args:
            level: "utterance" for a row per utterance, or "patient" for a row per visit.
            scale: One of `config.scales`.
        """
        table = self.utterance_predictions if level == "utterance" else self.visit_predictions
        samples = table[["visit", "patient", "repeat", "seed"]]
        if self.is_binary:
            samples = samples.assign(probability=table[self.config.outputs[1]])
        return samples.assign(label=table[f"{scale}_label"], predicted=table[scale]).dropna()


def load_result(record: ExperimentRecord, datadir: Path) -> ExperimentResult:
    """Load an experiment's result.

    Raises:
        VoiceqaError: The experiment is unfinished, or its data in `datadir` has changed.
    """
    folds = load_trained_folds(record, datadir)
    if not all(fold.has_predictions for fold in folds):
        raise VoiceqaError(f"{record.experiment.directory} has no predictions; stage 5 makes them")
    return ExperimentResult(record, folds, datadir)


def load_finished_results(
    expdir: Path, datadir: Path, loaded_results: list[ExperimentResult]
) -> list[ExperimentResult]:
    """Return `loaded_results` and each other finished experiment in `expdir` that isn't stale."""
    results = {result.experiment.directory: result for result in loaded_results}
    for path in sorted(expdir.glob(f"*/{RECORD_FILENAME}")):
        if path.parent in results:
            continue
        try:
            experiment = reload_experiment_config(read_record(path.parent).experiment)
            results[path.parent] = load_result(load_validated_record(experiment), datadir)
        except VoiceqaError as error:
            log.info("Left out: %s", error)
    return [results[directory] for directory in sorted(results)]
