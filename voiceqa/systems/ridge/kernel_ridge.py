"""Kernel ridge regression with an invariance penalty, and leave-one-patient-out predictions.

The invariance penalty makes the predictions for an example's augmented views agree with the
prediction for the example. docs/ridge_equations.md derives each step, and the tests compare each
with the direct computation.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from voiceqa.systems.predictor import FloatArray

ALPHA_GRID = np.geomspace(0.1, 10, 9)
BIAS_VARIANCE = 10  # a constant in the kernel, which gives the model a nearly free intercept

type Mask = NDArray[np.bool_]
type IndexArray = NDArray[np.intp]
type KernelRowGetter = Callable[[int], FloatArray]


@dataclass(frozen=True)
class SampleGroups:
    """The structure of a kernel's rows: first the clean examples, then their augmented views."""

    patients: np.ndarray  # [examples]: the groups of the leave-one-group-out cross-validation
    source_indices: IndexArray  # [rows]: each row's example
    # [rows]: for an example, the weight of its squared error; for a view, the weight of the
    # squared difference between its prediction and its example's.
    sample_weight: FloatArray

    @property
    def example_count(self) -> int:
        return len(self.patients)


@dataclass(frozen=True)
class KernelFit:
    """A prediction is kernel @ dual_coef + intercept."""

    dual_coef: FloatArray  # [rows, scales]
    intercept: FloatArray  # [scales]
    loo_predictions: FloatArray  # [rows, scales]: each row's prediction, fitted without its patient


def fit_kernel_ridge(
    get_kernel_row: KernelRowGetter, targets: FloatArray, groups: SampleGroups, alphas: FloatArray
) -> KernelFit:
    """Fit kernel ridge regression, selecting alpha for each principal component of the targets.

    Args:
        get_kernel_row: Returns one row of the [rows, rows] kernel, which is never held whole. The
            views are eliminated in its dtype, and the rest of the fit is in float64.
        targets: [examples, scales], with NaN if unrated.
        groups: The example and weight of each row, and the patient of each example.
        alphas: [candidates], ridge penalties. The lowest leave-one-patient-out error selects one.
    """
    mean = np.nanmean(targets, axis=0)
    problem = _ReducedProblem(get_kernel_row, groups)
    dual_coef, loo_errors = np.zeros((2, len(groups.source_indices), targets.shape[1]))
    for example_mask, scale_mask in _group_scales_by_missingness(targets):
        centred = (targets - mean)[np.ix_(example_mask, scale_mask)]
        components = np.linalg.svd(centred, full_matrices=False)[2]
        coef, errors = problem.fit(np.flatnonzero(example_mask), centred @ components.T, alphas)
        dual_coef[:, scale_mask] = coef @ components
        loo_errors[:, scale_mask] = errors @ components

    # Up to here, a view's row represents the difference between the view and its example.
    count = groups.example_count
    view_sources = groups.source_indices[count:]
    np.subtract.at(dual_coef, view_sources, dual_coef[count:].copy())
    intercept = mean + BIAS_VARIANCE * dual_coef.sum(axis=0)
    predictions = problem.example_rows @ dual_coef + intercept
    example_loo = np.where(np.isnan(targets), predictions, targets - loo_errors[:count])
    view_loo = example_loo[view_sources] - loo_errors[count:]
    return KernelFit(dual_coef, intercept, np.vstack([example_loo, view_loo]))


