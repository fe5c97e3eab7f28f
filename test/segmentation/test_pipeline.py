"""Segmentation through `assess`: diarization, channel selection, SNR and user segments."""

import csv
import re
from dataclasses import astuple, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import synthesise_visit

from voiceqa import VoiceqaError
from voiceqa.audio.io import read_audio, slice_waveform, write_audio
from voiceqa.audio.synthesis import record
from voiceqa.augmentation.dysphonia import add_breathiness, add_roughness
from voiceqa.augmentation.effects import add_noise
from voiceqa.cli.main import main
from voiceqa.segmentation.channel_selection import Channel
from voiceqa.segmentation.pipeline import SegmentationInput, segment_visit

pytestmark = pytest.mark.slow

VISIT = synthesise_visit(2)


def get_grade(assessment):
    assert assessment.ok, assessment.status
    return assessment.ratings["grade"].value


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio(Path("visit.wav"), VISIT)


@pytest.fixture(scope="module")
def pvqd(corpora):
    """A rough voice and a healthy one, each as its /a/ and its sentences."""

    def read_tasks(name, vowel, speech):
        waveform = read_audio(corpora / f"pvqd/Audio Files/{name} ENSS.flac")
        return [
            slice_waveform(waveform / (20 * waveform.std()), *time_range)
            for time_range in (vowel, speech)
        ]

    return read_tasks("BL03", (22, 26.1), (1.9, 19.2)), read_tasks(
        "BL01", (18.1, 21.5), (0.9, 17.6)
    )


def concatenate_tasks(*waveforms):
    return record(list(waveforms), np.random.default_rng(0))


@pytest.mark.parametrize("gain", [1, 0.5])
def test_diarization_excludes_a_second_speaker(assessor, pvqd, gain):
    (vowel, speech), (_, other) = pvqd
    baseline = assessor.assess(concatenate_tasks(vowel, speech), 16_000)
    mixed = assessor.assess(concatenate_tasks(gain * other[:128_000], vowel, speech), 16_000)
    assert get_grade(mixed) == pytest.approx(get_grade(baseline), abs=0.1)
    assert not baseline.notes
    assert "a second voice" in mixed.notes[0]


def test_short_speech_file_is_not_excluded_as_an_instruction(assessor, corpora):
    result = assessor.assess([corpora / "avqi/vowel.wav", corpora / "avqi/speech.wav"])
    assert result.tasks == ("speech", "a")
    assert not result.notes


def test_two_patients_are_rejected_in_one_file_or_directory(assessor, pvqd, capsys):
    assert (
        "unclear who the patient is"
        in assessor.assess(concatenate_tasks(*pvqd[0], *pvqd[1]), 16_000).status
    )
    for index, tasks in enumerate(pvqd):
        write_audio(Path(f"pre/{index}.wav"), concatenate_tasks(*tasks))
    assert main(["compare", "pre", "visit.wav"]) == 3
    assert "before: more than one person" in capsys.readouterr().err


def test_short_files_of_two_speakers_are_rejected_by_name(pvqd, capsys):
    for name, (_, speech) in zip(("first.wav", "second.wav"), pvqd, strict=True):
        write_audio(Path(name), speech[:40_000])
    assert main(["assess", "first.wav", "second.wav", "--together"]) == 3
    assert re.search(r"in \w+\.wav is not that in \w+\.wav", capsys.readouterr().out)


def test_file_with_only_a_prompt_is_excluded(assessor, pvqd):
    (vowel, speech), (_, other) = pvqd
    result = assessor.assess([other[:40_000], vowel, speech], 16_000)
    assert get_grade(result) == get_grade(assessor.assess([vowel, speech], 16_000))


@pytest.mark.parametrize("effect", [add_breathiness, add_roughness])
def test_onset_of_dysphonia_is_not_a_speaker_change(assessor, pvqd, effect):
    vowel, speech = pvqd[1]
    first, second = np.array_split(speech, 2)
    baseline = assessor.assess(concatenate_tasks(vowel, speech), 16_000)
    result = assessor.assess(
        concatenate_tasks(vowel, first, effect(second, 1, np.random.default_rng(0))), 16_000
    )
    assert result.ok
    assert result.speech_seconds > 0.8 * baseline.speech_seconds


