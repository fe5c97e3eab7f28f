"""A fold: the splits that one model is trained and tested on, and the paths of its outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import pandas as pd

from voiceqa.config.data import format_dataset_name
from voiceqa.data.csv_files import read_csv
from voiceqa.data.datadir import DataDir, combine_datadirs

ID_COLUMNS = ["utterance", "visit", "patient"]


@dataclass(frozen=True)
class Fold:
    directory: Path
    subset: str
    repeat: int
    splits: dict[str, DataDir]  # train, test and, if the system uses one, dev
    # Unrated speakers, one data directory for each corpus, and those held out of this fold.
    controls: Sequence[DataDir] = ()
    held_out_controls: frozenset[str] = frozenset()
    detected_tasks: Mapping[str, set[str]] = field(default_factory=dict)  # by visit
    seed: int = 1  # the 1-based index among the models that `--seeds` trains on these splits

    @property
    def model_path(self) -> Path:
        return self.directory / "model.safetensors"

    @property
    def history_path(self) -> Path:
        return self.directory / "history.csv"

    @property
    def layer_weights_path(self) -> Path:
        return self.directory / "layer_weights.csv"

    @property
    def all_data(self) -> DataDir:
        """The union of the splits, which is the same for every fold of an experiment."""
        return combine_datadirs([*self.splits.values()])

    @property
    def held_out_splits(self) -> dict[str, DataDir]:
        return {split: data for split, data in self.splits.items() if split != "train"}

    @property
    def has_predictions(self) -> bool:
        outputs = product(self.held_out_splits, ("utterances", "visits"))
        return all(self.get_predictions_path(split, level).exists() for split, level in outputs)

    def get_predictions_path(self, split: str, level: str = "utterances") -> Path:
        """Return the path of a held-out split's predictions; `level` is utterances or visits."""
        return self.directory / format_dataset_name(self.subset, split) / f"{level}.csv"


def read_test_predictions(folds: Sequence[Fold], level: str = "utterances") -> pd.DataFrame:
    """Concatenate the folds' test predictions, adding the columns `repeat` and `seed`."""
    tables = [
        read_csv(fold.get_predictions_path("test", level), ID_COLUMNS).assign(
            repeat=fold.repeat, seed=fold.seed
        )
        for fold in folds
    ]
    # A fold may have no prediction, and its empty columns would make all values objects.
    return pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)
