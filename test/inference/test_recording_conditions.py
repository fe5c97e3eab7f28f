"""The bundled model in rooms, through codecs and after clipping, on real voices."""

import csv

import numpy as np
import pytest

from voiceqa.audio.io import read_audio, write_audio
from voiceqa.augmentation.channel import apply_low_pass
from voiceqa.augmentation.effects import convolve, simulate_sample_rate
from voiceqa.augmentation.noise_corpus import trim_rir
from voiceqa.augmentation.reverb import measure_reverberation
from voiceqa.augmentation.test_conditions import DISTORTION_CONDITIONS
from voiceqa.cli.main import main
from voiceqa.reports.text import AssessmentColumns, format_assessment
from voiceqa.segmentation.types import AnnotatedAudio

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def waveform(corpora):
    return read_audio(corpora / "pvqd/Audio Files/BL01 ENSS.flac")


@pytest.fixture(scope="module")
def dry_result(assessor, waveform):
    return assessor.assess(waveform, 16_000)


def test_a_headset_recording_is_reported_as_dry_wideband_and_unclipped(assessor, dry_result):
    assert dry_result.reverberation_db < -18
    assert (dry_result.bandwidth_hz, dry_result.clipped_fraction) == (8000, 0)
    columns = AssessmentColumns(assessor.metadata)
    table, csv = (
        format_assessment(dry_result, columns, name, is_first=True) for name in ("table", "csv")
    )
    assert "dB, bandwidth 8.0 kHz." in table
    assert '"snr_db","reverberation_db","bandwidth_hz","clipped_fraction"' in csv


@pytest.mark.parametrize("room", ["empty_bedroom", "office_1"])
def test_a_room_is_estimated_and_its_effect_is_within_the_wider_variation(
    assessor, corpora, waveform, dry_result, room
):
    rir = trim_rir(read_audio(corpora / f"rooms/{room}.flac"))
    result = assessor.assess(convolve(waveform, rir), 16_000)
    expected_db = 10 * np.log10(measure_reverberation(rir) + 0.01)
    assert result.reverberation_db == pytest.approx(expected_db, abs=4)
    assert result.variation["grade"] > dry_result.variation["grade"]
    change = assessor.compare(waveform, convolve(waveform, rir), 16_000).changes["grade"]
    assert abs(change.change) < change.variation


def test_the_bandwidth_is_that_of_the_audio_and_not_of_its_sample_rate(assessor, waveform):
    result = assessor.assess(simulate_sample_rate(waveform, 8000), 16_000)
    assert result.bandwidth_hz == pytest.approx(4000, abs=300)


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("low_opus", "bit rate"),
        ("clipping", "clipped"),
        ("half_rate", "sample rate"),
    ],
)
def test_an_untested_condition_is_rejected_with_its_cause(assessor, waveform, condition, cause):
    rng = np.random.default_rng(0)
    distorted = DISTORTION_CONDITIONS[condition].apply(AnnotatedAudio(waveform, []), rng)
    result = assessor.assess(distorted.waveform, 16_000)
    assert cause in result.status
    assert not result.ratings


def test_a_muffled_recording_is_rejected(assessor, waveform):
    muffled = apply_low_pass(waveform, muffling=1.8, rng=np.random.default_rng(0))
    assert "muffled" in assessor.assess(muffled, 16_000).status


def test_reverberant_recordings_that_are_rated_get_a_report_and_a_note(
    corpora, waveform, tmp_path, capsys
):
    """Single chunks of the report's timeline may exceed a limit that the visit is within."""
    noted_count = 0
    for index, rir_path in enumerate(sorted((corpora / "rooms").iterdir())[:3]):
        path = tmp_path / f"visit{index}.wav"
        write_audio(path, convolve(waveform, trim_rir(read_audio(rir_path))))
        report = path.with_suffix(".html")
        status = main(["assess", str(path), "--report", str(report), "--format", "csv"])
        (row,) = csv.DictReader(capsys.readouterr().out.splitlines())
        if row["status"] == "ok":
            assert status == 0
            is_noted = "record nearer the microphone" in report.read_text()
            assert is_noted == (float(row["reverberation_db"]) >= 0)
            noted_count += is_noted
    assert noted_count


def test_a_hall_is_rejected_or_rated_with_a_much_wider_variation(assessor, waveform, dry_result):
    rng = np.random.default_rng(0)
    hall = DISTORTION_CONDITIONS["hall"].apply(AnnotatedAudio(waveform, []), rng)
    result = assessor.assess(hall.waveform, 16_000)
    if result.ok:
        assert result.reverberation_db > 0
        assert result.variation["grade"] > 1.5 * dry_result.variation["grade"]
    else:
        assert "reverberation" in result.status
