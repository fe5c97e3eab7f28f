"""Each closed form in docs/ridge_equations.md, against the direct computation."""

import numpy as np
import pytest

from voiceqa.systems.conformal import compute_conformal_quantile
from voiceqa.systems.ridge.adaptation import fit_shrinkage
from voiceqa.systems.ridge.calibration import fit_two_sided_factors, make_landmarks
from voiceqa.systems.ridge.kernel_ridge import BIAS_VARIANCE, SampleGroups, fit_kernel_ridge
from voiceqa.systems.ridge.model import INTERVAL_KNOTS, compute_rbf_kernel

ALPHA = 0.7


def solve_primal(features, targets, groups, used):
    """Minimise the primal loss over the examples in the mask `used`, and predict all rows."""
    count = groups.example_count
    rows = used[groups.source_indices]
    inputs = np.column_stack([features, np.full(len(features), np.sqrt(BIAS_VARIANCE))])
    design = np.vstack([inputs[:count], inputs[count:] - inputs[groups.source_indices[count:]]])
    responses = np.pad(targets - np.nanmean(targets), (0, len(design) - count))
    sample_weight = groups.sample_weight / np.where(np.arange(len(design)) < count, ALPHA, 1)
    rows &= ~np.isnan(responses)
    weighted = design[rows].T * sample_weight[rows]
    gram = weighted @ design[rows] + np.eye(inputs.shape[1])
    return np.nanmean(targets) + inputs @ np.linalg.solve(gram, weighted @ responses[rows])


@pytest.mark.parametrize("view_count", [0, 30])
def test_the_fit_and_the_loo_predictions_equal_the_primal_solution(view_count):
    rng = np.random.default_rng(0)
    example_count = 14
    features = rng.normal(size=(example_count + view_count, 25))
    targets = rng.normal(size=(example_count, 3))
    targets[2, 0] = np.nan
    source_indices = np.r_[np.arange(example_count), rng.integers(example_count, size=view_count)]
    weights = np.r_[np.ones(example_count - 3), [0.3] * 3, rng.uniform(0.5, 5, view_count)]
    groups = SampleGroups(rng.integers(7, size=example_count), source_indices, weights)
    kernel = features @ features.T
    fit = fit_kernel_ridge(lambda row: kernel[row], targets, groups, np.array([ALPHA]))

    for scale, column in enumerate(targets.T):
        expected = solve_primal(features, column, groups, np.ones(example_count, bool))
        np.testing.assert_allclose((kernel @ fit.dual_coef + fit.intercept)[:, scale], expected)
        for is_held_out in groups.patients == np.unique(groups.patients)[:, None]:
            rows = (is_held_out & ~np.isnan(column))[source_indices]
            expected = solve_primal(features, column, groups, ~is_held_out)
            np.testing.assert_allclose(fit.loo_predictions[rows, scale], expected[rows], atol=1e-9)


def test_the_nystroem_approximation_is_close_to_the_exact_kernel():
    rng = np.random.default_rng(1)
    ratings = (rng.random((50, 1)) * 0.9 + rng.normal(0, 0.06, (50, 11))).clip(0, 1)
    landmarks = make_landmarks(11)
    kernel_values = compute_rbf_kernel(ratings, landmarks)
    nystroem = kernel_values @ np.linalg.solve(
        compute_rbf_kernel(landmarks, landmarks), kernel_values.T
    )
    assert np.abs(nystroem - compute_rbf_kernel(ratings, ratings)).mean() < 0.01


@pytest.mark.parametrize("sample_count", [19, 200])
def test_the_conformal_quantile_has_90_percent_coverage(sample_count):
    errors = np.random.default_rng(2).standard_t(3, size=(sample_count + 1, 5000))
    covered = np.abs(errors[-1]) <= compute_conformal_quantile(errors[:-1])
    assert covered.mean() == pytest.approx(0.9, abs=0.015)


def test_two_sided_factors_follow_a_bias_that_grows_with_the_rating():
    rng = np.random.default_rng(0)
    ratings = rng.random((4000, 1))
    errors = rng.normal(ratings**2, 0.5)
    below, above = (
        np.interp(ratings, INTERVAL_KNOTS, factors[:, 0])
        for factors in fit_two_sided_factors(errors, ratings, patient_count=4000)
    )
    for rows in (ratings < 0.5, ratings >= 0.5):
        assert (errors < -below)[rows].mean() == pytest.approx(0.05, abs=0.025)
        assert (errors > above)[rows].mean() == pytest.approx(0.05, abs=0.025)


def test_shrinkage_removes_only_uninformative_residuals():
    rng = np.random.default_rng(0)
    residuals, noise = rng.normal(size=(2, 40, 200))
    errors = 0.5 * noise + np.repeat([0, 1], 100) * residuals
    shrinkage = fit_shrinkage(errors, residuals, 0 * errors, np.ones(200, bool))
    assert np.median(shrinkage.residual_weight[:100]) == 0
    assert shrinkage.residual_weight[100:].min() > 0.7
