"""The condition estimators, the blend of two fits and the shared kernel, on synthetic features."""

from dataclasses import replace

import numpy as np
import pytest

from voiceqa.audio.degradation import Degradation
from voiceqa.config.ridge import RidgeConfig
from voiceqa.systems.ridge import training_data
from voiceqa.systems.ridge.conditions import LIMITS, REVERBERATION, to_estimates
from voiceqa.systems.ridge.features import TaskFeatures, TrainingExample
from voiceqa.systems.ridge.fit import fit_ridge_model
from voiceqa.systems.ridge.serialisation import load_ridge_model, serialise_ridge_model
from voiceqa.systems.ridge.shared_kernel import load_shared_kernel

SCALES = {"grade": (0, 3)}
FEATURE_COUNT = 150
DIRECTIONS = np.random.default_rng(0).normal(size=(1 + len(LIMITS), FEATURE_COUNT))
CLEAN = Degradation()
ROOM = Degradation(reverberation=0.3)
DISTORTIONS = {
    "reverberation": Degradation(reverberation=10),
    "clipping": Degradation(clipping=0.6),
    "speech_coding": Degradation(speech_coding=2),
    "slowdown": Degradation(slowdown=1),
}
UNITS = np.array([15, 0.3, 1, 1, 1, 0.7, 0.7])


def make_view(severity, speaker_offset, degradation, rng):
    """A degradation adds its own direction, and noise to the half of the features it affects."""
    strengths = (to_estimates(degradation) - to_estimates(CLEAN)) / UNITS
    vector = np.r_[3 * severity, 2 * strengths] @ DIRECTIONS + speaker_offset
    vector[::2] += 3 * strengths[REVERBERATION] * rng.normal() * DIRECTIONS[0, ::2]
    blocks = {"activations": vector.astype("f")}
    return {"speech": TaskFeatures(blocks, 10, 40, degradation=degradation)}


def make_examples(count, seed, *, are_controls=False):
    rng = np.random.default_rng(seed)
    examples = []
    for index in range(count):
        severity = 0.15 if are_controls else rng.random()
        speaker_offset = rng.normal(size=FEATURE_COUNT)
        rooms = [Degradation(reverberation=10 ** rng.uniform(-2, 0)) for _ in range(2)]
        distortion = list(DISTORTIONS.values())[index % len(DISTORTIONS)]
        clean, *augmentations, distorted = (
            make_view(severity, speaker_offset, degradation, rng)
            for degradation in (CLEAN, ROOM, *rooms, distortion)
        )
        ratings = None if are_controls else 3 * (severity + rng.normal(0, 0.03, 1)).clip(0, 1)
        name = f"{seed}-{index}"
        examples.append(TrainingExample(name, ratings, clean, augmentations, (), [distorted], name))
    return examples


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("conditions") / "weights"
    fitted = fit_ridge_model(make_examples(80, 1), SCALES, RidgeConfig())
    path.write_bytes(serialise_ridge_model(fitted))
    return load_ridge_model(path)


def predict_views(model, view_index, count=200):
    examples = make_examples(count, seed=2)
    return [model.predict(example.views[view_index], "speech") for example in examples]


def test_a_room_is_estimated_and_rated_with_a_shift_that_covers_its_effect(model):
    dry, reverberant = (predict_views(model, view_index) for view_index in (0, 1))
    for predictions, degradation in ((dry, CLEAN), (reverberant, ROOM)):
        estimates = [prediction.estimates[REVERBERATION] for prediction in predictions]
        assert np.median(estimates) == pytest.approx(to_estimates(degradation)[0], abs=1.5)
        assert not any(prediction.rejection_reason for prediction in predictions)
    is_covered = [
        abs(after.ratings[0, 0] - before.ratings[0, 0]) <= after.shift[0]
        for before, after in zip(dry, reverberant, strict=True)
    ]
    assert np.mean(is_covered) > 0.8
    assert np.mean([before.shift for before in dry]) < 0.5 * reverberant[0].shift[0]


def test_a_distortion_is_rejected_with_its_own_cause(model):
    reasons = [prediction.rejection_reason for prediction in predict_views(model, -1, count=4)]
    assert reasons == [LIMITS[name].message for name in DISTORTIONS]


def test_a_model_without_distortions_rejects_nothing():
    examples = [replace(example, distortions=()) for example in make_examples(30, 1)]
    predictions = predict_views(fit_ridge_model(examples, SCALES, RidgeConfig()), -1, count=4)
    assert not any(prediction.rejection_reason for prediction in predictions)


def test_the_second_fit_lowers_the_error_in_a_room_and_not_the_accuracy_on_dry_audio():
    labels = np.array([example.ratings[0] for example in make_examples(200, seed=2)])
    errors = []
    for reverberant_invariance in (None, 30):
        config = RidgeConfig(invariance=0.001, reverberant_invariance=reverberant_invariance)
        fitted = fit_ridge_model(make_examples(80, 1), SCALES, config)
        grades = [[p.ratings[0, 0] for p in predict_views(fitted, index)] for index in (0, 1)]
        errors.append(((grades - labels) ** 2).mean(axis=1))
    (single_dry, single_room), (blended_dry, blended_room) = errors
    assert blended_room < 0.5 * single_room
    assert blended_dry < 1.1 * single_dry


def test_an_adapted_model_keeps_the_base_models_estimator_and_both_fits(model):
    examples = [replace(example, distortions=()) for example in make_examples(12, 3)]
    adapted = fit_ridge_model(examples, SCALES, RidgeConfig(), model)
    for view_index in (0, 1, -1):
        for expected, actual in zip(
            predict_views(model, view_index, 8), predict_views(adapted, view_index, 8), strict=True
        ):
            assert actual.rejection_reason == expected.rejection_reason
            assert actual.ratings[0] == pytest.approx(expected.ratings[0], abs=0.2)


def test_a_folds_model_from_the_shared_kernel_is_independent_of_its_test_patients(tmp_path):
    config = RidgeConfig()
    train = make_examples(20, 1) + make_examples(30, 4, are_controls=True)
    weights = []
    for test in ([], make_examples(10, 2)):
        kernel = load_shared_kernel(test + train, config, tmp_path, data_key=len(test))
        fitted = fit_ridge_model(train, SCALES, config, speech_kernel=kernel)
        weights.append(fitted.regressors["speech"].float32_weights)
    np.testing.assert_allclose(*weights, atol=1e-2 * np.abs(weights[0]).max())

    modification_times = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*.safetensors")}
    load_shared_kernel(train, config, tmp_path, data_key=0)
    assert len(modification_times) == 2
    assert all(path.stat().st_mtime_ns == time for path, time in modification_times.items())


def test_a_large_corpus_keeps_every_visit_and_a_fraction_of_each_type_of_view(monkeypatch):
    monkeypatch.setattr(training_data, "TARGET_KERNEL_ROWS", 120)
    examples = training_data.subsample_views(make_examples(40, 1))
    assert len(examples) == 40
    assert sum(len(example.augmentations) for example in examples) == 60
    assert sum(len(example.distortions) for example in examples) == 20
