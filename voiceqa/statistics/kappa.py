"""Cohen's weighted kappa."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

type KappaWeights = Literal["nominal", "linear", "quadratic"]

_DISTANCES: dict[str, Callable[[NDArray[np.floating]], NDArray[np.floating]]] = {
    "nominal": lambda gaps: np.abs(np.sign(gaps)),
    "linear": np.abs,
    "quadratic": np.square,
}


def compute_weighted_kappa(
    first: ArrayLike,
    second: ArrayLike,
    weights: KappaWeights = "quadratic",
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the agreement beyond chance of two sets of ratings.

    Args:
        first: The categories as numbers, shape [targets]. A disagreement is weighted by the
            difference of the numbers, so a category that nobody used still counts as a step.
        second: The other ratings of the same targets, shape [targets].
        weights: Whether that difference is absolute or squared. `nominal` ignores its size.
        sample_weight: The weight of each target, shape [targets].

    Returns:
        NaN with fewer than two targets, or if all ratings are equal.
    """
    pairs = np.array([first, second], float)
    if pairs.shape[1] < 2:
        return math.nan
    counts = np.ones(pairs.shape[1]) if sample_weight is None else np.asarray(sample_weight, float)
    first_values, first_indices = np.unique(pairs[0], return_inverse=True)
    second_values, second_indices = np.unique(pairs[1], return_inverse=True)
    distances = _DISTANCES[weights](first_values[:, None] - second_values)
    expected = np.bincount(first_indices, counts) @ distances @ np.bincount(second_indices, counts)
    observed = counts @ distances[first_indices, second_indices]
    return float(1 - observed * counts.sum() / expected) if expected else math.nan
