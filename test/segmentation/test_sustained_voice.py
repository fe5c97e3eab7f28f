"""Sustained voice detection, for vowels that the frame classifier takes for another sound."""

from dataclasses import replace

import numpy as np
import pytest

from voiceqa.audio.io import read_audio
from voiceqa.audio.synthesis import Voice, record, sustain
from voiceqa.augmentation.dysphonia import add_breathiness
from voiceqa.augmentation.effects import add_noise
from voiceqa.errors import VoiceqaError
from voiceqa.segmentation.channel_selection import Channel
from voiceqa.segmentation.config import DEFAULT_CONFIG
from voiceqa.segmentation.models import FRAME_CLASSES
from voiceqa.segmentation.pipeline import SegmentationInput, segment_visit

TIME = np.arange(48_000) / 16_000


def synthesise_vowels(vowels):
    rng = np.random.default_rng(0)
    return record([sustain(Voice(140, 1, 1, 1), vowel, 2.5, rng) for vowel in vowels], rng)


def segment_misclassified(waveform, task="unknown", config=DEFAULT_CONFIG):
    """Segment `waveform` as if the frame classifier had labelled every frame `other`."""
    channel = Channel.from_waveform(waveform.astype(np.float32))
    probabilities = np.zeros_like(channel.classification.probabilities)
    probabilities[:, FRAME_CLASSES.index("other")] = 1
    channel.classification = replace(channel.classification, probabilities=probabilities)
    return segment_visit([SegmentationInput("", channel, task)], config)


@pytest.mark.parametrize("gain", [1, 0.001])
@pytest.mark.parametrize(
    ("vowels", "expected_tasks"),
    [("a", ["a"]), ("i", ["i"]), ("u", ["vowel"]), ("ia", ["i", "a"])],
)
def test_misclassified_vowels_are_located_and_labelled(vowels, expected_tasks, gain):
    result = segment_misclassified(gain * synthesise_vowels(vowels))
    segments = result.recordings[0].segments
    assert result.rejection is None
    assert [segment.task for segment in segments] == expected_tasks
    for index, segment in enumerate(segments):
        assert segment.time_range == pytest.approx((3 * index + 0.5, 3 * index + 3), abs=0.1)


@pytest.mark.parametrize("task", ["unknown", "a"])
@pytest.mark.parametrize(
    "waveform",
    [
        0 * TIME,
        np.random.default_rng(0).normal(0, 0.1, len(TIME)),
        np.diff(np.random.default_rng(0).normal(0, 0.1, len(TIME))),
        np.convolve(np.random.default_rng(0).normal(0, 0.1, len(TIME)), 0.95 ** np.arange(100)),
        0.3 * np.sin(2 * np.pi * 440 * TIME),
        0.3 * np.sign(np.sin(2 * np.pi * 50 * TIME)),
    ],
    ids=["silence", "white noise", "hiss", "rumble", "tone", "hum"],
)
def test_other_sounds_are_rejected(waveform, task):
    result = segment_misclassified(waveform, task)
    assert result.rejection
    assert not result.recordings[0].segments


def test_misclassified_vowel_in_noise_is_rejected_as_noisy():
    vowel = synthesise_vowels("a")[10_000:46_000]
    noisy = add_noise(vowel, np.random.default_rng(0).normal(size=len(vowel)), 3)
    assert "background noise" in str(segment_misclassified(noisy, "a").rejection)


def test_breath_noise_in_a_vowel_without_a_pause_is_not_background_noise():
    vowel = add_breathiness(synthesise_vowels("a")[10_000:46_000], 0.5, np.random.default_rng(0))
    channel = Channel.from_waveform(vowel)
    channel.classification = replace(
        channel.classification, snr_db=np.full_like(channel.classification.snr_db, 7)
    )
    assert segment_visit([SegmentationInput("", channel)]).rejection is None


@pytest.mark.parametrize("misclassified_seconds", [(2, 3.2), (1.2, 2.2), (3.2, 6.4)])
def test_vowel_that_is_misclassified_beside_other_segments_is_recovered(misclassified_seconds):
    channel = Channel.from_waveform(synthesise_vowels("aa"))
    frames = slice(*(round(50 * seconds) for seconds in misclassified_seconds))
    channel.classification.probabilities[frames] = np.array(FRAME_CLASSES) == "other"
    segments = segment_visit([SegmentationInput("", channel)]).recordings[0].segments
    assert [segment.task for segment in segments] == ["a", "a"]
    times = [time for segment in segments for time in segment.time_range]
    assert times == pytest.approx([0.5, 3, 3.5, 6], abs=0.1)


def test_declared_vowel_has_a_lower_threshold_and_the_declared_name():
    config = replace(DEFAULT_CONFIG, sustained_voice_threshold=1.1)
    waveform = synthesise_vowels("u")
    assert segment_misclassified(waveform, config=config).rejection
    (segment,) = segment_misclassified(waveform, "o", config).recordings[0].segments
    assert segment.task == "o"


@pytest.mark.parametrize("byte_count", [None, 0, 1000])
def test_weights_are_needed_only_if_task_detection_finds_no_voice(tmp_path, byte_count):
    path = tmp_path / "weights.safetensors"
    if byte_count is not None:
        path.write_bytes(DEFAULT_CONFIG.sustained_voice_weights_path.read_bytes()[:byte_count])
    config = replace(DEFAULT_CONFIG, sustained_voice_weights_path=path)
    waveform = synthesise_vowels("a")
    source = SegmentationInput("", Channel.from_waveform(waveform))
    assert segment_visit([source], config).rejection is None
    with pytest.raises(VoiceqaError, match="missing or damaged"):
        segment_misclassified(waveform, config=config)


@pytest.mark.slow
@pytest.mark.parametrize(("vowel", "expected_counts"), [("a", (36, 37)), ("i", (0, 1))])
def test_smartphone_vowels_of_an_unseen_corpus(corpora, vowel, expected_counts):
    paths = list(corpora.glob(f"minsk2020/*/*_{vowel}.flac"))
    assert len(paths) == 37
    results = (
        segment_visit([SegmentationInput("", Channel.from_waveform(read_audio(path)))])
        for path in paths
    )
    rated_count = sum(
        any(segment.task == "a" for segment in result.recordings[0].segments)
        for result in results
        if result.rejection is None
    )
    assert rated_count in expected_counts
