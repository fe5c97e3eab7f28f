import numpy as np
import pytest
from sklearn.linear_model import Ridge

from voiceqa.scoring import feature_selection
from voiceqa.scoring.feature_selection import predict_with_nested_selection

PATIENTS = np.arange(60).astype(str)


def test_informative_features_are_selected_despite_missing_and_constant_columns():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(80, 100))
    y = x[:, [7]] + x[:, [42]]
    x[:, 0] = 0.1
    x[:, 1] = np.nan
    x[::9, 7] = np.nan
    result = predict_with_nested_selection(x[:60], y[:60], PATIENTS, x[60:], None)
    assert sorted(result.feature_indices) == [7, 42]
    assert np.corrcoef(result.predictions[:, 0], y[60:, 0])[0, 1] > 0.9
    capped = predict_with_nested_selection(x[:60], y[:60], PATIENTS, x[60:], max_features=1)
    assert len(capped.feature_indices) == 1


def test_predictions_equal_scikit_learns_ridge_on_the_selected_features(monkeypatch):
    monkeypatch.setattr(feature_selection, "ALPHAS", np.array([3.0]))
    rng = np.random.default_rng(0)
    x = rng.normal(5, 2, size=(70, 6))
    y = x[:, :3].sum(axis=1, keepdims=True) + rng.normal(size=(70, 1))
    result = predict_with_nested_selection(x[:60], y[:60], PATIENTS, x[60:], None)
    z = np.arcsinh((x - x[:60].mean(axis=0)) / x[:60].std(axis=0))[:, result.feature_indices]
    expected = Ridge(alpha=3).fit(z[:60], y[:60, 0]).predict(z[60:])
    assert result.predictions[:, 0] == pytest.approx(expected)


def test_inner_folds_keep_a_patients_visits_together():
    """Folds by visit would reward all 64 features, which memorise each patient's duplicate."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 64)).repeat(2, axis=0)
    y = rng.normal(size=(30, 1)).repeat(2, axis=0)
    training_errors = [
        np.mean((predict_with_nested_selection(x, y, groups, x, None).predictions - y) ** 2)
        for groups in (PATIENTS[:30].repeat(2), PATIENTS)
    ]
    assert training_errors[0] > 5 * training_errors[1]
