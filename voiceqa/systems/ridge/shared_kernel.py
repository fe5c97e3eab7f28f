"""The speech kernel that an experiment's folds share, cached in dump/summaries-<key>/kernels/."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock
from safetensors.numpy import load_file, save

from voiceqa.config.ridge import RidgeConfig
from voiceqa.files import LOCK_FILENAME, hash_values, write_bytes
from voiceqa.segmentation.types import SPEECH
from voiceqa.systems.ridge.design_matrix import PackedKernel
from voiceqa.systems.ridge.features import TrainingExample
from voiceqa.systems.ridge.model import Standardiser
from voiceqa.systems.ridge.task_matrix import (
    SharedKernel,
    build_design_matrix,
    collect_views,
    fit_task_standardiser,
)

MIN_STANDARDISER_CONTROLS = 30


def load_shared_kernel(
    examples: Sequence[TrainingExample], config: RidgeConfig, directory: Path, data_key: object
) -> SharedKernel | None:
    """Read the kernel of `examples`, standardised on their controls, or compute and cache it.

    Args:
        examples: All visits and controls of the experiment, in the same order in every fold.
        config: The weights of the blocks.
        directory: The cache of kernels.
        data_key: A JSON value that identifies the features of `examples`.

    Returns:
        None if too few controls have speech. Each fold then fits its own standardiser.
    """
    controls = [
        example for example in examples if example.ratings is None and SPEECH in example.clean
    ]
    if len(controls) < MIN_STANDARDISER_CONTROLS:
        return None
    views = collect_views(examples, SPEECH)
    row_keys = [(examples[index].visit, view_index) for index, view_index in views]
    metadata = [(view.seconds, view.snr_db) for view in views.values()]  # differ if extracted anew
    key = hash_values(data_key, row_keys, metadata, config.periodicity_weight, config.block_weights)
    path = directory / f"{key}.safetensors"
    with FileLock(directory / LOCK_FILENAME):  # the other folds wait for the first
        if not path.exists():
            standardiser = fit_task_standardiser(controls, SPEECH)
            features = build_design_matrix(
                list(views.values()), np.zeros_like(standardiser.mean), standardiser, config
            )
            arrays = {
                "kernel": features.compute_kernel().values,
                "mean_squares": features.compute_mean_squares(),
            }
            write_bytes(path, save(arrays | vars(standardiser)))
    stored = load_file(path)
    return SharedKernel(
        Standardiser(stored["mean"], stored["std"]),
        PackedKernel(len(stored["mean_squares"]), stored["kernel"]),
        stored["mean_squares"],
        {row_key: row for row, row_key in enumerate(row_keys)},
    )
