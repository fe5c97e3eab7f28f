"""The batched float32 fit, against the in-memory float64 computation."""

import tracemalloc

import numpy as np
import pytest

from voiceqa.config.ridge import RidgeConfig
from voiceqa.data.feature_cache import ArkCache
from voiceqa.systems.ridge import design_matrix, fit, regressor_fit
from voiceqa.systems.ridge.cache import LazyBlocks
from voiceqa.systems.ridge.features import POOLED_TASKS, TaskFeatures, TrainingExample
from voiceqa.systems.ridge.kernel_ridge import BIAS_VARIANCE
from voiceqa.systems.ridge.model import ARCSINH_GAIN, to_logits, to_normalised_ratings

ALPHA = 0.3
MAX_GRADE = 3
SCALES = {"grade": (0, MAX_GRADE)}
PATIENT_COUNT = 20
CONTROL_COUNT = 4


def make_examples(feature_count):
    """Make examples with two augmentations and one crop. The controls have no vowel."""
    rng = np.random.default_rng(0)
    examples = []
    for index in range(PATIENT_COUNT + CONTROL_COUNT):
        is_control = index >= PATIENT_COUNT
        grade = 0.3 if is_control else rng.uniform(0, MAX_GRADE)
        views = [{} for _ in range(4)]
        for task in POOLED_TASKS[:1] if is_control else POOLED_TASKS:
            centre = rng.normal(20 + grade, 1, feature_count)
            for view in views:
                blocks = {"activations": rng.normal(centre, 0.5).astype(np.float32)}
                view[task] = TaskFeatures(blocks, seconds=10, snr_db=40)
        ratings = None if is_control else np.array([grade])
        examples.append(TrainingExample(str(index), ratings, views[0], views[1:3], views[3:]))
    return examples


def standardise_task(examples, task, is_mild):
    """Return [examples, views, features], with the mild patients' mean for a missing task."""
    examples_with_task = [example for example in examples if task in example.clean]
    vectors = np.array(
        [[view[task].vector for view in example.views] for example in examples_with_task], float
    )
    uncropped = vectors[:, :3]
    z_scores = (vectors - uncropped.mean(axis=(0, 1))) / (uncropped.std(axis=(0, 1)) + 1e-4)
    features = np.arcsinh(ARCSINH_GAIN * z_scores)
    mild_mean = features[:PATIENT_COUNT][is_mild, 0].mean(axis=0)
    return np.vstack([features, np.tile(mild_mean, (len(examples) - len(features), 4, 1))])


def solve_primal(features, labels, prior_variances, config):
    """Minimise the loss in docs/ridge_equations.md, and return the weights and the bias."""
    example_weights = np.repeat([1, config.control_weight], [PATIENT_COUNT, CONTROL_COUNT])
    view_weights = [1 / ALPHA, *[config.invariance / 3] * 2, config.excerpt_invariance]
    sample_weight = np.outer(example_weights, view_weights).ravel()
    design = np.pad(features, [(0, 0), (0, 0), (0, 1)], constant_values=1)
    design[:, 1:] -= design[:, :1]
    design = design.reshape(len(sample_weight), -1)
    logits = to_logits(labels)
    targets = np.outer(logits - logits.mean(), [1, 0, 0, 0]).ravel()
    gram = design.T * sample_weight @ design + np.diag(1 / np.r_[prior_variances, BIAS_VARIANCE])
    coef = np.linalg.solve(gram, design.T @ (sample_weight * targets))
    return coef[:-1], coef[-1] + logits.mean()


@pytest.mark.parametrize("invariance", [3, 1000])
@pytest.mark.parametrize(("batch_rows", "panel_rows"), [(1, 1), (7, 30), (200, 200)])
def test_the_weights_and_ratings_equal_the_primal_solution(
    monkeypatch, batch_rows, panel_rows, invariance
):
    monkeypatch.setattr(design_matrix, "BATCH_ROWS", batch_rows)
    monkeypatch.setattr(design_matrix, "PANEL_ROWS", panel_rows)
    monkeypatch.setattr(regressor_fit, "ALPHA_GRID", np.array([ALPHA]))
    feature_count = 60
    examples = make_examples(feature_count)
    config = RidgeConfig(invariance=invariance, control_weight=0.5)
    regressor = fit.fit_ridge_model(examples, SCALES, config).regressors["both"]

    labels = np.array([example.ratings[0] / MAX_GRADE for example in examples[:PATIENT_COUNT]])
    is_mild = labels <= fit.MAX_MILD_RATING
    labels = np.r_[labels, np.full(CONTROL_COUNT, labels[is_mild].mean())]
    features = np.dstack([standardise_task(examples, task, is_mild) for task in POOLED_TASKS])
    prior_variances = np.repeat([1, config.vowel_weight], feature_count) / feature_count
    weights, bias = solve_primal(features, labels, prior_variances, config)

    actual_weights = regressor.float32_weights[:, 0]
    np.testing.assert_allclose(actual_weights, weights, atol=1e-3 * np.abs(weights).max())
    np.testing.assert_allclose(
        MAX_GRADE * to_normalised_ratings(features @ actual_weights + regressor.bias),
        MAX_GRADE * to_normalised_ratings(features @ weights + bias),
        atol=1e-3,
    )


@pytest.mark.slow
def test_the_fit_holds_only_a_fraction_of_the_cached_features_in_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(design_matrix, "BATCH_ROWS", 4)
    monkeypatch.setattr(design_matrix, "PANEL_ROWS", 16)
    examples = make_examples(feature_count=10_000)
    ark_cache = ArkCache(tmp_path / "features", {}, compress=False)
    shard = {}
    for index, view in enumerate(view for example in examples for view in example.views):
        for task, features in view.items():
            shard[f"{index}-{task}-activations"] = features.vector
            blocks = LazyBlocks(ark_cache, f"{index}-{task}", ["activations"])
            view[task] = TaskFeatures(blocks, features.seconds, features.snr_db)
    ark_cache.write_shard(shard)

    tracemalloc.start()
    try:
        fit.fit_ridge_model(examples, SCALES, RidgeConfig())
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 0.4 * sum(vector.nbytes for vector in shard.values())
