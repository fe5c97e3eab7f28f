"""Segmentation of a recording whose task the user has declared."""

import numpy as np
import pytest

from voiceqa.audio.io import read_audio, slice_waveform
from voiceqa.audio.synthesis import Voice, babble, record, sustain
from voiceqa.segmentation.channel_selection import Channel
from voiceqa.segmentation.pipeline import SegmentationInput, segment_visit

VOICE = Voice(120, 1, 1, 0)


def synthesise_tasks(*tasks):
    rng = np.random.default_rng(0)
    waveforms = [
        babble(VOICE, 5, rng) if task == "speech" else sustain(VOICE, task, 2, rng)
        for task in tasks
    ]
    return record(waveforms, rng)


def segment_declared(**waveforms_by_task):
    return segment_visit(
        SegmentationInput(task, Channel.from_waveform(waveform), task)
        for task, waveform in waveforms_by_task.items()
    )


@pytest.mark.parametrize(
    ("tasks", "expected_seconds"),
    [(["a"], 2), (["i"], 2), (["speech", "a"], 2), (["a", "i"], 2), (["a", "speech", "a"], 4)],
)
def test_declared_vowel_has_each_repetition_and_no_other_task(tasks, expected_seconds):
    segments = segment_declared(a=synthesise_tasks(*tasks)).recordings[0].segments
    assert {segment.task for segment in segments} == {"a"}
    assert sum(segment.seconds for segment in segments) == pytest.approx(expected_seconds, abs=0.3)


def test_sentences_declared_as_a_vowel_are_rejected():
    assert segment_declared(a=synthesise_tasks("speech")).rejection


@pytest.mark.parametrize("task", ["a", "speech"])
@pytest.mark.parametrize(("level", "message"), [(0, "is silent"), (0.1, "no voice")])
def test_silence_and_noise_are_rejected_with_any_declared_task(task, level, message):
    waveform = np.random.default_rng(0).normal(0, level, 48_000).astype("f")
    assert message in str(segment_declared(**{task: waveform}).rejection)


def test_sustained_vowel_is_excluded_from_declared_speech():
    result = segment_declared(speech=synthesise_tasks("a", "speech"))
    (segment,) = result.recordings[0].segments
    assert segment.task == "speech"
    assert segment.start > 2.5
    assert "a sustained vowel" in result.notes[0]


def test_declared_vowel_selects_the_patient_in_declared_speech(corpora):
    def read_excerpt(name, start, end):
        waveform = read_audio(corpora / f"pvqd/Audio Files/{name} ENSS.flac")
        return slice_waveform(waveform / (20 * waveform.std()), start, end)

    clinician = read_excerpt("BL01", 0.9, 8.9)
    speech = record([clinician, read_excerpt("BL03", 1.9, 10)], np.random.default_rng(0))
    result = segment_declared(a=read_excerpt("BL03", 22, 26.1), speech=speech)
    assert result.rejection is None
    assert [segment.task for segment in result.recordings[0].segments] == ["a"]
    assert result.recordings[1].segments[0].start > 8.5
