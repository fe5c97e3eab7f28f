"""Fit the default model in closed form. docs/ridge_equations.md gives the mathematics."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voiceqa.config.ridge import RidgeConfig
from voiceqa.errors import VoiceqaError
from voiceqa.segmentation.types import SPEECH
from voiceqa.systems.conformal import MIN_CALIBRATION_PATIENTS
from voiceqa.systems.predictor import FloatArray
from voiceqa.systems.ridge.condition_fit import ConditionFit, fit_conditions
from voiceqa.systems.ridge.conditions import ConditionEstimator
from voiceqa.systems.ridge.features import POOLED_TASKS, TrainingExample
from voiceqa.systems.ridge.kernel_ridge import IndexArray, Mask
from voiceqa.systems.ridge.model import REGRESSOR_TASKS, RidgeModel, ScaleRanges
from voiceqa.systems.ridge.regressor_fit import RegressorFit, fit_regressor, get_base_regressor
from voiceqa.systems.ridge.task_matrix import SharedKernel, TaskMatrix, build_task_matrix

MIN_RELATIVE_CLASS_FREQUENCY = 0.25  # among the examples with a task, relative to all examples
MAX_MILD_RATING = 1 / 3  # normalised; controls get the mean ratings of the patients up to this
_ESTIMATOR_KEY = "estimator"  # beside the regressors' names


@dataclass(frozen=True)
class _TaskConditions:
    """A task's estimates for its matrix's rows, and the estimator or its dual form."""

    estimates: FloatArray | None = None
    base_estimator: ConditionEstimator | None = None
    fit: ConditionFit | None = None


def fit_ridge_model(
    examples: Sequence[TrainingExample],
    scales: ScaleRanges,
    config: RidgeConfig,
    base_model: RidgeModel | None = None,
    speech_kernel: SharedKernel | None = None,
) -> RidgeModel:
    """Fit a regressor for each set of tasks that enough patients have.

    Args:
        examples: The rated visits and the controls.
        scales: The range of each entry of `TrainingExample.ratings`.
        config: The weights of the tasks, blocks, controls and invariance penalties.
        base_model: A model to adapt. Only its residuals are fitted, and its estimators are kept.
        speech_kernel: A precomputed kernel that includes `examples`, with its standardiser.

    Raises:
        VoiceqaError: No regressor has enough rated patients.
    """
    labels, is_mild = _normalise_labels(examples, scales)
    standardisers = base_model.standardisers if base_model else {}
    kernels = {SPEECH: speech_kernel}
    matrices = {
        task: build_task_matrix(
            examples, task, is_mild, config, standardisers.get(task), kernels.get(task)
        )
        for task in POOLED_TASKS
        if any(task in example.clean for example in examples)
    }
    has_distortions = any(example.distortions for example in examples)
    conditions = {
        task: _estimate_conditions(matrix, task, base_model, has_distortions=has_distortions)
        for task, matrix in matrices.items()
    }
    fits = {}
    for name, tasks in REGRESSOR_TASKS.items():
        if (selected := _select_examples(examples, labels, tasks)) is not None:
            fits[name] = fit_regressor(
                {task: matrices[task] for task in tasks},
                examples,
                selected,
                labels[selected],
                conditions[tasks[0]].estimates,
                config,
                get_base_regressor(base_model, name, scales),
            )
    if not fits:
        raise VoiceqaError(
            f"each scale needs {MIN_CALIBRATION_PATIENTS} rated training patients with speech, or "
            "with a vowel, and a task that only some classes have can't be used"
        )
    return _build_model(scales, matrices, fits, conditions)


def _estimate_conditions(
    matrix: TaskMatrix, task: str, base_model: RidgeModel | None, *, has_distortions: bool
) -> _TaskConditions:
    if base_model and (estimator := base_model.estimators.get(task)):
        estimates = matrix.apply_primal_coef(estimator.float32_weights) + estimator.bias
        return _TaskConditions(estimates, base_estimator=estimator)
    if fit := fit_conditions(matrix, task, has_distortions=has_distortions):
        return _TaskConditions(fit.loo_estimates, fit=fit)
    return _TaskConditions()


def _build_model(
    scales: ScaleRanges,
    matrices: dict[str, TaskMatrix],
    fits: dict[str, RegressorFit],
    conditions: dict[str, _TaskConditions],
) -> RidgeModel:
    """Convert all dual coefficients to weights, with one pass over each task's features."""
    weights_by_task = {}
    estimators = {}
    for task, matrix in matrices.items():
        coefs = {name: fit.dual_coefs[task] for name, fit in fits.items() if task in fit.dual_coefs}
        if condition_fit := conditions[task].fit:
            coefs[_ESTIMATOR_KEY] = condition_fit.dual_coef
        weights_by_task[task] = matrix.to_primal_coef(coefs)
        if condition_fit:
            weights = weights_by_task[task][_ESTIMATOR_KEY].astype(np.float16)
            estimators[task] = ConditionEstimator(weights, condition_fit.bias, condition_fit.limits)
        elif base_estimator := conditions[task].base_estimator:
            estimators[task] = base_estimator
    regressors = {
        name: fit.build_regressor([weights_by_task[task][name] for task in fit.dual_coefs])
        for name, fit in fits.items()
    }
    standardisers = {task: matrix.features.standardiser for task, matrix in matrices.items()}
    return RidgeModel(scales, standardisers, regressors, estimators)


def _normalise_labels(
    examples: Sequence[TrainingExample], scales: ScaleRanges
) -> tuple[FloatArray, Mask]:
    """Return [examples, scales] normalised ratings, and the [examples] mask of mild patients.

    A control gets the mean ratings of the mild patients.
    """
    lowest, highest = np.transpose(list(scales.values()))
    is_control = np.array([example.ratings is None for example in examples])
    ratings = [
        lowest * np.nan if example.ratings is None else example.ratings for example in examples
    ]
    labels = (np.array(ratings) - lowest) / (highest - lowest)
    is_mild = labels[:, 0] <= MAX_MILD_RATING
    if is_control.any():
        if not is_mild.any():
            raise VoiceqaError("controls need some patients in the lowest third of the first scale")
        labels[is_control] = np.nanmean(labels[is_mild], axis=0)
    return labels, is_mild


def _select_examples(
    examples: Sequence[TrainingExample], labels: FloatArray, tasks: Sequence[str]
) -> IndexArray | None:
    """Index the rated examples with all `tasks`, followed by the controls with `tasks[0]`.

    Returns None if a scale has too few patients, or if the tasks are confounded with a class.
    """
    rated = [
        index
        for index, example in enumerate(examples)
        if example.ratings is not None and set(tasks) <= set(example.clean)
    ]
    for column in labels[rated].T:
        patients = {examples[index].patient for index in np.compress(~np.isnan(column), rated)}
        if len(patients) < MIN_CALIBRATION_PATIENTS:
            return None
    if _has_underrepresented_class(labels, rated):
        return None
    controls = [
        index
        for index, example in enumerate(examples)
        if example.ratings is None and tasks[0] in example.clean
    ]
    return np.array(rated + controls)


def _has_underrepresented_class(labels: FloatArray, selected: list[int]) -> bool:
    """Detect selection bias: if only the healthy have a vowel, every vowel is rated healthy."""
    is_one_hot = labels.shape[1] > 1 and np.isin(labels, (0, 1)).all()
    is_rare = labels[selected].mean(axis=0) < MIN_RELATIVE_CLASS_FREQUENCY * labels.mean(axis=0)
    return bool(is_one_hot and is_rare.any())
