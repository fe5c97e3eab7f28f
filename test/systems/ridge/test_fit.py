from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load

from voiceqa.config.ridge import DEFAULT_BLOCKS, RidgeConfig
from voiceqa.errors import VoiceqaError
from voiceqa.systems.ridge.features import TaskFeatures, TrainingExample
from voiceqa.systems.ridge.fit import fit_ridge_model
from voiceqa.systems.ridge.model import QualityFeatures
from voiceqa.systems.ridge.serialisation import load_ridge_model, serialise_ridge_model

pytestmark = pytest.mark.slow

SCALES = {"grade": (0, 3), "capev_severity": (0, 100)}
SCALE_MAXIMA = np.array([3, 100])
DIRECTIONS = np.random.default_rng(0).normal(size=(2, 60))


def make_features(severity, room, speaker_offset, tasks=("speech", "vowel"), seconds=10, snr_db=40):
    """Make features in which reverberation is partly confounded with severity."""
    vector = 6 * severity * DIRECTIONS[0] + room * (DIRECTIONS[0] + DIRECTIONS[1]) + speaker_offset
    blocks = dict(zip(DEFAULT_BLOCKS, np.split(vector.astype("f"), 2), strict=True))
    return dict.fromkeys(tasks, TaskFeatures(blocks, seconds, snr_db))


def make_examples(count, seed, augmentation_count=2, crop_count=0, **options):
    rng = np.random.default_rng(seed)
    examples = []
    for index in range(count):
        severity = rng.random()
        speaker_offset = rng.normal(size=60)
        rooms = [0, *rng.uniform(0, 3, augmentation_count)]
        ratings = (severity + rng.normal(0, 0.08, 2)).clip(0, 1) * SCALE_MAXIMA
        clean, *augmentations = (
            make_features(severity, room, speaker_offset, **options) for room in rooms
        )
        # A crop has a lower apparent severity than its voice, and more noise.
        crop_severities = 0.6 * severity + rng.normal(0, 0.08, crop_count)
        crops = [
            make_features(crop_severity, 0, speaker_offset, seconds=1, **options)
            for crop_severity in crop_severities
        ]
        examples.append(TrainingExample(f"p{index}", ratings, clean, augmentations, crops))
    return examples


def predict_ratings(model, test, regressor="both", view_index=0):
    return np.array(
        [model.predict(example.views[view_index], regressor).ratings for example in test]
    )


@pytest.mark.parametrize("regressor", ["both", "speech", "vowel"])
def test_ratings_are_accurate_and_in_range_with_90_percent_coverage(regressor):
    test = make_examples(1000, seed=2)
    value, low, high = predict_ratings(
        fit_ridge_model(make_examples(250, 1), SCALES, RidgeConfig()), test, regressor
    ).swapaxes(0, 1)
    labels = np.array([example.ratings for example in test])
    assert (((value - labels) / SCALE_MAXIMA).std(axis=0) < 0.1).all()
    assert ((low >= 0) & (low <= value) & (value <= high) & (high <= SCALE_MAXIMA)).all()
    assert ((low <= labels) & (labels <= high)).mean() == pytest.approx(0.9, abs=0.03)


def test_augmentation_removes_the_bias_from_reverberation():
    test = make_examples(100, seed=2)
    shifts = []
    for augmentation_count in (0, 2):
        model = fit_ridge_model(make_examples(80, 1, augmentation_count), SCALES, RidgeConfig())
        shifts.append(
            np.abs(predict_ratings(model, test, view_index=1) - predict_ratings(model, test))[
                :, 0, 0
            ].mean()
        )
    assert shifts[0] > 0.4
    assert shifts[1] < 0.05


def test_a_patients_second_recording_does_not_narrow_the_intervals():
    once = make_examples(60, seed=1)
    factors = [
        fit_ridge_model(train, SCALES, RidgeConfig())
        .regressors["both"]
        .calibration.interval_factors
        for train in (once, once * 2)
    ]
    np.testing.assert_allclose(*factors, rtol=0.15)


def test_a_vowel_only_model_round_trips_through_serialisation(tmp_path):
    train = make_examples(20, seed=1, tasks=["vowel"])
    model = fit_ridge_model(train, SCALES, RidgeConfig())
    (tmp_path / "weights").write_bytes(serialise_ridge_model(model))
    loaded = load_ridge_model(tmp_path / "weights")
    assert loaded.select_regressors(["speech", "vowel"]) == ["vowel"]
    assert loaded.select_regressors(["speech"]) == []
    np.testing.assert_allclose(
        predict_ratings(loaded, train, "vowel"), predict_ratings(model, train, "vowel"), atol=1e-3
    )
    with pytest.raises(VoiceqaError, match="needs 9 rated training patients"):
        fit_ridge_model(train[:8], SCALES, RidgeConfig())


