"""One task's design matrix and kernel, over the views of the training examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from voiceqa.config.ridge import RidgeConfig
from voiceqa.systems.predictor import FloatArray
from voiceqa.systems.ridge.design_matrix import DesignMatrix, PackedKernel, fit_standardiser
from voiceqa.systems.ridge.features import TaskFeatures, TrainingExample
from voiceqa.systems.ridge.kernel_ridge import IndexArray, Mask
from voiceqa.systems.ridge.model import Standardiser

type ViewIndex = tuple[int, int]  # indexes the examples, then `TrainingExample.views`


@dataclass(frozen=True)
class SharedKernel:
    """A task's kernel over a whole corpus, of which each fold reads its training rows.

    Its standardiser is fitted on no rated visit, but on all controls, held-out ones included.
    """

    standardiser: Standardiser
    kernel: PackedKernel
    mean_squares: FloatArray  # [rows]
    row_indices: Mapping[tuple[str, int], int]  # by an example's visit and its view's index


@dataclass(frozen=True)
class TaskMatrix:
    """A row for each view in which the task was detected.

    The last row is the mean of the mild patients. It is imputed where a control lacks the task.
    """

    row_indices: dict[ViewIndex, int]
    patients: np.ndarray  # [rows - 1]
    quality: FloatArray  # [rows, (seconds, snr_db, feature_mean_square)]
    bandwidth_hz: FloatArray  # [rows]
    features: DesignMatrix
    kernel: PackedKernel
    kernel_rows: IndexArray  # [rows], in `kernel`

    def find_rows(self, views: Sequence[ViewIndex]) -> IndexArray:
        """Return each view's row, falling back to its clean view's and then to the last row."""
        indices = self.row_indices
        last_row = self.features.row_count - 1
        return np.array([indices.get(view, indices.get((view[0], 0), last_row)) for view in views])

    def get_kernel_entries(self, row: int, columns: IndexArray) -> FloatArray:
        """Return the [len(columns)] inner products of `row`."""
        return self.kernel.get_entries(self.kernel_rows[row], self.kernel_rows[columns])

    def sum_by_row(self, rows: IndexArray, dual_coef: FloatArray) -> FloatArray:
        """Sum [len(rows), outputs] dual coefficients to one for each of the matrix's rows."""
        coef_by_row = np.zeros((self.features.row_count, dual_coef.shape[1]))
        np.add.at(coef_by_row, rows, dual_coef)
        return coef_by_row

    def to_primal_coef[K](self, dual_coefs: Mapping[K, FloatArray]) -> dict[K, FloatArray]:
        """Convert each [rows, outputs] to [features, outputs], in one pass over the features."""
        if not dual_coefs:
            return {}
        weights = self.features.multiply_transposed(np.hstack(list(dual_coefs.values())))
        weights *= self.features.column_scales[:, None]
        edges = np.cumsum([coef.shape[1] for coef in dual_coefs.values()])[:-1]
        return dict(zip(dual_coefs, np.split(weights, edges, axis=1), strict=True))

    def apply_primal_coef(self, weights: FloatArray) -> FloatArray:
        """Predict [rows, outputs], without a bias, from [features, outputs] weights."""
        return self.features.multiply(weights / self.features.column_scales[:, None])


def build_task_matrix(
    examples: Sequence[TrainingExample],
    task: str,
    is_mild: Mask,
    config: RidgeConfig,
    standardiser: Standardiser | None,
    shared: SharedKernel | None = None,
) -> TaskMatrix:
    """Build the matrix of `task`.

    Args:
        examples: The rated visits and the controls.
        task: `speech` or `vowel`.
        is_mild: [examples], those whose mean is imputed.
        config: The weights of the blocks.
        standardiser: If None, one is fitted on the uncropped views.
        shared: Replaces the standardiser and the kernel. It has no imputed row, so only a
            regressor's first task can use it.
    """
    views = collect_views(examples, task)
    standardiser = shared.standardiser if shared else standardiser
    standardiser = standardiser or fit_task_standardiser(examples, task)
    mild_views = [
        view for (index, view_index), view in views.items() if is_mild[index] and view_index == 0
    ]
    mild_mean = np.zeros_like(standardiser.mean)
    for view in mild_views:
        mild_mean += standardiser(view.vector) / len(mild_views)
    features = build_design_matrix(list(views.values()), mild_mean, standardiser, config)

    if shared:
        rows = [
            shared.row_indices[examples[index].visit, view_index] for index, view_index in views
        ]
        kernel_rows = np.array([*rows, rows[0]])
        kernel = shared.kernel
        mean_squares = shared.mean_squares[kernel_rows]
    else:
        kernel_rows = np.arange(features.row_count)
        kernel = features.compute_kernel()
        mean_squares = features.compute_mean_squares()
    seconds, snr_db, bandwidth_hz = np.transpose(
        [
            (view.seconds, view.snr_db, view.bandwidth_hz)
            for view in (*features.views, features.views[0])
        ]
    )
    return TaskMatrix(
        row_indices={view: row for row, view in enumerate(views)},
        patients=np.array([examples[index].patient for index, _ in views]),
        quality=np.column_stack([seconds, snr_db, mean_squares]),
        bandwidth_hz=bandwidth_hz,
        features=features,
        kernel=kernel,
        kernel_rows=kernel_rows,
    )


def collect_views(examples: Sequence[TrainingExample], task: str) -> dict[ViewIndex, TaskFeatures]:
    """Collect the views that have `task`, of the examples whose clean view has it."""
    return {
        (index, view_index): view[task]
        for index, example in enumerate(examples)
        for view_index, view in enumerate(example.views)
        if task in view and task in example.clean
    }


def fit_task_standardiser(examples: Sequence[TrainingExample], task: str) -> Standardiser:
    """Fit a standardiser on the uncropped views."""
    views = collect_views(examples, task).items()
    return fit_standardiser(
        [
            view
            for (index, view_index), view in views
            if view_index <= len(examples[index].augmentations)
        ]
    )


def build_design_matrix(
    views: Sequence[TaskFeatures],
    imputed_row: FloatArray,
    standardiser: Standardiser,
    config: RidgeConfig,
) -> DesignMatrix:
    """Scale the columns so that a block's part in the kernel is its weight, whatever its size."""
    blocks = views[0].blocks
    configured_weights = {"periodicity": config.periodicity_weight} | config.block_weights
    block_weights = [configured_weights.get(block, 1) for block in blocks]
    block_sizes = [len(vector) for vector in blocks.values()]
    block_scales = np.sqrt(np.divide(block_weights, block_sizes), dtype=np.float32)
    return DesignMatrix(views, imputed_row, standardiser, block_scales.repeat(block_sizes))
