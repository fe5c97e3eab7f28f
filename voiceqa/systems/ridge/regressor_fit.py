"""Fit and calibrate one regressor, in the dual form."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voiceqa.config.ridge import RidgeConfig
from voiceqa.systems.predictor import FloatArray
from voiceqa.systems.ridge.adaptation import fit_shrinkage
from voiceqa.systems.ridge.calibration import fit_calibration
from voiceqa.systems.ridge.conditions import compute_condition_features
from voiceqa.systems.ridge.features import PooledFeatures, TrainingExample
from voiceqa.systems.ridge.kernel_ridge import (
    ALPHA_GRID,
    IndexArray,
    SampleGroups,
    fit_kernel_ridge,
)
from voiceqa.systems.ridge.model import (
    Calibration,
    QualityFeatures,
    Regressor,
    RidgeModel,
    ScaleRanges,
    blend_fits,
    to_logits,
)
from voiceqa.systems.ridge.task_matrix import TaskMatrix, ViewIndex

BASE_LOGIT_WEIGHT = 0.05  # in the kernel, of a base model's logits as additional features


@dataclass(frozen=True)
class BaseRegressor:
    """The base model's counterpart of the regressor that is being fitted."""

    weights: FloatArray  # [features, fits * base scales]
    bias: FloatArray  # [fits * base scales]
    scale_mapping: FloatArray  # [base scales, scales], 1 where the name and the range are equal

    def get_fit_columns(self, *, is_reverberant: bool) -> slice:
        """Return the columns of the dry or the reverberant fit, which are equal if it has one."""
        count = len(self.scale_mapping)
        return slice(-count, None) if is_reverberant else slice(count)


@dataclass(frozen=True)
class RegressorFit:
    dual_coefs: dict[str, FloatArray]  # by task: [its matrix's rows, fits * scales]
    base_weights: FloatArray  # [features or 1, fits * scales], what a base model contributes
    bias: FloatArray  # [fits * scales]
    calibration: Calibration

    def build_regressor(self, weights_by_task: Sequence[FloatArray]) -> Regressor:
        """Complete the regressor, given the primal form of each of `dual_coefs`."""
        weights = np.vstack(weights_by_task) + self.base_weights
        return Regressor(weights.astype(np.float16), self.bias, self.calibration)


@dataclass(frozen=True)
class _LinearFit:
    dual_coef: FloatArray  # [rows, scales]
    base_weights: FloatArray  # [features or 1, scales]
    bias: FloatArray  # [scales]
    loo_logits: FloatArray  # [rows, scales]


@dataclass(frozen=True)
class _Problem:
    """What a regressor's dry and reverberant fits share."""

    tasks: list[tuple[TaskMatrix, IndexArray, float]]  # each matrix, its rows, and its weight
    labels: FloatArray  # [examples, scales], normalised ratings
    rated_count: int  # the leading examples; the rest are controls
    base: BaseRegressor | None
    base_logits: FloatArray  # [rows, fits * base scales], without the bias

    def solve(self, groups: SampleGroups, *, is_reverberant: bool) -> _LinearFit:
        """Fit the ratings' logits, or their residuals on the base model."""
        base = self.base
        prior = np.zeros((len(groups.source_indices), self.labels.shape[1]))
        if base:
            columns = base.get_fit_columns(is_reverberant=is_reverberant)
            base_logits = self.base_logits[:, columns]
            prior = (base_logits + base.bias[columns]) @ base.scale_mapping

        def get_kernel_row(row: int) -> FloatArray:
            terms = [
                weight * matrix.get_kernel_entries(rows[row], rows)
                for matrix, rows, weight in self.tasks
            ]
            if base:
                terms.append(BASE_LOGIT_WEIGHT * (base_logits @ base_logits[row]))
            return np.sum(terms, axis=0)

        targets = to_logits(self.labels) - prior[: len(self.labels)]
        fit = fit_kernel_ridge(get_kernel_row, targets, groups, ALPHA_GRID)
        if not base:
            return _LinearFit(fit.dual_coef, prior[:1], fit.intercept, fit.loo_predictions)

        rated = slice(self.rated_count)  # the controls' labels are imputed
        is_shared = base.scale_mapping.sum(axis=0) > 0
        shrinkage = fit_shrinkage(
            targets[rated], fit.loo_predictions[rated], prior[rated], is_shared
        )
        dual_coef = shrinkage.residual_weight * fit.dual_coef
        mapping = BASE_LOGIT_WEIGHT * base_logits.T @ dual_coef + base.scale_mapping
        bias = shrinkage.residual_weight * fit.intercept + base.bias[columns] @ base.scale_mapping
        loo_logits = shrinkage.residual_weight * fit.loo_predictions + prior
        return _LinearFit(
            dual_coef,
            base.weights[:, columns] @ mapping,
            bias + shrinkage.offset,
            loo_logits + shrinkage.offset,
        )


