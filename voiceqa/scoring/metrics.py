"""Weighted metrics, vectorised so that one call scores thousands of bootstrap resamples.

Every metric has the same signature.

Args:
    labels: Ratings or class indices, shape [samples].
    predicted: Predictions in the unit of `labels`, shape [samples].
    weights: Frequency weights, shape [resamples, samples]. A weight of 2 counts a sample twice.

Returns:
    The scores, shape [resamples]. An undefined score, such as a correlation with a constant,
    is NaN.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating]
type Metric = Callable[[FloatArray, FloatArray, FloatArray], FloatArray]


def mse(labels: FloatArray, predicted: FloatArray, weights: FloatArray) -> FloatArray:
    """Compute the mean squared error."""
    return _compute_mean((predicted - labels) ** 2, weights)


def mae(labels: FloatArray, predicted: FloatArray, weights: FloatArray) -> FloatArray:
    """Compute the mean absolute error."""
    return _compute_mean(np.abs(predicted - labels), weights)


def compute_mean_error(
    labels: FloatArray, predicted: FloatArray, weights: FloatArray
) -> FloatArray:
    """Compute the bias, which is positive if the predictions are too high."""
    return _compute_mean(predicted - labels, weights)


def compute_squared_error_std(
    labels: FloatArray, predicted: FloatArray, weights: FloatArray
) -> FloatArray:
    """Compute the standard deviation of the squared errors: the ± after the paper's MSEs."""
    deviations = (predicted - labels) ** 2 - mse(labels, predicted, weights)[:, None]
    return np.sqrt(_compute_mean(deviations**2, weights))


def pcc(labels: FloatArray, predicted: FloatArray, weights: FloatArray) -> FloatArray:
    """Compute Pearson's correlation coefficient."""
    x = labels - _compute_mean(labels, weights)[:, None]
    y = predicted - _compute_mean(predicted, weights)[:, None]
    x_variance = _compute_mean(x * x, weights)
    y_variance = _compute_mean(y * y, weights)
    is_defined = np.minimum(x_variance, y_variance) > 1e-20
    std_product = np.where(is_defined, np.sqrt(x_variance * y_variance), np.nan)
    return _compute_mean(x * y, weights) / std_product


def srcc(labels: FloatArray, predicted: FloatArray, weights: FloatArray) -> FloatArray:
    """Compute Spearman's rank correlation coefficient."""
    return pcc(_compute_ranks(labels, weights), _compute_ranks(predicted, weights), weights)


def compute_accuracy(labels: FloatArray, predicted: FloatArray, weights: FloatArray) -> FloatArray:
    """Compute the fraction of correct classifications."""
    return _compute_mean((labels == predicted).astype(float), weights)


def compute_recall(
    labels: FloatArray, predicted: FloatArray, weights: FloatArray, class_index: int
) -> FloatArray:
    """Compute one class's recall: the sensitivity for class 1, the specificity for class 0."""
    return compute_accuracy(labels, predicted, weights * (labels == class_index))


def compute_auc(labels: FloatArray, probabilities: FloatArray, weights: FloatArray) -> FloatArray:
    """Compute the area under the ROC curve from the `probabilities` of class 1, by rank sums."""
    ranks = _compute_ranks(probabilities, weights)
    positive_rank = _compute_mean(ranks, weights * (labels == 1))
    negative_rank = _compute_mean(ranks, weights * (labels == 0))
    return 0.5 + (positive_rank - negative_rank) / weights.sum(axis=1)


def compute_roc_curve(
    labels: FloatArray,
    probabilities: FloatArray,
    weights: FloatArray,
    false_positive_rates: FloatArray,
) -> FloatArray:
    """Compute the true positive rate at each of `false_positive_rates`: [resamples, rates].

    Tied `probabilities` give a diagonal segment, so the area under the curve is `compute_auc`.
    """
    order = np.argsort(-probabilities)
    _, tie_starts = np.unique(-probabilities[order], return_index=True)
    false_counts, true_counts = (
        np.add.reduceat((weights * (labels == label))[:, order], tie_starts, axis=1).cumsum(axis=1)
        for label in (0, 1)
    )
    curves = np.full((len(weights), len(false_positive_rates)), np.nan)
    for index in np.flatnonzero(false_counts[:, -1] * true_counts[:, -1]):
        x, y = (
            np.append(0, counts[index]) / counts[index, -1]
            for counts in (false_counts, true_counts)
        )
        curves[index] = np.interp(false_positive_rates, x, y)
    return curves


def compute_class_average(
    labels: FloatArray, predicted: FloatArray, weights: FloatArray, score: str, average: str
) -> FloatArray:
    """Average a per-class `score` (precision, recall or f1), with `average` macro or weighted."""
    classes = np.union1d(labels, predicted)
    is_label = labels[:, None] == classes
    is_predicted = predicted[:, None] == classes
    support = weights @ is_label
    predicted_count = weights @ is_predicted
    true_positives = weights @ (is_label & is_predicted)
    total_count = support + predicted_count
    denominator = {"precision": predicted_count, "recall": support, "f1": total_count / 2}[score]
    scores = np.divide(
        true_positives, denominator, out=np.zeros(true_positives.shape), where=denominator > 0
    )
    class_weights = support if average == "weighted" else (total_count > 0).astype(float)
    return _compute_mean(scores, class_weights)


# The keys are values in scores.csv and conf/tables.yaml.
METRICS: dict[str, Metric] = {
    "mse": mse,
    "mae": mae,
    "mean_error": compute_mean_error,
    "squared_error_sd": compute_squared_error_std,
    "pcc": pcc,
    "srcc": srcc,
    "accuracy": compute_accuracy,
    "sensitivity": partial(compute_recall, class_index=1),
    "specificity": partial(compute_recall, class_index=0),
    "auc": compute_auc,
    **{
        f"{average}_{score}": partial(compute_class_average, score=score, average=average)
        for average in ("macro", "weighted")
        for score in ("precision", "recall", "f1")
    },
}


def _compute_mean(values: FloatArray, weights: FloatArray) -> FloatArray:
    total_weight = weights.sum(axis=1)
    return (values * weights).sum(axis=1) / np.where(total_weight > 0, total_weight, np.nan)


def _compute_ranks(values: FloatArray, weights: FloatArray) -> FloatArray:
    """Rank `values` within each resample, up to a constant. Ties get their mean rank."""
    order = np.argsort(values)
    _, tie_starts, tie_indices = np.unique(values[order], return_index=True, return_inverse=True)
    tie_weights = np.add.reduceat(weights[:, order], tie_starts, axis=1)
    return (tie_weights.cumsum(axis=1) - tie_weights / 2)[:, tie_indices[np.argsort(order)]]
