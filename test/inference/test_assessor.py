"""The bundled model through `voiceqa.Assessor`."""

import shutil
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from helpers import assert_rates_after_fork, encode_with_ffmpeg, synthesise_visit

from voiceqa import Assessor, Rating, VoiceqaError
from voiceqa.audio.io import read_audio, write_audio
from voiceqa.augmentation.test_conditions import ROBUSTNESS_CONDITIONS, SINGLE_TASK_CONDITIONS
from voiceqa.data.scales import GRBAS
from voiceqa.inference.results import format_grbas
from voiceqa.segmentation.pipeline import segment_waveform
from voiceqa.systems.model_package import BUNDLED_MODEL_DIRECTORY


def get_grade(assessment):
    assert assessment.ok, assessment.status
    return assessment.ratings["grade"].value


def test_the_bundled_model_is_small_and_carries_its_card(assessor):
    assert sum(path.stat().st_size for path in BUNDLED_MODEL_DIRECTORY.iterdir()) < 9_000_000
    assert "CC BY 4.0" in (BUNDLED_MODEL_DIRECTORY / "MODEL_CARD.md").read_text("utf-8")
    assert len(assessor.metadata.ranges) == 11


def test_the_bundled_models_ratings_are_unchanged(assessor):
    """Fails when features or inference change under stored weights. Synthetic, so not accuracy."""
    result = assessor.assess(synthesise_visit(), 16_000)
    assert astuple(result.ratings["grade"]) == pytest.approx((0.309, 0.0, 1.201), abs=0.02)
    assert (result.tasks, result.grbas) == (("speech", "a"), "G0 R0 B0 A0 S0")


@pytest.mark.parametrize(
    ("name", "tolerance"), [("gain", 0.01), ("silence", 0.1), ("speech_alone", 0.5), ("a_alone", 1)]
)
@pytest.mark.slow
def test_the_grade_is_robust_to_gain_silence_and_a_missing_task(
    assessor, audio_path, name, tolerance
):
    perturbed = (
        (ROBUSTNESS_CONDITIONS | SINGLE_TASK_CONDITIONS)[name]
        .apply(segment_waveform(read_audio(audio_path)), np.random.default_rng(0))
        .waveform
    )
    expected = pytest.approx(get_grade(assessor.assess(audio_path)), abs=tolerance)
    assert get_grade(assessor.assess(perturbed, 16_000)) == expected


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("a.wav", "PCM_U8"),
        ("a.WAV", "PCM_24"),
        ("a.wav", "DOUBLE"),
        ("a.mp3", "libmp3lame"),
        ("a.ogg", "libopus"),
        ("a.m4a", "aac"),
        ("山田 $(x) -.webm", "libopus"),
    ],
)
@pytest.mark.slow
def test_a_reencoded_copy_keeps_its_grade(assessor, audio_path, tmp_path, name, encoding):
    samples, sample_rate = soundfile.read(audio_path, dtype="float32")
    samples *= 0.9 / np.abs(samples).max()
    if encoding.isupper():
        soundfile.write(tmp_path / name, samples, sample_rate, encoding)
    else:
        encode_with_ffmpeg(tmp_path / name, [samples], encoding, sample_rate, 48_000)
    tolerance = 0.15 if encoding == "PCM_U8" else 0.1  # 8-bit quantisation noise is audible
    expected = pytest.approx(get_grade(assessor.assess(audio_path)), abs=tolerance)
    assert get_grade(assessor.assess(tmp_path / name)) == expected

    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) * 2 // 3])
    assert "cut off" in assessor.assess(tmp_path / name).status


@pytest.mark.slow
def test_an_array_in_any_shape_type_and_rate_is_rated_as_its_file(assessor, audio_path):
    samples, sample_rate = soundfile.read(audio_path)
    arrays = [
        (samples, sample_rate),
        (soundfile.read(audio_path, dtype="int16")[0], sample_rate),
        (soundfile.read(audio_path, dtype="int16")[0].tolist(), sample_rate),
        (np.outer(samples, [0, 1]), sample_rate),
        (np.outer([1, -1], samples), sample_rate),
        (soxr.resample(samples, sample_rate, 192_000), 192_000),
    ]
    expected = pytest.approx(get_grade(assessor.assess(audio_path)), abs=0.01)
    assert [get_grade(assessor.assess(*array)) for array in arrays] == [expected] * len(arrays)
    with pytest.raises(VoiceqaError, match="sample rate"):
        assessor.assess(samples)