def get_base_regressor(
    base_model: RidgeModel | None, name: str, scales: ScaleRanges
) -> BaseRegressor | None:
    """Return the base model's regressor `name`, if it has one."""
    if base_model is None or name not in base_model.regressors:
        return None
    regressor = base_model.regressors[name]
    mapping = [
        [float(base_scale == scale) for scale in scales.items()]
        for base_scale in base_model.scales.items()
    ]
    return BaseRegressor(regressor.float32_weights, regressor.bias, np.array(mapping))


def fit_regressor(
    matrices: dict[str, TaskMatrix],
    examples: Sequence[TrainingExample],
    selected: IndexArray,
    labels: FloatArray,
    estimates: FloatArray | None,
    config: RidgeConfig,
    base: BaseRegressor | None,
) -> RegressorFit:
    """Fit and calibrate one regressor. With `estimates` it gets a second, reverberant fit.

    Args:
        matrices: One for each of the regressor's tasks.
        examples: Those of the matrices.
        selected: Indexes the examples to fit on: the rated ones, and then the controls.
        labels: [selected, scales], normalised ratings.
        estimates: [rows, degradations], the held-out estimates for the first matrix's rows.
        config: The invariance penalties, the weight of the vowel, and the calibration's settings.
        base: The regressor to adapt, if any.
    """
    invariance = config.vowel_invariance if list(matrices) == ["vowel"] else config.invariance
    views, groups = _build_sample_groups(examples, selected, invariance, invariance, config)
    task_weights = [1, config.vowel_weight]
    tasks = [
        (matrix, matrix.find_rows(views), weight)
        for matrix, weight in zip(matrices.values(), task_weights, strict=False)
    ]
    first_matrix, first_rows, _ = tasks[0]
    base_logits = np.zeros((len(views), 0))
    if base:
        weights_by_task = np.split(base.weights, [len(first_matrix.features.column_scales)])
        logits_by_task = [
            matrix.apply_primal_coef(weights)[rows]
            for (matrix, rows, _), weights in zip(tasks, weights_by_task, strict=False)
        ]
        base_logits = np.sum(logits_by_task, axis=0)
    rated_count = sum(examples[index].ratings is not None for index in selected)
    problem = _Problem(tasks, labels, rated_count, base, base_logits)

    fits = [problem.solve(groups, is_reverberant=False)]
    conditions: FloatArray = np.zeros((len(views), 0))
    if estimates is not None:
        estimates = estimates[first_rows]
        conditions = compute_condition_features(estimates, first_matrix.bandwidth_hz[first_rows])
        if config.reverberant_invariance:
            _, reverberant_groups = _build_sample_groups(
                examples, selected, invariance, config.reverberant_invariance, config
            )
            fits.append(problem.solve(reverberant_groups, is_reverberant=True))
    loo_logits = blend_fits(np.hstack([fit.loo_logits for fit in fits]), labels.shape[1], estimates)

    is_rated = groups.source_indices < rated_count  # the controls' labels are imputed
    quality = [matrix.quality[rows[is_rated]].T for matrix, rows, _ in tasks]
    seconds, snr_db, mean_squares = np.stack(quality, axis=2)
    calibration = fit_calibration(
        loo_logits[is_rated],
        labels[:rated_count],
        QualityFeatures(seconds, snr_db, mean_squares, conditions[is_rated]),
        SampleGroups(
            groups.patients[:rated_count],
            groups.source_indices[is_rated],
            groups.sample_weight[is_rated],
        ),
        config,
    )
    dual_coef = np.hstack([fit.dual_coef for fit in fits])
    return RegressorFit(
        dual_coefs={
            task: weight * matrix.sum_by_row(rows, dual_coef)
            for task, (matrix, rows, weight) in zip(matrices, tasks, strict=True)
        },
        base_weights=np.hstack([fit.base_weights for fit in fits]),
        bias=np.hstack([fit.bias for fit in fits]),
        calibration=calibration,
    )


def _build_sample_groups(
    examples: Sequence[TrainingExample],
    selected: IndexArray,
    dry_invariance: float,
    reverberant_invariance: float,
    config: RidgeConfig,
) -> tuple[list[ViewIndex], SampleGroups]:
    """Return the view behind each of a regressor's rows, and the rows' groups and weights."""
    views = [(index, 0) for index in selected.tolist()]
    source_indices = list(range(len(selected)))
    sample_weight = [
        config.control_weight if examples[index].ratings is None else 1 for index in selected
    ]
    for source_index, index in enumerate(selected.tolist()):
        example = examples[index]
        view_weights = [
            (reverberant_invariance if _is_reverberant(view) else dry_invariance)
            / (len(example.augmentations) + 1)
            for view in example.augmentations
        ]
        view_weights += [config.excerpt_invariance / len(example.crops) for _ in example.crops]
        for view_index, view_weight in enumerate(view_weights, 1):
            views.append((index, view_index))
            source_indices.append(source_index)
            sample_weight.append(sample_weight[source_index] * view_weight)
    patients = np.array([examples[index].patient for index in selected])
    return views, SampleGroups(patients, np.array(source_indices), np.array(sample_weight, float))


def _is_reverberant(view: PooledFeatures) -> bool:
    return any(task.degradation and task.degradation.reverberation for task in view.values())
