import math
from dataclasses import astuple
from itertools import product

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.metrics import cohen_kappa_score

from voiceqa.statistics.ancova import estimate_adjusted_differences
from voiceqa.statistics.bland_altman import compute_limits_of_agreement
from voiceqa.statistics.distributions import compute_f_quantile, compute_t_quantile
from voiceqa.statistics.estimates import compute_effect_size, compute_std, estimate_mean
from voiceqa.statistics.icc import compute_one_way_icc, compute_two_way_icc
from voiceqa.statistics.kappa import compute_weighted_kappa
from voiceqa.statistics.reliability import estimate_intra_rater_icc, group_panel_ratings

# Shrout and Fleiss (1979), table 2: six targets and four raters.
SHROUT_FLEISS = [
    [9, 2, 5, 8],
    [6, 1, 3, 2],
    [8, 4, 6, 8],
    [7, 1, 2, 6],
    [10, 5, 6, 9],
    [6, 2, 4, 7],
]


def test_quantiles_match_scipy():
    degrees = (0.3, 1, 2, 7.5, 233, 50_000)
    for probability, first, second in product((0.025, 0.6, 0.975), degrees, degrees):
        expected = stats.f.ppf(probability, first, second)
        assert compute_f_quantile(probability, first, second) == pytest.approx(expected, rel=1e-7)
    for probability, df in product((0.025, 0.5, 0.975), degrees):
        expected = stats.t.ppf(probability, df)
        assert compute_t_quantile(probability, df) == pytest.approx(expected, rel=1e-7, abs=1e-9)


def test_mean_matches_scipy_and_students_sleep_data():
    differences = [1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4]
    estimate = estimate_mean(differences)
    assert astuple(estimate) == pytest.approx((1.58, 0.7001, 2.4599), abs=1e-4)
    expected = stats.ttest_1samp(differences, 0).confidence_interval()
    assert (estimate.low, estimate.high) == pytest.approx(expected)
    assert compute_std(differences) == pytest.approx(stats.tstd(differences))
    assert compute_effect_size(differences) == pytest.approx(4.0621 / math.sqrt(10), abs=1e-4)
    for constant in ([], [1], [0.1 + 0.2, 0.3, 0.3]):
        assert math.isnan(compute_effect_size(constant))


def test_iccs_match_shrout_and_fleiss():
    """The values are their table 4's, and the intervals are those of R's psych::ICC."""
    one_way = compute_one_way_icc(SHROUT_FLEISS)
    two_way = compute_two_way_icc(SHROUT_FLEISS)
    assert astuple(one_way.single) == pytest.approx((0.17, -0.13, 0.72), abs=0.005)
    assert astuple(one_way.average) == pytest.approx((0.44, -0.88, 0.91), abs=0.005)
    assert astuple(two_way.single) == pytest.approx((0.29, 0.019, 0.76), abs=0.005)
    assert astuple(two_way.average) == pytest.approx((0.62, 0.071, 0.93), abs=0.005)


def test_unbalanced_icc_matches_scipys_anova():
    rng = np.random.default_rng(0)
    targets = [rng.normal(rng.normal(), size=size) for size in rng.integers(1, 6, 30)]
    f_ratio = stats.f_oneway(*targets).statistic
    f_limits = stats.f.ppf([0.975, 0.025], 29, sum(map(len, targets)) - 30)
    expected = 1 - np.array([1, *f_limits]) / f_ratio
    assert astuple(compute_one_way_icc(targets).average) == pytest.approx(expected)


def test_intervals_cover_the_true_icc():
    rng = np.random.default_rng(0)
    one_way_hits = []
    two_way_hits = []
    for _ in range(300):
        table = rng.normal(size=(20, 1)) + rng.normal(size=(20, 4)) * math.sqrt(0.8)
        two_way = compute_two_way_icc(table + rng.normal(size=4) * math.sqrt(0.2)).single
        table += rng.normal(size=table.shape) * math.sqrt(0.2)
        one_way = compute_one_way_icc(
            row[: 1 + index % 4] for index, row in enumerate(table)
        ).single
        one_way_hits.append(one_way.low < 0.5 < one_way.high)
        two_way_hits.append(two_way.low < 0.5 < two_way.high)
    assert [np.mean(one_way_hits), np.mean(two_way_hits)] == pytest.approx([0.95, 0.95], abs=0.035)


@pytest.mark.parametrize("compute_icc", [compute_one_way_icc, compute_two_way_icc])
def test_degenerate_tables_give_nan_or_one(compute_icc):
    for table in ([], [[1, 2]], [[1], [2]], [[0.1] * 3] * 3, [[0, 1], [1, 0]]):
        assert np.isnan(astuple(compute_icc(table).single)).all()
    assert astuple(compute_icc([[0, 0], [3, 3]]).single) == (1, 1, 1)
    rng = np.random.default_rng(0)
    for _ in range(100):
        icc = compute_icc(rng.integers(0, 2, rng.integers(2, 4, 2))).single
        assert math.isnan(icc.value) or icc.low <= icc.high <= 1


def test_intra_rater_icc_uses_only_the_repeated_visits():
    repeated = [(visit, "A", value) for visit, row in enumerate(SHROUT_FLEISS) for value in row]
    ratings = group_panel_ratings([*repeated, ("other", "A", 100), (0, "B", 50)])
    assert estimate_intra_rater_icc(ratings) == compute_one_way_icc(SHROUT_FLEISS)


