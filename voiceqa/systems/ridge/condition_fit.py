"""Fit a task's `ConditionEstimator`: a kernel ridge from each view to its known degradation."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from voiceqa.audio.degradation import Degradation
from voiceqa.systems.predictor import FloatArray
from voiceqa.systems.ridge.conditions import DEGRADATION_NAMES, LIMITS, to_estimates
from voiceqa.systems.ridge.task_matrix import TaskMatrix

ESTIMATOR_ALPHA = 0.15
CLEAN_MARGIN = 1.2  # a limit is at least this times the highest estimate for a clean view


@dataclass(frozen=True)
class ConditionFit:
    dual_coef: FloatArray  # [matrix rows, degradations]
    bias: FloatArray  # [degradations]
    limits: FloatArray  # [degradations]
    loo_estimates: FloatArray  # [matrix rows, degradations], fitted without the row's patient


def fit_conditions(matrix: TaskMatrix, task: str, *, has_distortions: bool) -> ConditionFit | None:
    """Fit on every view in `matrix`. Returns None if none is known to be reverberant.

    Without distortions among the views, the estimator has no data past the limits, and so none.
    """
    degradations = [view.degradation for view in matrix.features.views if view.degradation]
    is_complete = len(degradations) == len(matrix.features.views)  # an older cache has none
    if not (is_complete and any(degradation.reverberation for degradation in degradations)):
        return None
    targets = np.array([to_estimates(degradation) for degradation in degradations])
    bias = targets.mean(axis=0)
    rows = np.arange(len(targets))
    kernel = np.empty((len(rows), len(rows)), np.float32, order="F")
    for row in range(len(rows)):
        kernel[:, row] = matrix.get_kernel_entries(row, rows)
    kernel[rows, rows] += ESTIMATOR_ALPHA
    precision = linalg.inv(kernel, overwrite_a=True, check_finite=False, assume_a="pos")
    dual_coef = precision @ (targets - bias).astype(np.float32)

    loo_estimates = targets.copy()
    for patient in np.unique(matrix.patients):
        is_held_out = matrix.patients == patient
        block = precision[np.ix_(is_held_out, is_held_out)]
        loo_estimates[is_held_out] -= np.linalg.solve(block, dual_coef[is_held_out])

    clean = to_estimates(Degradation())
    limits = np.full(len(DEGRADATION_NAMES), np.inf)
    if has_distortions:
        # A small corpus gives a poor estimator, which must not reject the corpus's own recordings.
        clean_rows = [row for (_, view), row in matrix.row_indices.items() if view == 0]
        floor = clean + CLEAN_MARGIN * (loo_estimates[clean_rows].max(axis=0) - clean)
        limits = np.maximum([getattr(LIMITS[name], task) for name in DEGRADATION_NAMES], floor)
    # The matrix's last row is imputed.
    return ConditionFit(
        np.vstack([dual_coef, 0 * clean]), bias, limits, np.vstack([loo_estimates, clean])
    )
