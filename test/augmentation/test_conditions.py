import numpy as np
import pytest
from helpers import synthesise_visit

from voiceqa.acoustics.periodicity import compute_periodicity_features
from voiceqa.audio.synthesis import Voice, record, sustain
from voiceqa.augmentation.pipeline import Augmenter
from voiceqa.augmentation.test_conditions import (
    DYSPHONIA_CONDITIONS,
    ROBUSTNESS_CONDITIONS,
    SHORT_CROP_CONDITIONS,
)
from voiceqa.segmentation.chunking import split_into_chunks, sum_chunk_seconds
from voiceqa.segmentation.pipeline import segment_waveform
from voiceqa.segmentation.types import AnnotatedAudio, Segment


def apply_condition(condition, waveform):
    return condition.apply(AnnotatedAudio(waveform, []), np.random.default_rng(0)).waveform


def synthesise_vowel(roughness=0, breathiness=0, seconds=2):
    return sustain(Voice(150, 1, roughness, breathiness), "a", seconds, np.random.default_rng(0))


def test_noise_snr_is_25_db_regardless_of_pauses():
    waveform = np.pad(synthesise_vowel(), 80_000)
    noise = apply_condition(ROBUSTNESS_CONDITIONS["noise"], waveform) - waveform
    assert 20 * np.log10(synthesise_vowel().std() / noise.std()) == pytest.approx(25, abs=1)


def test_simulated_room_has_an_rt60_of_half_a_second():
    click = np.eye(1, 16_000, dtype="f")[0]
    response = apply_condition(ROBUSTNESS_CONDITIONS["room"], click)
    decay_db = 10 * np.log10(np.cumsum(response[::-1] ** 2)[::-1][800:4800])
    assert -60 / np.polyfit(np.arange(4000) / 16_000, decay_db, 1)[0] == pytest.approx(
        0.5, rel=0.05
    )


@pytest.mark.parametrize(
    "augment",
    [
        *(condition.apply for condition in ROBUSTNESS_CONDITIONS.values()),
        *[Augmenter().augment_recording] * 8,
    ],
)
def test_augmentation_is_deterministic_and_preserves_the_vowel_segment(augment, request):
    recording = AnnotatedAudio(
        record([synthesise_vowel(1, 1)], np.random.default_rng(0)), [Segment("a", 0.5, 2.5)]
    )
    seed = request.node.callspec.indices["augment"]
    augmented, repeated = (augment(recording, np.random.default_rng(seed)) for _ in range(2))
    assert augmented.waveform.dtype == np.float32
    assert np.array_equal(augmented.waveform, repeated.waveform)
    assert not np.array_equal(augmented.waveform, recording.waveform)
    (expected,) = augmented.segments
    (detected,) = segment_waveform(augmented.waveform).segments
    assert detected.task == "a"
    assert detected.start - 0.1 < expected.start < expected.end < detected.end + 0.1


def test_short_crops_have_the_stated_duration():
    recording = segment_waveform(synthesise_visit())
    rng = np.random.default_rng(0)
    sentence, second = (
        split_into_chunks([condition.apply(recording, rng)])
        for condition in SHORT_CROP_CONDITIONS.values()
    )
    assert (list(sentence), list(second)) == (["speech"], ["vowel"])
    assert sum_chunk_seconds(sentence["speech"]) == pytest.approx(2, abs=0.2)
    assert sum_chunk_seconds(second["vowel"]) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("name", DYSPHONIA_CONDITIONS)
def test_simulated_dysphonia_preserves_level_and_reduces_periodicity(name):
    augmented = apply_condition(DYSPHONIA_CONDITIONS[name], synthesise_vowel())
    assert augmented.std() == pytest.approx(synthesise_vowel().std(), rel=0.2)
    harmonicity_db = [
        np.median(compute_periodicity_features(waveform)[1][:, 0])
        for waveform in (synthesise_vowel(), augmented)
    ]
    assert harmonicity_db[1] < harmonicity_db[0] - 6


def test_chunks_have_equal_duration_and_normalised_rms():
    waveforms = [
        chunk.waveform
        for chunk in split_into_chunks([segment_waveform(synthesise_vowel(seconds=9) / 50)])[
            "vowel"
        ]
    ]
    assert [len(waveform) / 16_000 for waveform in waveforms] == pytest.approx([3, 3, 3], abs=0.05)
    assert np.concatenate(waveforms).std() == pytest.approx(0.05, rel=1e-3)


def test_periodicity_finds_the_pitch_and_falls_with_hoarseness():
    clear, rough, breathy = (
        np.median(compute_periodicity_features(synthesise_vowel(*grades))[1], axis=0)
        for grades in ((0, 0), (3, 0), (0, 3))
    )
    assert 16_000 * 2 ** clear[5] == pytest.approx(150, rel=0.02)
    assert (clear[:5] > np.maximum(rough, breathy)[:5]).all()
