"""conf/data.yaml: how stage 2 makes utterances and splits patients. All experiments share it."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat

from voiceqa.config.loading import Settings
from voiceqa.config.reporting import BaselineConfig, GroupingConfig

SPLITS = ("train", "dev", "test")
ACOUSTICS_BASELINE = "acoustics"  # in `baselines`, denotes the acoustic measures


class SubsetConfig(Settings):
    """One type of utterance, such as the paper's PVQD-S."""

    # The prefix of its datasets, as in <name>_train. An empty name gives train, dev and test.
    name: str = Field("", pattern=r"^\w*$")
    title: str
    utterances: Literal["speech_chunks", "vowel_takes", "composed_vowels", "recordings"]
    chunk_seconds: tuple[PositiveFloat, ...] = Field((2, 3, 4), min_length=1)
    # The vowels to retain, or those to concatenate after each repetition of the first.
    vowels: tuple[str, ...] = Field(("a",), min_length=1)


class SplitConfig(Settings):
    """The relative numbers of patients in each split."""

    train: PositiveFloat = 180
    dev: PositiveFloat = 54
    test: PositiveFloat = 60
    balance_on: str = "grade"


class ReferenceConfig(Settings):
    """Selects the visits that give the reference range of each rating and measure in a report."""

    column: str  # of visits.csv
    value: str
    title: str = "reference speakers"


class DataConfig(Settings):
    seed: NonNegativeInt = 0
    subsets: tuple[SubsetConfig, ...] = Field(min_length=1)
    split: SplitConfig = SplitConfig()
    reference: ReferenceConfig | None = None
    baselines: tuple[BaselineConfig, ...] = ()  # each some columns of visits.csv, or a table
    scores_by: tuple[GroupingConfig, ...] = ()


def format_dataset_name(subset: str, split: str) -> str:
    """Return the name of a subset's `train`, `dev` or `test` dataset."""
    return f"{subset}_{split}" if subset else split