def test_ratings_are_independent_of_batch_and_order(assessor):
    visits = [synthesise_visit(seed % 4, seed=seed) for seed in range(5)] + [np.zeros(99)]
    expected = [assessor.assess(visit, 16_000) for visit in visits]
    assert list(assessor.assess_each(visits[::-1], 16_000)) == expected[::-1]
    assert [result.ok for result in expected] == [True] * 5 + [False]


def test_the_files_of_a_visit_are_rated_together(assessor, tmp_path):
    for task in ("a", "speech"):
        write_audio(tmp_path / f"{task}.wav", synthesise_visit(tasks=[task]))
    files = sorted(tmp_path.iterdir())
    assert [assessor.assess(file).tasks for file in files] == [("a",), ("speech",)]
    together = assessor.assess(files)
    assert together.tasks == ("speech", "a")
    assert together.ratings == assessor.assess(tmp_path).ratings


def test_two_visits_are_compared_on_the_tasks_that_both_have(assessor):
    before, after = synthesise_visit(3), synthesise_visit(0, tasks=["a"])
    comparison = assessor.compare(before, after, 16_000)
    change = comparison.changes["grade"]
    assert comparison.tasks == ("a",)
    assert change.after == get_grade(assessor.assess(after, 16_000))
    assert change.change == pytest.approx(change.after - change.before, abs=0.002)
    assert change.change < -change.variation < 0
    speech = synthesise_visit(tasks=["speech"])
    assert "no task in common" in assessor.compare(speech, after, 16_000).status


def test_a_missing_or_corrupt_model_is_rejected(tmp_path):
    with pytest.raises(VoiceqaError, match="not a packed model"):
        Assessor(tmp_path)
    copy = shutil.copytree(BUNDLED_MODEL_DIRECTORY, tmp_path / "model")
    (copy / "weights.safetensors").write_bytes(b"")
    with pytest.raises(VoiceqaError, match="doesn't belong"):
        Assessor(copy)


@pytest.mark.parametrize("sample_rate", [float("nan"), float("inf"), -1, 0, 100])
def test_an_invalid_sample_rate_gets_a_reason(assessor, sample_rate):
    assert "the sample rate is" in assessor.assess(synthesise_visit(), sample_rate).status
    assert (
        "the sample rate is" in next(assessor.assess_each([synthesise_visit()], sample_rate)).status
    )


@pytest.mark.slow
def test_it_rates_in_a_forked_worker_after_it_has_rated(assessor):
    assert_rates_after_fork(assessor, synthesise_visit())


@pytest.mark.parametrize(
    ("value", "letter"), [(0.44, "G0"), (0.46, "G1"), (1.5, "G2"), (2.47, "G3")]
)
def test_the_notation_agrees_with_the_number_that_is_shown(assessor, value, letter):
    ratings = dict.fromkeys(GRBAS, Rating(value, 0, 3))
    assert format_grbas(ratings, assessor.metadata).startswith(letter)


@pytest.mark.slow
def test_a_short_sample_is_used_and_has_a_wider_interval_and_variation(assessor):
    visit = synthesise_visit(2, ["a", *["speech"] * 3])
    vowel = ("a", 0.5, 2)
    annotations = [[vowel, ("speech", 2.5, end)] for end in (4, 15)]
    short, long = (assessor.assess(visit, 16_000, segments=segments) for segments in annotations)
    assert short.tasks == ("speech", "a")
    widths = [
        result.ratings["grade"].high - result.ratings["grade"].low for result in (short, long)
    ]
    assert widths[0] > 1.15 * widths[1]
    brief, whole = (assessor.compare(audio, audio, 16_000) for audio in (visit[:64_000], visit))
    assert brief.changes["grade"].variation > 1.5 * whole.changes["grade"].variation


@pytest.mark.parametrize("path_type", [str, Path])
def test_assess_each_rejects_a_single_path(assessor, path_type):
    with pytest.raises(VoiceqaError, match="visits must be a list of visits"):
        list(assessor.assess_each(path_type("visit.wav")))


@pytest.mark.parametrize("segments", [("speech", 0, 2), [("speech", 0)], [("a", "start", 2)]])
def test_malformed_segments_are_a_clear_error(assessor, segments):
    with pytest.raises(VoiceqaError, match=r"a list of \(task, start, end\)"):
        assessor.assess("visit.wav", segments=segments)