class _ReducedProblem:
    """The problem over the examples alone, with the views eliminated by a Schur complement.

    The difference between a view and its example is a training sample with the target 0.
    """

    def __init__(self, get_kernel_row: KernelRowGetter, groups: SampleGroups) -> None:
        count = groups.example_count
        self.groups = groups
        self.example_rows = np.stack([get_kernel_row(row) for row in range(count)])
        cross_kernel, view_kernel = _build_difference_kernels(
            get_kernel_row, self.example_rows, groups
        )
        # The Cholesky factor, and then its inverse, overwrite `view_kernel`, the largest array.
        factor = linalg.cholesky(view_kernel, lower=True, overwrite_a=True, check_finite=False)
        whitened = linalg.solve_triangular(factor, cross_kernel, lower=True, check_finite=False)
        projection = linalg.solve_triangular(factor, whitened, "T", lower=True, check_finite=False)
        self.kernel = self.example_rows[:, :count].astype(float) - whitened.T @ whitened
        self.kernel += BIAS_VARIANCE
        # [rows, examples]: maps the examples' dual coefficients to those of all rows.
        self.expansion = np.vstack([np.eye(count, dtype=projection.dtype), -projection])

        inverse_factor = linalg.inv(
            factor, overwrite_a=True, check_finite=False, assume_a="lower triangular"
        )
        self.view_precisions = {}  # by patient: a diagonal block of the inverse of `view_kernel`
        view_patients = groups.patients[groups.source_indices[count:]]
        for patient in np.unique(groups.patients):
            columns = inverse_factor[:, view_patients == patient]
            self.view_precisions[patient] = columns.T @ columns

    def fit(
        self, example_indices: IndexArray, targets: FloatArray, alphas: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Fit the [len(example_indices), components] targets.

        Returns the dual coefficients and the leave-one-patient-out errors, both [rows, components].
        """
        sample_weight = self.groups.sample_weight[example_indices]
        patients = self.groups.patients[example_indices]
        is_same_patient = patients[:, None] == patients
        kernel = self.kernel[np.ix_(example_indices, example_indices)]

        def invert_kernel(alpha: float) -> FloatArray:
            return np.linalg.inv(kernel + np.diag(alpha / sample_weight))

        # Approximate errors select alpha: they leave out a patient's examples, but not the views.
        approximate_errors = [
            np.linalg.solve(inverse * is_same_patient, inverse @ targets)[sample_weight == 1]
            for inverse in map(invert_kernel, alphas)
        ]
        alpha_indices = np.square(approximate_errors).mean(axis=1).argmin(axis=0)

        dual_coef, loo_errors = np.zeros((2, len(self.expansion), targets.shape[1]))
        for alpha_index in np.unique(alpha_indices):
            uses_alpha = alpha_indices == alpha_index
            solver = self.expansion[:, example_indices] @ invert_kernel(alphas[alpha_index])
            dual_coef[:, uses_alpha] = solver @ targets[:, uses_alpha]
            for rows, precision in self._iter_patient_blocks(example_indices, solver):
                block = np.ix_(rows, uses_alpha)
                loo_errors[block] = np.linalg.solve(precision, dual_coef[block])
        return dual_coef, loo_errors

    def _iter_patient_blocks(
        self, example_indices: IndexArray, solver: FloatArray
    ) -> Iterator[tuple[IndexArray, FloatArray]]:
        """Yield each patient's rows, and their diagonal block of the full system's inverse."""
        count = self.groups.example_count
        rows = np.concatenate([example_indices, np.arange(count, len(self.expansion))])
        patients = self.groups.patients[self.groups.source_indices[rows]]
        for patient in np.unique(self.groups.patients[example_indices]):
            patient_rows = rows[patients == patient]
            expansion = self.expansion[np.ix_(patient_rows, example_indices)]
            precision = solver[patient_rows] @ expansion.T
            first_view = np.count_nonzero(patient_rows < count)
            precision[first_view:, first_view:] += self.view_precisions[patient]
            yield patient_rows, precision


def _build_difference_kernels(
    get_kernel_row: KernelRowGetter, example_rows: FloatArray, groups: SampleGroups
) -> tuple[FloatArray, FloatArray]:
    """Build the kernels of the differences between each view and its example.

    Returns their kernel with the examples, [views, examples], and their regularised kernel with
    each other, [views, views]. That is in Fortran order, so that LAPACK can overwrite it.
    """
    count = groups.example_count
    view_sources = groups.source_indices[count:]
    view_count = len(view_sources)
    cross_kernel = np.empty((view_count, count), example_rows.dtype)
    view_kernel = np.empty((view_count, view_count), example_rows.dtype, order="F")
    for view, source in enumerate(view_sources):
        difference = get_kernel_row(count + view) - example_rows[source]
        cross_kernel[view] = difference[:count]
        view_kernel[:, view] = difference[count:] - difference[view_sources]
    view_kernel[np.diag_indices(view_count)] += 1 / groups.sample_weight[count:]
    return cross_kernel, view_kernel


def _group_scales_by_missingness(targets: FloatArray) -> Iterator[tuple[Mask, Mask]]:
    """Yield [examples] and [scales] masks for each set of scales with the same rated examples."""
    patterns, pattern_indices = np.unique(~np.isnan(targets.T), axis=0, return_inverse=True)
    for index, example_mask in enumerate(patterns):
        yield example_mask, pattern_indices.ravel() == index