@pytest.mark.parametrize(("weights", "published"), [("linear", 0.57), ("quadratic", 0.67)])
def test_weighted_kappa_matches_scikit_learn_and_a_published_table(weights, published):
    # Two radiologists' readings of 85 xeromammograms (Boyd et al. 1982), a textbook example.
    counts = np.array([[21, 12, 0, 0], [4, 17, 1, 0], [3, 9, 15, 2], [0, 0, 0, 1]])
    first, second = np.repeat(np.indices(counts.shape).reshape(2, -1), counts.ravel(), axis=1)
    assert compute_weighted_kappa(first, second, weights) == pytest.approx(published, abs=0.005)

    first, second = np.random.default_rng(0).choice([0, 1, 3], (2, 50))  # 2 is unused
    expected = cohen_kappa_score(first, second, labels=range(4), weights=weights)
    assert compute_weighted_kappa(first, second, weights) == pytest.approx(expected)
    assert math.isnan(compute_weighted_kappa([1, 1], [1, 1], weights))
    assert math.isnan(compute_weighted_kappa([], [], weights))


def test_weighted_targets_count_as_their_subject():
    rng = np.random.default_rng(0)
    table = rng.integers(0, 4, (12, 1)) + rng.integers(0, 2, (12, 2))
    counts = rng.integers(1, 5, 12)
    repeated = np.repeat(table, counts, axis=0)
    sample_weight = np.repeat(1 / counts, counts)
    assert astuple(compute_two_way_icc(repeated, sample_weight).single) == pytest.approx(
        astuple(compute_two_way_icc(table).single)
    )
    for weights, name in (("nominal", None), ("quadratic", "quadratic")):
        expected = cohen_kappa_score(*table.T, weights=name, sample_weight=counts)
        assert compute_weighted_kappa(*table.T, weights, counts) == pytest.approx(expected)


def test_ancova_matches_snedecor_and_cochrans_leprosy_trial():
    """The data and the results are those of the example of ANCOVA in SAS's manual of PROC GLM."""
    scores = {
        "A": ([11, 8, 5, 14, 19, 6, 10, 6, 11, 3], [6, 0, 2, 8, 11, 4, 13, 1, 8, 0]),
        "D": ([6, 6, 7, 8, 18, 8, 19, 8, 5, 15], [0, 2, 3, 1, 18, 4, 14, 9, 1, 9]),
        "F": ([16, 13, 11, 9, 21, 16, 12, 12, 7, 12], [13, 10, 18, 5, 23, 12, 5, 16, 1, 20]),
    }
    pairs = {drug: list(zip(*columns, strict=True)) for drug, columns in scores.items()}
    differences = estimate_adjusted_differences(pairs, "F")
    for drug, value, standard_error in (("A", -3.446138, 1.886781), ("D", -3.337167, 1.853866)):
        expected = (value, *stats.t.interval(0.95, 26, value, standard_error))
        assert astuple(differences[drug]) == pytest.approx(expected, abs=1e-5)


def test_unbalanced_ancova_matches_scipys_least_squares():
    rng = np.random.default_rng(0)
    groups = np.repeat([0, 1, 2], [7, 1, 12])
    baselines, outcomes = rng.normal(groups, size=(2, 20))
    design = np.column_stack([groups == 1, groups == 2, baselines, np.ones(20)])
    coefficients, covariance = optimize.curve_fit(
        lambda x, *beta: x @ beta, design, outcomes, np.zeros(4), jac=lambda x, *_: x
    )
    pairs = {
        group: list(zip(baselines[groups == group], outcomes[groups == group], strict=True))
        for group in range(4)
    }
    differences = estimate_adjusted_differences(pairs, 0)
    for index in range(2):
        value = coefficients[index]
        interval = stats.t.interval(0.95, 16, value, math.sqrt(covariance[index, index]))
        assert astuple(differences[index + 1]) == pytest.approx((value, *interval))
    assert np.isnan(astuple(differences[3])).all()


def test_ancova_with_a_constant_baseline_is_a_t_test_or_undefined():
    first, second = [(0.1, 1), (0.1, 2), (0.1, 4)], [(0.1, 0), (0.1, 1)]
    expected = stats.ttest_ind([1, 2, 4], [0, 1]).confidence_interval()
    difference = estimate_adjusted_differences({"a": first, "b": second}, "b")["a"]
    assert (difference.low, difference.high) == pytest.approx(expected)
    for reference in ([], [(2, 0)], [(2, 0), (2, 1)]):
        difference = estimate_adjusted_differences({"a": first, "b": reference}, "b")["a"]
        assert np.isnan(astuple(difference)).all()


def test_limits_of_agreement_match_bland_and_altman():
    """The peak flows are those of their paper of 1986."""
    large = [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427]
    mini = [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451]
    limits = compute_limits_of_agreement(np.subtract(large, mini)[:, None])
    assert (limits.bias.value, limits.std) == pytest.approx((-2.1, 38.8), abs=0.05)
    assert (limits.low, limits.high) == pytest.approx((-78.1, 73.9), abs=0.05)
    expected = stats.ttest_rel(large, mini).confidence_interval()
    assert (limits.bias.low, limits.bias.high) == pytest.approx(expected)
    assert math.isnan(compute_limits_of_agreement([]).bias.value)
    assert math.isnan(compute_limits_of_agreement([[1, 2]]).std)


def test_limits_of_agreement_add_the_variance_components_of_scipys_anova():
    rng = np.random.default_rng(0)
    differences = rng.normal(rng.normal(size=(15, 1)), size=(15, 4))
    within = differences.var(axis=1, ddof=1).mean()
    between = within * (stats.f_oneway(*differences).statistic - 1) / 4
    assert compute_limits_of_agreement(differences).std ** 2 == pytest.approx(between + within)
