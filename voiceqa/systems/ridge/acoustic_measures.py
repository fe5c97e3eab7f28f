"""Pooled acoustic features as a table, for the baseline that has no pretrained encoder."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from voiceqa.augmentation.test_conditions import CLEAN_CONDITION
from voiceqa.config.features import FeaturesConfig
from voiceqa.config.ridge import PooledFeaturesConfig
from voiceqa.data.datadir import Utterance, group_by_visit
from voiceqa.segmentation.types import VALID_TASKS
from voiceqa.systems.ridge.cache import MIN_COMPATIBLE_CACHE_VERSION, PooledFeatureCache

_DEFAULT_VOWELS = ("a", "vowel")  # `vowel` is also the task of concatenated vowels


def extract_block_features(
    utterances: Sequence[Utterance], blocks: Sequence[str], dumpdir: Path
) -> pd.DataFrame:
    """Return a table of visits by the features of `blocks`, with NaN for a missing task. Cached."""
    vowels = {utterance.task for utterance in utterances if utterance.task in VALID_TASKS[1:]}
    config = PooledFeaturesConfig.model_validate(
        {
            "blocks": blocks,
            "vowels": sorted(vowels or _DEFAULT_VOWELS),
            "cache_version": MIN_COMPATIBLE_CACHE_VERSION,  # a finished experiment keeps its scores
        }
    )
    cache = PooledFeatureCache(
        dumpdir, FeaturesConfig(mel=False, summaries=config), only_clean=True
    )
    cache.extract_missing_views(utterances, use_gpu=False)
    rows = {
        name: {
            f"{task} {index}": value
            for task, features in cache.read(visit, CLEAN_CONDITION).items()
            for index, value in enumerate(features.vector.tolist())
        }
        for name, visit in group_by_visit(utterances).items()
    }
    return pd.DataFrame(list(rows.values()), index=list(rows))