def compute_mse(model, test):
    labels = np.array([example.ratings for example in test])
    return (((predict_ratings(model, test)[:, 0] - labels) / SCALE_MAXIMA) ** 2).mean(axis=0)


def test_a_scale_with_half_its_labels_missing_is_fitted():
    train = make_examples(120, seed=1)
    train[::2] = [replace(example, ratings=example.ratings * [1, np.nan]) for example in train[::2]]
    assert (
        compute_mse(fit_ridge_model(train, SCALES, RidgeConfig()), make_examples(200, seed=2))
        < 0.012
    ).all()


def test_adaptation_learns_a_rater_offset_and_beats_fitting_from_scratch():
    def shift_ratings(examples):
        return [
            replace(example, ratings=(example.ratings + SCALE_MAXIMA / 6).clip(0, SCALE_MAXIMA))
            for example in examples
        ]

    base = fit_ridge_model(make_examples(250, seed=1), SCALES, RidgeConfig())
    few = shift_ratings(make_examples(12, seed=3))
    test = shift_ratings(make_examples(300, seed=2))
    adapted, unadapted = (
        fit_ridge_model(few, SCALES, RidgeConfig(), base_model) for base_model in (base, None)
    )
    assert compute_mse(adapted, test).mean() < compute_mse(unadapted, test).mean()
    assert compute_mse(adapted, test).mean() < 0.5 * compute_mse(base, test).mean()


def test_a_short_input_gets_an_unbiased_rating_and_a_wider_valid_interval():
    model = fit_ridge_model(make_examples(200, 1, crop_count=3), SCALES, RidgeConfig())
    test = make_examples(500, 2, crop_count=1)
    labels = np.array([example.ratings for example in test])
    (_, *whole), (value, low, high) = (
        predict_ratings(model, test, view_index=index).swapaxes(0, 1) for index in (0, -1)
    )
    assert abs((value - labels)[:, 0].mean()) < 0.1
    assert ((low <= labels) & (labels <= high)).mean() == pytest.approx(0.9, abs=0.04)
    assert (high - low).mean() > 1.2 * np.diff(whole, axis=0).mean()


def test_noise_and_outlying_features_widen_the_interval():
    model = fit_ridge_model(make_examples(100, 1), SCALES, RidgeConfig())
    calibration = model.regressors["speech"].calibration
    median_quality = QualityFeatures(
        np.array([[10]]), np.array([[40]]), calibration.median_mean_square[None], np.zeros((1, 0))
    )
    qualities = (
        median_quality,
        replace(median_quality, snr_db=np.array([[14]])),
        replace(median_quality, feature_mean_square=3 * median_quality.feature_mean_square),
    )
    median_width, *degraded_widths = (
        np.ptp(calibration(np.zeros((1, 2)), quality)[0, :, 0]) for quality in qualities
    )
    assert min(degraded_widths) > 1.05 * median_width


def test_controls_reduce_false_positives_for_an_accent_and_preserve_sensitivity():
    rng = np.random.default_rng(3)
    accent = 2 * DIRECTIONS[0] + 2 * rng.normal(size=60)

    def make_speaker(severity):
        return make_features(severity, 0, accent + rng.normal(size=60))

    controls = [
        TrainingExample(f"c{index}", None, {"speech": make_speaker(0.15)["speech"]})
        for index in range(40)
    ]
    settings = RidgeConfig(control_weight=0.3)
    without_controls, with_controls = (
        fit_ridge_model(make_examples(100, 1) + extra, SCALES, settings) for extra in ([], controls)
    )

    def predict_grade(model, severity):
        return np.mean(
            [
                model.predict(make_speaker(severity), "speech").get_ratings(["grade"])[0]
                for _ in range(50)
            ]
        )

    assert predict_grade(with_controls, 0.15) < 0.7 < 1 < predict_grade(without_controls, 0.15)
    assert predict_grade(with_controls, 0.7) > 1.7


def test_the_safetensors_keys_are_those_of_format_version_3():
    model = fit_ridge_model(make_examples(20, 1, tasks=["vowel"]), SCALES, RidgeConfig())
    regressor_keys = (
        "weights bias usual_seconds usual_spread length_terms anchors corrections offset "
        "variance_terms interval_factors shift_coef"
    )
    expected = {f"head.vowel.{key}" for key in regressor_keys.split()}
    expected |= {"task.vowel.mean", "task.vowel.deviation"}
    assert set(load(serialise_ridge_model(model))) == expected


def test_a_stored_model_has_no_row_for_each_patient():
    few, many = (
        fit_ridge_model(make_examples(count, 1), SCALES, RidgeConfig()) for count in (20, 50)
    )
    assert len(serialise_ridge_model(few)) == len(serialise_ridge_model(many))
    landmarks = (model.regressors["both"].calibration.landmarks for model in (few, many))
    np.testing.assert_array_equal(*landmarks)
