"""Convert ratings and scores to class labels and probabilities, and aggregate labels."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray


def to_classes(ratings: ArrayLike, edges: Sequence[float]) -> NDArray[np.intp]:
    """Return each rating's class index. Bins are closed on the right: [0, 1], (1, 2], (2, 3]."""
    return np.digitize(np.asarray(ratings, float), edges, right=True)


def to_probabilities(scores: ArrayLike) -> NDArray[np.floating]:
    """Normalise one-vs-rest scores in [0, 1], of shape (..., classes), to sum to 1."""
    smoothed = np.asarray(scores, float) + 0.01  # additive smoothing: no probability is 0
    return smoothed / smoothed.sum(axis=-1, keepdims=True)


def compute_bin_probabilities(
    rating: float, margin: float, edges: Sequence[float]
) -> NDArray[np.floating]:
    """Compute class probabilities for a rating with a normally distributed error.

    Args:
        rating: The mean of the distribution, in the units of the scale.
        margin: The half-width of its central 90% interval, in the same units.
        edges: The increasing boundaries between the classes.

    Returns:
        The probability mass in each bin, of shape (len(edges) + 1,).
    """
    distribution = NormalDist(rating, max(margin, 1e-6) / NormalDist().inv_cdf(0.95))
    return np.diff([0, *map(distribution.cdf, edges), 1])


def compute_majority_vote(classes: ArrayLike) -> int:
    """Return the most frequent class index.

    A tie is broken by the distance to the mean index, then in favour of the higher index.
    """
    votes = np.asarray(classes, int)
    counts = np.bincount(votes)
    descending_modes = np.flatnonzero(counts == counts.max())[::-1]
    # Multiplied by len(votes), so that the distances are integers and ties are exact.
    distances_to_mean = np.abs(descending_modes * len(votes) - votes.sum())
    return int(descending_modes[distances_to_mean.argmin()])