@pytest.mark.parametrize("other", ["silence", "inverted", "hum", "click"])
def test_channel_selection_selects_the_voice(assessor, other):
    time = np.arange(len(VISIT)) / 16_000
    sound = {
        "silence": 0 * time,
        "inverted": -VISIT,
        "hum": 0.5 * np.sin(2 * np.pi * 50 * time),
        "click": 0.9 * ((time > 1) & (time < 1.01)),
    }[other]
    expected = pytest.approx(get_grade(assessor.assess(VISIT, 16_000)), abs=0.01)
    for channels in ([sound, VISIT], [VISIT, sound]):
        result = assessor.assess(np.transpose(channels), 16_000)
        assert get_grade(result) == expected
    assert result.notes == ("channel 1 was used",) or other == "inverted"


def test_channel_argument_overrides_channel_selection(assessor, capsys):
    soundfile.write(
        "both.wav",
        np.transpose([VISIT, np.resize(synthesise_visit(0), len(VISIT))]),
        16_000,
        "FLOAT",
    )
    first, second = (get_grade(assessor.assess("both.wav", channel=channel)) for channel in (1, 2))
    assert first == pytest.approx(get_grade(assessor.assess("visit.wav")), abs=0.01)
    assert second < first - 0.3
    assert main(["assess", "both.wav", "--channel", "3"]) == 3
    assert "only 2 channels" in capsys.readouterr().out


@pytest.mark.parametrize("gap_level", [0, 1e-4])
def test_digital_silence_does_not_raise_the_snr(assessor, audio_path, gap_level):
    waveform = read_audio(audio_path)
    rng = np.random.default_rng(0)
    noisy = add_noise(waveform, rng.normal(size=len(waveform)), 5)
    gapped = np.insert(noisy, len(noisy) // 2, rng.normal(0, gap_level, 16_000))
    assert "background noise" in assessor.assess(gapped, 16_000).status


def test_noisy_segment_and_file_without_voice_are_excluded(assessor, pvqd):
    vowel, speech = pvqd[1]
    rng = np.random.default_rng(0)
    noisy = add_noise(speech[:80_000], rng.normal(size=80_000), 3)
    files = [
        concatenate_tasks(vowel, speech),
        concatenate_tasks(noisy),
        rng.normal(0, 1e-3, 48_000),
    ]
    result = assessor.assess(files, 16_000)
    assert get_grade(result) == get_grade(assessor.assess(files[0], 16_000))
    assert result.notes[0] == "array 3: passed over, with no voice"
    assert "noisy sound" in result.notes[1]


def test_all_formats_report_the_rated_audio(assessor, capsys):
    write_audio(Path("visit.wav"), synthesise_visit(2, ["a", "i", "speech"]))
    assert main(["assess", "visit.wav", "--format", "csv", "--report", "visit.html"]) == 0
    (row,) = csv.DictReader(capsys.readouterr().out.splitlines())
    assert list(row)[-9:] == [
        "grbas",
        "speech_seconds",
        "vowel_seconds",
        "snr_db",
        "reverberation_db",
        "bandwidth_hz",
        "clipped_fraction",
        "notes",
        "model",
    ]
    assert float(row["speech_seconds"]) == pytest.approx(4.2, abs=0.4)
    assert float(row["vowel_seconds"]) == pytest.approx(1.5, abs=0.15)
    assert float(row["snr_db"]) > 30
    assert (row["tasks"], row["model"]) == ("speech a", assessor.metadata.label)
    assert main(["assess", "visit.wav"]) == 0
    for text in (row["notes"], capsys.readouterr().out, Path("visit.html").read_text()):
        assert "s of /i/" in text
    assert "a sustained /a/" in assessor.assess(synthesise_visit(2, ["i"]), 16_000).status


@pytest.mark.parametrize("name", ["tasks.csv", "tasks.TextGrid"])
def test_segment_files_round_trip_and_can_be_edited(assessor, name, capsys):
    assert main(["segment", "visit.wav", "--output", name]) == 0
    expected = replace(assessor.assess("visit.wav"), notes=("your segments were used",))
    actual = assessor.assess("visit.wav", segments=name)
    assert replace(actual, ratings=expected.ratings, variation=expected.variation) == expected
    assert actual.variation == pytest.approx(expected.variation, abs=0.01)
    for scale, rating in expected.ratings.items():
        assert astuple(actual.ratings[scale]) == pytest.approx(astuple(rating), abs=0.01)
    text = Path(name).read_text()
    Path(name).write_text(text.replace(",a,", ",I,").replace('"a"', '"/i/"'))
    assert main(["assess", "visit.wav", "--segments", name]) == 0
    assert "from speech\n" in capsys.readouterr().out
    assert main(["segment", "visit.wav", "--output", name]) == 1  # the corrections are kept


def test_segments_are_accepted_as_spreadsheet_export_or_list(assessor):
    Path("tasks.csv").write_text(
        "Tasks\r\n\r\nFile;Task;Start;End\r\nC:\\x\\VISIT.wav;A;0,5;1,5\r\n"
    )
    result = assessor.assess("visit.wav", segments="tasks.csv")
    assert (result.tasks, result.vowel_seconds) == (("a",), 1)
    assert get_grade(assessor.assess(VISIT, 16_000, segments=[("a", 0.5, 1.5)])) == pytest.approx(
        get_grade(result), abs=0.01
    )
    assert "the recording lasts" in assessor.assess("visit.wav", segments=[("a", 1, 99)]).status


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("other.wav,a,0,1", "names none of these"),
        ("visit.wav,a,0,1\nvist.wav,speech,2,3", "no recording 'vist.wav'"),
        ("visit.wav,speach,0,1", "did you mean 'speech'"),
        ("visit.wav,a,1,0", "must span"),
        ("visit.wav,a,0,2\nvisit.wav,speech,1,3", "overlap"),
        ("visit.wav,a,0:01,2", "must be seconds"),
    ],
)
def test_invalid_segments_raise_a_specific_error(assessor, rows, message):
    Path("tasks.csv").write_text(f"file,task,start,end\n{rows}")
    with pytest.raises(VoiceqaError, match=message):
        assessor.assess("visit.wav", segments="tasks.csv")


