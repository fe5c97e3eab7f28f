"""Loss functions, from [batch, outputs] predictions and their labels to a scalar.

Labels are [batch, scales] ratings, with NaN if unrated, or [batch] class indices. A function's
name is its value for `training.loss`.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from voiceqa.plugins import RECIPE_ROOT, load_plugin

Loss = Callable[[Tensor, Tensor], Tensor]


def mae(predicted: Tensor, labels: Tensor) -> Tensor:
    """Compute the mean absolute error over the scales that were rated."""
    return _average_rated((predicted - labels.nan_to_num()).abs(), labels, dim=1).mean()


def mse(predicted: Tensor, labels: Tensor) -> Tensor:
    """Compute the mean squared error over the scales that were rated."""
    return _average_rated((predicted - labels.nan_to_num()).square(), labels, dim=1).mean()


def ccc(predicted: Tensor, labels: Tensor) -> Tensor:
    """Compute one minus Lin's concordance correlation across the batch, averaged over scales."""

    def average_batch(values: Tensor) -> Tensor:
        return _average_rated(values, labels, dim=0)

    rated = labels.nan_to_num()
    covariance = average_batch(predicted * rated) - average_batch(predicted) * average_batch(rated)
    squared_error = average_batch((predicted - rated).square())
    return (squared_error / (squared_error + 2 * covariance + 1e-6)).mean()


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Compute the negative log-likelihood of the true class."""
    return functional.cross_entropy(logits, labels)


def scdw_ce(logits: Tensor, labels: Tensor) -> Tensor:
    """Compute the paper's Equation 1: cross-entropy weighted by the predicted class's distance.

    Its gradient is zero where the predicted class is correct.
    """
    distances = (logits.argmax(1) - labels).abs()
    return (functional.cross_entropy(logits, labels, reduction="none") * distances).mean()


def ordinal(logits: Tensor, labels: Tensor) -> Tensor:
    """Sum the binary cross-entropy of P(class > edge) over the edges between classes."""
    classes = torch.arange(logits.shape[1], device=logits.device)
    edges = classes[:-1, None]
    is_on_label_side = (classes > edges) == (
        labels[:, None, None] > edges
    )  # [batch, edges, classes]
    log_probabilities = logits.log_softmax(1)[:, None].where(is_on_label_side, -torch.inf)
    return -log_probabilities.logsumexp(2).sum(1).mean()


LOSSES = {loss.__name__: loss for loss in (mae, mse, ccc, cross_entropy, scdw_ce, ordinal)}


def get_loss_function(name: str) -> Loss:
    """Return the built-in loss `name`, or load it as a plugin."""
    return LOSSES.get(name) or load_plugin(name, RECIPE_ROOT)


def _average_rated(values: Tensor, labels: Tensor, dim: int) -> Tensor:
    is_rated = ~labels.isnan()
    return (values * is_rated).sum(dim) / is_rated.sum(dim).clamp(min=1)
