"""Ridge regression on the best-correlated features, with both selected by cross-validation.

Every step sees only the rows that it is given for training, so a call on a fold's training
patients is nested within that fold.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voiceqa.scoring.metrics import FloatArray

ALPHAS = np.geomspace(0.1, 1e4, 11)
INNER_FOLD_COUNT = 5
MIN_PATIENT_COUNT = 2  # for the inner cross-validation


@dataclass(frozen=True)
class SelectionResult:
    predictions: FloatArray  # [test rows, outputs]
    feature_indices: NDArray[np.intp]  # of the selected columns, from the best-correlated on


def predict_with_nested_selection(
    x_train: FloatArray,
    y_train: FloatArray,
    groups: NDArray[np.str_],
    x_test: FloatArray,
    max_features: int | None,
) -> SelectionResult:
    """Select the feature count and `alpha` by the inner folds' squared error, refit and predict.

    Args:
        x_train: Features, shape [rows, features]. NaN is a missing value.
        y_train: Ratings or one-hot classes, shape [rows, outputs].
        groups: Each row's patient, shape [rows], with at least `MIN_PATIENT_COUNT` distinct ones.
        x_test: Features, shape [test rows, features].
        max_features: The upper limit of the feature count, if any.
    """
    from sklearn.model_selection import GroupKFold  # a slow import, often unused

    limit = min(x_train.shape[1], max_features or x_train.shape[1])
    feature_counts = sorted({*(2**power for power in range(limit.bit_length())), limit})
    squared_errors = np.zeros((len(feature_counts), len(ALPHAS)))
    splitter = GroupKFold(min(INNER_FOLD_COUNT, len(set(groups))), shuffle=True, random_state=0)
    for train, validation in splitter.split(x_train, groups=groups):
        predictions, _ = _predict_grid(
            x_train[train], y_train[train], x_train[validation], feature_counts
        )
        squared_errors += ((predictions - y_train[validation]) ** 2).sum(axis=(2, 3))
    count_index, alpha_index = np.unravel_index(squared_errors.argmin(), squared_errors.shape)
    feature_count = feature_counts[count_index]
    predictions, ranking = _predict_grid(x_train, y_train, x_test, [feature_count])
    return SelectionResult(predictions[0, alpha_index], ranking[:feature_count])


def _predict_grid(
    x_train: FloatArray, y_train: FloatArray, x_test: FloatArray, feature_counts: list[int]
) -> tuple[FloatArray, NDArray[np.intp]]:
    """Return predictions [feature counts, alphas, test rows, outputs], and the features' ranking.

    One SVD serves all of `ALPHAS`, which keeps leave-one-patient-out affordable.
    """
    x_train, x_test = _standardise_features(x_train, x_test)
    intercept = y_train.mean(axis=0)
    y_centred = y_train - intercept
    # Proportional to the squared correlation with a rating, or with the indicator of two classes.
    relevance = ((x_train.T @ y_centred) ** 2).sum(axis=1) / ((x_train**2).sum(axis=0) + 1e-9)
    ranking = np.argsort(-relevance, kind="stable")
    predictions = []
    for feature_count in feature_counts:
        columns = ranking[:feature_count]
        u, singular_values, vt = np.linalg.svd(x_train[:, columns], full_matrices=False)
        shrinkage = singular_values / (singular_values**2 + ALPHAS[:, None])
        coefficients = shrinkage[:, :, None] * (u.T @ y_centred)  # [alphas, components, outputs]
        predictions.append(intercept + (x_test[:, columns] @ vt.T) @ coefficients)
    return np.clip(predictions, y_train.min(), y_train.max()), ranking


def _standardise_features(x_train: FloatArray, x_test: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Standardise by `x_train`, impute its mean, compress outliers with arcsinh, and centre."""
    observed = np.ma.masked_invalid(x_train)
    mean = observed.mean(axis=0).filled(np.nan)
    # A column that is constant or missing in `x_train` becomes 0.
    is_varying = (observed.max(axis=0) > observed.min(axis=0)).filled(fill_value=False)
    std = np.where(is_varying, observed.std(axis=0).filled(np.nan), np.nan)
    x_train, x_test = (np.arcsinh(np.nan_to_num((x - mean) / std)) for x in (x_train, x_test))
    centre = x_train.mean(axis=0)
    return x_train - centre, x_test - centre
