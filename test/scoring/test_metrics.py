import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from voiceqa.data.datadir import RATING_COLUMNS
from voiceqa.scoring.agreement import (
    compute_inter_rater_icc,
    compute_intra_rater_icc,
    compute_label_variance,
    make_leave_one_rater_out_samples,
)
from voiceqa.scoring.bootstrap import (
    bootstrap_metric,
    bootstrap_paired_difference,
    bootstrap_roc_curve,
    bootstrap_subgroup_difference,
    compute_metric,
)
from voiceqa.scoring.metrics import METRICS


def bind_average(function, average):
    return lambda x, y: function(x, y, average=average, zero_division=0)


REFERENCES = {
    "mse": metrics.mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "mean_error": lambda x, y: np.mean(y - x),
    "squared_error_sd": lambda x, y: np.std((x - y) ** 2),
    "pcc": lambda x, y: stats.pearsonr(x, y).statistic,
    "srcc": lambda x, y: stats.spearmanr(x, y).statistic,
    "accuracy": metrics.accuracy_score,
    "sensitivity": lambda x, y: np.mean(y[x == 1] == 1),
    "specificity": lambda x, y: np.mean(y[x == 0] == 0),
    "auc": metrics.roc_auc_score,
    **{
        f"{average}_{name}": bind_average(getattr(metrics, f"{name}_score"), average)
        for average in ("macro", "weighted")
        for name in ("precision", "recall", "f1")
    },
}


@pytest.mark.parametrize("name", METRICS)
def test_metrics_equal_scipys_and_scikit_learns_with_ties_and_rare_classes(name):
    rng = np.random.default_rng(0)
    for _ in range(5):
        labels, predicted = rng.choice([0.0, 1, 2, 5], (2, 25), p=[0.5, 0.35, 0.1, 0.05])
        labels = labels.clip(max=1) if name == "auc" else labels
        weights = rng.integers(0, 3, (4, 25))
        expected = [REFERENCES[name](labels.repeat(row), predicted.repeat(row)) for row in weights]
        np.testing.assert_allclose(
            METRICS[name](labels, predicted, weights.astype(float)), expected
        )


def make_samples(predicted, labels=0.0, repeat=1):
    table = pd.DataFrame({"predicted": predicted, "label": labels, "repeat": repeat})
    return table.assign(patient=range(len(table)))


def test_a_constant_has_no_correlation():
    assert str(bootstrap_metric(make_samples([0.1] * 3, [1, 2, 3]), "pcc")) == "-"


def test_the_interval_equals_scipys_and_resamples_patients_not_rows():
    errors = np.random.default_rng(0).normal(size=200)
    estimate = bootstrap_metric(make_samples(errors), "mse")
    expected = stats.bootstrap([errors**2], np.mean, method="percentile", random_state=0)
    assert (estimate.low, estimate.high) == pytest.approx(
        tuple(expected.confidence_interval), rel=0.02
    )
    assert str(bootstrap_metric(pd.concat([make_samples(errors)] * 4), "mse")) == str(estimate)


def test_repeats_are_scored_separately_and_not_as_an_ensemble():
    assert (
        compute_metric(pd.concat([make_samples([1, 1]), make_samples([-1, -3], repeat=2)]), "mse")
        == 3
    )


def test_the_paired_bootstrap_detects_a_small_consistent_gain():
    errors = np.random.default_rng(0).normal(size=50)
    worse = make_samples(errors)
    better = make_samples(0.95 * errors)
    assert bootstrap_metric(better, "mse").high > bootstrap_metric(worse, "mse").value
    assert bootstrap_paired_difference(worse, better[::-1], "mse").low > 0


def test_the_subgroup_difference_resamples_a_patients_visits_together():
    errors = np.random.default_rng(0).normal(size=50)
    before, after = make_samples(errors), make_samples(errors + 0.1)
    assert str(bootstrap_subgroup_difference(after, before, "mean_error")) == "0.100 [0.100, 0.100]"
    other_patients = after.assign(patient=after["patient"] + 50)
    difference = bootstrap_subgroup_difference(other_patients, before, "mean_error")
    assert difference.low < 0 < difference.high


def test_the_roc_curve_equals_scikit_learns_and_its_mean_over_runs_has_their_mean_auc():
    rng = np.random.default_rng(0)
    labels = np.arange(30) % 2
    runs = [
        make_samples(labels, labels).assign(seed=seed, probability=labels + rng.integers(0, 4, 30))
        for seed in (1, 2)
    ]
    rates = np.linspace(0, 1, 102)
    curve, low, high = bootstrap_roc_curve(runs[0], rates)
    x, y, _ = metrics.roc_curve(labels, runs[0]["probability"])
    np.testing.assert_allclose(curve, np.interp(rates, x, y))
    assert low[30] < curve[30] < high[30]
    mean_curve = bootstrap_roc_curve(pd.concat(runs), rates)[0]
    expected = compute_metric(pd.concat(runs), "auc")
    assert np.trapezoid(mean_curve, rates) == pytest.approx(expected, abs=1e-3)


def make_ratings(rows):
    """Make a ratings table from (visit, rater, trial, value) rows."""
    return pd.DataFrame([(visit, "grade", *rest) for visit, *rest in rows], columns=RATING_COLUMNS)


def test_icc_gives_shrout_and_fleisss_example():
    table = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    cells = [(row, column, value) for (row, column), value in np.ndenumerate(table)]
    expected = 1 - 1 / stats.f_oneway(*table).statistic
    assert expected == pytest.approx(0.44, abs=0.005)
    by_rater = make_ratings((visit, rater, 1, value) for visit, rater, value in cells)
    by_trial = make_ratings((visit, 1, trial, value) for visit, trial, value in cells)
    assert compute_inter_rater_icc(by_rater) == pytest.approx(expected)
    assert compute_intra_rater_icc(by_trial) == pytest.approx(expected)


def test_label_variance_and_single_rater_samples_match_a_worked_example():
    table = make_ratings(
        [("v", 1, 1, 0), ("v", 1, 2, 2), ("v", 2, 1, 2), ("v", 3, 1, 3), ("single_rater", 1, 1, 3)]
    )
    # The raters' means are 1, 2 and 3, whose variance is 1.
    assert compute_label_variance(table).to_dict() == {"v": pytest.approx(1 / 3)}
    samples = make_leave_one_rater_out_samples(table)[["predicted", "label"]]
    assert samples.to_numpy().tolist() == [[0, 2.5], [2, 2.5], [2, 2], [3, 1.5]]


def test_seed_variance_widens_the_interval_of_a_difference():
    labels = np.random.default_rng(0).normal(size=200)

    def make_runs(*errors):
        runs = (
            pd.DataFrame({"label": labels, "predicted": labels + error, "seed": seed})
            for seed, error in enumerate(errors)
        )
        return pd.concat(runs).rename_axis("patient").reset_index().assign(repeat=1)

    assert bootstrap_paired_difference(make_runs(0.5), make_runs(0.4), "mse").low > 0
    difference = bootstrap_paired_difference(
        make_runs(0.5, 0.3, 0.45), make_runs(0.4, 0.5, 0.3), "mse"
    )
    assert difference.low < 0 < difference.high
