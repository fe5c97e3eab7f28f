"""The acoustic measures, on voices whose true values are known."""

from dataclasses import astuple

import numpy as np
import parselmouth
import pytest
import soundfile
from helpers import extend_bandwidth, synthesise_visit
from scipy.signal import lfilter

from voiceqa.acoustics.praat import (
    compute_avqi_components,
    compute_cpps_db,
    extract_voiced_speech,
    to_praat_sound,
)
from voiceqa.augmentation.dysphonia import add_breathiness

pytestmark = pytest.mark.slow

SAMPLE_RATE = 32_000
RNG = np.random.default_rng(0)


def synthesise_vowel(seconds, f0_hz=200, alternation=0.0, noise=0.01):
    """An /a/ in which every second cycle is weaker by `alternation`."""
    pulses = np.zeros(int(seconds * SAMPLE_RATE))
    pulses[:: SAMPLE_RATE // f0_hz] = 1
    pulses[:: 2 * SAMPLE_RATE // f0_hz] -= alternation
    sound = lfilter([1], [1, -0.95], pulses - pulses.mean())
    sound += noise * sound.std() * RNG.normal(size=len(sound))
    for centre, width in ((750, 110), (1200, 120), (2700, 200)):
        radius = np.exp(-np.pi * width / SAMPLE_RATE)
        sound = lfilter(
            [1], [1, -2 * radius * np.cos(2 * np.pi * centre / SAMPLE_RATE), radius**2], sound
        )
    return 0.1 * sound / sound.std()


SPEECH = extend_bandwidth(synthesise_visit(0.3, ["speech"] * 3), SAMPLE_RATE)


def measure_acoustics(assessor, *tasks):
    """Return the measures and their notes, for concatenated (task, waveform) pairs."""
    ends = np.cumsum([len(sound) / SAMPLE_RATE for _, sound in tasks])
    segments = [
        (task, end - len(sound) / SAMPLE_RATE, end)
        for (task, sound), end in zip(tasks, ends, strict=True)
    ]
    sound = np.concatenate([sound for _, sound in tasks])
    result = assessor.assess(sound, SAMPLE_RATE, segments=segments, acoustics=True)
    assert result.ok, result.status
    return result.acoustics, result.acoustic_notes


def test_neither_more_speech_nor_a_noisy_vowel_end_changes_the_avqi(assessor):
    baseline, _ = measure_acoustics(assessor, ("a", synthesise_vowel(4)), ("speech", SPEECH))
    trial = np.concatenate([synthesise_vowel(9), synthesise_vowel(4, noise=1)])
    longer, _ = measure_acoustics(assessor, ("a", trial), ("speech", np.tile(SPEECH, 3)))
    assert longer["avqi"] == pytest.approx(baseline["avqi"], abs=0.15)
    assert (baseline["longest_phonation"], longer["longest_phonation"]) == (4, 13)
    assert baseline["f0_vowel"] == pytest.approx(200, abs=0.5)
    assert baseline["f0_sd_vowel"] < 1


def test_pitch_halving_is_corrected_and_a_pitch_jump_is_rejected(assessor):
    sound = np.concatenate([synthesise_vowel(1.2), synthesise_vowel(2.8, alternation=0.35)])
    assert (
        np.median(parselmouth.Sound(sound, SAMPLE_RATE).to_pitch().selected_array["frequency"])
        < 101
    )
    assert measure_acoustics(assessor, ("a", sound))[0]["f0_vowel"] == pytest.approx(200, abs=1)
    values, notes = measure_acoustics(
        assessor, ("a", np.concatenate([synthesise_vowel(2), synthesise_vowel(2, 125)]))
    )
    assert (values["f0_vowel"], notes["f0_vowel"]) == (None, "the pitch jumps or doubles")


def test_a_whisper_has_no_measure_that_needs_a_period(assessor):
    whisper = extend_bandwidth(
        add_breathiness(synthesise_visit(0.3, ["speech"]), 1, RNG), SAMPLE_RATE
    )
    values, notes = measure_acoustics(
        assessor, ("a", synthesise_vowel(4, noise=300)), ("speech", whisper)
    )
    for name in ("f0_vowel", "f0_speech", "jitter", "shimmer", "hnr", "avqi"):
        assert (values[name], notes[name]) == (None, "the voice has no regular period")
    assert values["cpps_vowel"] < 6


def test_avqi_equals_the_reference_run_of_praats_script(corpora):
    """That run had unequal durations of speech and vowel, so it tests only the components."""

    def read_sound(name, repeat_count=1):
        samples, rate = soundfile.read(corpora / "avqi" / name)
        return to_praat_sound([(samples, rate)] * repeat_count)

    vowel = read_sound("vowel.wav").extract_part(max(0, read_sound("vowel.wav").duration - 3))
    sound = parselmouth.Sound.concatenate(
        [extract_voiced_speech(read_sound("speech.wav", 2)), vowel]
    )
    components = compute_avqi_components(sound, compute_cpps_db(sound))
    assert astuple(components) == pytest.approx(
        (13.13, 14.47, 8.12, 0.75, -19.71, -11.17), rel=0.03
    )
    assert components.index == pytest.approx(2.64, abs=0.05)
