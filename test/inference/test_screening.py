"""Input screening: which audio is rated, and which is rejected with a reason."""

import numpy as np
import pytest
import soundfile
from helpers import synthesise_visit

from voiceqa.audio.discovery import find_audio_files
from voiceqa.audio.io import read_audio
from voiceqa.augmentation.effects import add_noise
from voiceqa.inference.inputs import make_visit_input
from voiceqa.inference.pipeline import InferenceOptions

RNG = np.random.default_rng(0)
TIME = np.arange(80_000) / 16_000


def synthesise_tones(*frequencies_hz, harmonics=1):
    orders = range(1, harmonics + 1)
    return (
        sum(
            np.sin(2 * np.pi * frequency_hz * order * TIME) / order
            for frequency_hz in frequencies_hz
            for order in orders
        )
        / 10
    )


def synthesise_melody():
    chords = [(262, 330, 392), (349, 440, 523), (392, 494, 587), (220, 262, 330)] * 3
    envelope = np.exp(-4 * TIME[:8000])
    return np.concatenate(
        [synthesise_tones(*chord, harmonics=5)[:8000] * envelope for chord in chords]
    )


NON_VOICE_SIGNALS = {
    "silence": (0 * TIME, "silent"),
    "hiss": (RNG.normal(0, 0.1, len(TIME)), "no voice"),
    "rumble": (RNG.normal(0, 0.001, len(TIME)).cumsum(), "no voice|noise"),
    "a tone": (synthesise_tones(440), "a tone"),
    "a tone between pauses": (np.pad(synthesise_tones(1000), 9000), "a tone"),
    "a buzzer": (synthesise_tones(150, harmonics=30), "a tone|no voice"),
    "a chord": (synthesise_tones(262, 330, 392, harmonics=4), "music"),
    "a tune": (synthesise_melody(), "music"),
    "a moment of voice": (synthesise_visit()[:14_000], "half a second"),
    "not numbers": (np.where(TIME == 1, np.nan, synthesise_tones(440)), "not numbers"),
    "no samples": (TIME[:0], "no samples"),
}


@pytest.mark.parametrize("name", NON_VOICE_SIGNALS)
def test_a_non_voice_signal_gets_a_reason_and_no_rating(assessor, name):
    samples, reasons = NON_VOICE_SIGNALS[name]
    result = assessor.assess(samples, 16_000)
    assert any(reason in result.status for reason in reasons.split("|")), result.status
    assert not result.ratings


@pytest.mark.parametrize(("snr_db", "status"), [(20, "ok"), (8, "noise"), (0, "no")])
@pytest.mark.slow
def test_noise_is_accepted_down_to_20_db_snr(assessor, audio_path, snr_db, status):
    waveform = read_audio(audio_path)
    noisy = add_noise(waveform, np.random.default_rng(0).normal(size=len(waveform)), snr_db)
    assert status in assessor.assess(noisy, 16_000).status


@pytest.mark.slow
def test_heavy_clipping_is_rejected_and_light_clipping_is_not(assessor, audio_path):
    samples, rate = soundfile.read(audio_path)
    samples /= np.abs(samples).max()
    assert assessor.assess((1.5 * samples).clip(-1, 1), rate).ok
    assert "less gain" in assessor.assess((20 * samples).clip(-1, 1), rate).status


def test_more_than_an_hour_is_rejected_without_reading_it(assessor):
    samples = np.broadcast_to(np.float32("nan"), 62 * 60 * 8000)
    assert "longer than 60 minutes" in assessor.assess(samples, 8000).status


@pytest.mark.parametrize(("corpus", "count"), [("pvqd", 234), ("uams_pd", 81), ("nsp", 3)])
@pytest.mark.slow
def test_no_real_voice_is_rejected(assessor, corpora, corpus, count):
    files = find_audio_files(corpora / corpus)
    assert len(files) == count
    for file in files:
        segmentation = assessor.pipeline.segment_visit(make_visit_input(file), InferenceOptions())
        assert segmentation.rejection is None, file