def test_clean_second_speaker_does_not_replace_a_noisy_patient(assessor, pvqd):
    (vowel, speech), (_, other) = pvqd
    patient = concatenate_tasks(vowel, speech)
    noisy = add_noise(patient, np.random.default_rng(0).normal(size=len(patient)), 6)
    result = assessor.assess(np.concatenate([concatenate_tasks(other[:128_000]), noisy]), 16_000)
    assert "background noise" in result.status


def test_segment_files_match_only_their_recording_and_are_not_overwritten(assessor, monkeypatch):
    write_audio(Path("other/visit.wav"), np.pad(VISIT, (16_000, 0)))
    for name in ("tasks.csv", "visit.TextGrid"):
        assert main(["segment", "visit.wav", "--output", name]) == 0
    command = "assess visit.wav --segments tasks.csv --output tasks.csv --overwrite"
    assert main(command.split()) == 1
    monkeypatch.chdir("other")
    assert "but this one lasts" in assessor.assess("visit.wav", segments="../visit.TextGrid").status
    with pytest.raises(VoiceqaError, match="names none of these"):
        assessor.assess("visit.wav", segments="../tasks.csv")


def test_most_pairs_of_patients_from_one_site_are_rejected(corpora):
    files = sorted((corpora / "pvqd/Audio Files").glob("PT01[0-6]*"))
    waveforms = [waveform / waveform.std() for waveform in map(read_audio, files)]
    channels = (Channel.from_waveform(np.concatenate(pair)) for pair in pairwise(waveforms))
    rejections = [segment_visit([SegmentationInput("", channel)]).rejection for channel in channels]
    assert sum(rejection is not None for rejection in rejections) >= 5
