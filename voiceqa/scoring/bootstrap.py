"""Scores with 95% confidence intervals, by a percentile cluster bootstrap over patients.

`samples` is a table with the columns `patient`, `repeat`, `label` and `predicted`, and optionally
`seed`, `weight` and, for the AUC, `probability`. `metric` is a key of `METRICS`. A patient is
resampled with all of their rows, and a score is the mean over the repeats and seeds. The seeds
are resampled too, so that an interval includes the seed variance.
"""

from collections import defaultdict
from dataclasses import astuple, dataclass
from functools import partial

import numpy as np
import pandas as pd

from voiceqa.scoring.metrics import METRICS, FloatArray, Metric, compute_roc_curve

RESAMPLE_COUNT = 2000


@dataclass(frozen=True)
class IntervalEstimate:
    """A point estimate with the bounds of its 95% confidence interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if np.isnan(self.value):
            return "-"
        if np.isnan(self.low):
            return f"{self.value:.3f}"
        return f"{self.value:.3f} [{self.low:.3f}, {self.high:.3f}]"


def compute_metric(samples: pd.DataFrame, metric: str) -> float:
    """Compute the point estimate of `metric` on `samples`."""
    return float(_compute_scores(samples, metric, resample_count=0)[0])


def bootstrap_metric(samples: pd.DataFrame, metric: str) -> IntervalEstimate:
    """Compute `metric` on `samples`, with its 95% confidence interval."""
    return _summarise_scores(_compute_scores(samples, metric, RESAMPLE_COUNT))


def bootstrap_paired_difference(
    first: pd.DataFrame, second: pd.DataFrame, metric: str
) -> IntervalEstimate:
    """Compute `metric` on `first` minus `metric` on `second`, with its 95% confidence interval.

    Both tables must hold the same patients. They are scored on the same resamples of patients,
    so the variance between patients cancels. Their seeds are resampled independently, since the
    seeds of two models are unrelated.
    """
    assert set(first["patient"]) == set(second["patient"])
    first_scores = _compute_scores(first, metric, RESAMPLE_COUNT, rng_stream=0)
    second_scores = _compute_scores(second, metric, RESAMPLE_COUNT, rng_stream=1)
    return _summarise_scores(first_scores - second_scores)


def bootstrap_subgroup_difference(
    first: pd.DataFrame, second: pd.DataFrame, metric: str
) -> IntervalEstimate:
    """Compute `metric` on `first` minus `metric` on `second`, two disjoint parts of one table.

    The whole table's patients and seeds are resampled, since a patient may have visits in both.
    """
    samples = pd.concat([first, second])
    is_first = np.arange(len(samples)) < len(first)
    first_scores, second_scores = (
        _compute_scores(samples.assign(weight=mask.astype(float)), metric, RESAMPLE_COUNT)
        for mask in (is_first, ~is_first)
    )
    return _summarise_scores(first_scores - second_scores)


def bootstrap_roc_curve(samples: pd.DataFrame, false_positive_rates: FloatArray) -> FloatArray:
    """Return true positive rates with pointwise 95% bounds: shape [(value, low, high), rates]."""
    compute_curve = partial(compute_roc_curve, false_positive_rates=false_positive_rates)
    curves = _average_seeds(_score_runs(samples, compute_curve, "probability", RESAMPLE_COUNT))
    return np.transpose([astuple(_summarise_scores(scores)) for scores in curves.T])


def compute_seed_std(samples: pd.DataFrame, metric: str) -> float:
    """Compute the standard deviation of `metric` over the seeds. It is NaN for a single seed."""
    scores_by_seed = _compute_scores_by_seed(samples, metric, resample_count=0)
    return float(pd.Series(scores_by_seed[:, 0]).std())


def _compute_scores(
    samples: pd.DataFrame, metric: str, resample_count: int, rng_stream: int = 0
) -> FloatArray:
    """Return the point estimate, followed by each resample's score: shape [1 + resample_count].

    `rng_stream` selects the random stream that resamples the seeds.
    """
    return _average_seeds(_compute_scores_by_seed(samples, metric, resample_count), rng_stream)


def _average_seeds(scores_by_seed: FloatArray, rng_stream: int = 0) -> FloatArray:
    """Reduce [seeds, 1 + resamples, ...] over all seeds, and then over each resample's seeds."""
    seed_count = len(scores_by_seed)
    resample_count = scores_by_seed.shape[1] - 1
    # Drawing n - 1 of n seeds makes the bootstrap variance of their mean unbiased.
    draw_count = max(1, seed_count - 1)
    uniform = np.full(seed_count, 1 / seed_count)
    draws = np.random.default_rng([1, rng_stream]).multinomial(draw_count, uniform, resample_count)
    seed_weights = np.vstack([uniform, draws / draw_count])
    return np.einsum("rs,sr...->r...", seed_weights, scores_by_seed)


def _compute_scores_by_seed(samples: pd.DataFrame, metric: str, resample_count: int) -> FloatArray:
    column = "probability" if metric == "auc" else "predicted"
    return _score_runs(samples, METRICS[metric], column, resample_count)


def _score_runs(
    samples: pd.DataFrame, compute_scores: Metric, column: str, resample_count: int
) -> FloatArray:
    """Score `column`, and average over the repeats: shape [seeds, 1 + resample_count, ...]."""
    patient_indices, patients = pd.factorize(samples["patient"], sort=True)
    patient_count = len(patients)
    uniform = np.full(patient_count, 1 / patient_count)
    draws = np.random.default_rng(0).multinomial(patient_count, uniform, resample_count)
    patient_weights = np.vstack([np.ones(patient_count), draws])
    sample_weights = np.asarray(samples.get("weight", np.ones(len(samples))))
    labels = samples["label"].to_numpy(float)
    predicted = samples[column].to_numpy(float)
    scores_by_seed = defaultdict(list)
    runs = samples.assign(seed=samples.get("seed", 1)).groupby(["seed", "repeat"])
    for (seed, _), rows in runs.indices.items():
        weights = patient_weights[:, patient_indices[rows]] * sample_weights[rows]
        scores_by_seed[seed].append(compute_scores(labels[rows], predicted[rows], weights))
    return np.array([np.mean(scores, axis=0) for scores in scores_by_seed.values()])


def _summarise_scores(scores: FloatArray) -> IntervalEstimate:
    resample_scores = scores[1:][~np.isnan(scores[1:])]
    if len(resample_scores) == 0:
        return IntervalEstimate(float(scores[0]), np.nan, np.nan)
    low, high = np.percentile(resample_scores, [2.5, 97.5])
    return IntervalEstimate(float(scores[0]), float(low), float(high))
