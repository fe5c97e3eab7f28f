"""Read a fold's training examples from the cache, within a memory budget, and fit on them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from voiceqa.augmentation.test_conditions import CLEAN_CONDITION
from voiceqa.config.experiment import ExperimentConfig
from voiceqa.data.datadir import DataDir, Utterance, group_by_visit
from voiceqa.data.fold import Fold
from voiceqa.data.waveforms import compute_visit_key
from voiceqa.systems.predictions import get_target_ranges
from voiceqa.systems.ridge.base_model import load_base_model
from voiceqa.systems.ridge.cache import PooledFeatureCache
from voiceqa.systems.ridge.features import PooledFeatures, TrainingExample
from voiceqa.systems.ridge.model import RidgeModel

# A fit's memory grows with the square of its rows: tools/check_ridge_scaling.py.
TARGET_KERNEL_ROWS = 12_000
_TRAINING_VIEW_TYPES = ("augmentation", "crop", "distortion")


def fit_fold(
    config: ExperimentConfig, fold: Fold, dumpdir: Path, *, include_held_out: bool
) -> RidgeModel:
    """Fit on the fold's training visits and controls, or on all of the experiment's."""
    from voiceqa.systems.ridge.fit import fit_ridge_model  # scipy loads slowly
    from voiceqa.systems.ridge.shared_kernel import load_shared_kernel

    data = fold.all_data
    base_model = load_base_model(config, data.corpus)
    if base_model and not config.ridge.adapt:
        return base_model
    controls = list_controls(fold)
    examples = subsample_views(read_training_examples(data, controls, config, dumpdir))
    speech_kernel = None
    if config.ridge.standardise_on_controls and not base_model:
        cache = PooledFeatureCache(dumpdir, config.features)
        visits = group_by_visit([*data.utterances, *controls]).values()
        data_key = sorted(map(compute_visit_key, visits)), [v.directory_name for v in cache.views]
        speech_kernel = load_shared_kernel(
            examples, config.ridge, cache.directory / "kernels", data_key
        )
    if not include_held_out:
        patients = fold.splits["train"].patients
        examples = [
            example
            for example in examples
            if (
                example.patient not in fold.held_out_controls
                if example.ratings is None
                else example.patient in patients
            )
        ]
    scales = get_target_ranges(config, data.corpus)
    return fit_ridge_model(examples, scales, config.ridge, base_model, speech_kernel)


def list_controls(fold: Fold) -> list[Utterance]:
    """List the utterances of all controls, held out or not."""
    return [utterance for data in fold.controls for utterance in data.utterances]


def read_training_examples(
    data: DataDir, controls: list[Utterance], config: ExperimentConfig, dumpdir: Path
) -> list[TrainingExample]:
    """Read the ratings and cached features of `data` and of `controls`, each sorted by visit."""
    labels = data.compute_labels()[[*config.scales]]
    examples = []
    for utterances, are_controls in ((data.utterances, False), (controls, True)):
        cache = PooledFeatureCache(dumpdir, config.features, are_controls=are_controls)
        for name, visit in sorted(group_by_visit(utterances).items()):
            ratings = None if are_controls else labels.loc[name].to_numpy()
            if config.classes and not config.classes.edges and ratings is not None:
                ratings = np.eye(len(config.outputs))[int(ratings[0])]  # one-hot
            augmentations, crops, distortions = (
                [
                    cache.read(visit, view.name)
                    for view in cache.views
                    if view.view_type == view_type
                ]
                for view_type in _TRAINING_VIEW_TYPES
            )
            examples.append(
                TrainingExample(
                    patient=visit[0].patient,
                    ratings=ratings,
                    clean=cache.read(visit, CLEAN_CONDITION),
                    augmentations=augmentations,
                    crops=crops,
                    distortions=distortions,
                    visit=f"control {name}" if are_controls else name,
                )
            )
    return examples


def subsample_views(examples: Sequence[TrainingExample]) -> list[TrainingExample]:
    """Keep an equal fraction of each type of view, so that `TARGET_KERNEL_ROWS` remain.

    Every clean view is kept, and on average at least one other view per example.
    """
    view_count = sum(len(example.views) - 1 for example in examples)
    retained_count = max(TARGET_KERNEL_ROWS - len(examples), len(examples))
    if view_count <= retained_count:
        return list(examples)
    fraction = retained_count / view_count

    def select(views: Sequence[PooledFeatures], indices: Iterator[int]) -> list[PooledFeatures]:
        return [
            view
            for view, index in zip(views, indices, strict=False)
            if math.floor((index + 1) * fraction) > math.floor(index * fraction)
        ]

    augmentation_indices, crop_indices, distortion_indices = count(), count(), count()
    return [
        replace(
            example,
            augmentations=select(example.augmentations, augmentation_indices),
            crops=select(example.crops, crop_indices),
            distortions=select(example.distortions, distortion_indices),
        )
        for example in examples
    ]
