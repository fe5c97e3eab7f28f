"""The AVQI is given only for audio that has its 10 kHz of bandwidth."""

import csv

import numpy as np
import pytest
import soundfile
import soxr
from helpers import encode_with_ffmpeg, extend_bandwidth, synthesise_visit

from voiceqa.cli.main import main

pytestmark = pytest.mark.slow

SAMPLE_RATE = 44_100


def write_visit(path, tasks, source_rate=SAMPLE_RATE):
    """Write a 16-bit file at `SAMPLE_RATE`, whose audio was once sampled at `source_rate`."""
    wideband = extend_bandwidth(synthesise_visit(tasks=tasks), SAMPLE_RATE)
    source = soxr.resample(wideband, SAMPLE_RATE, source_rate)
    soundfile.write(path, soxr.resample(source, source_rate, SAMPLE_RATE), SAMPLE_RATE)
    return path


def assert_only_avqi_is_missing(result, expected_reason):
    assert result.ok, result.status
    for name, value in result.acoustics.items():
        assert (value is None) == name.startswith("avqi"), name
    assert expected_reason in result.acoustic_notes["avqi"]


def test_an_upsampled_file_gets_the_reason_and_the_remedy_instead_of_an_avqi(tmp_path, capsys):
    wideband = write_visit(tmp_path / "wideband.wav", ["a", "speech"])
    upsampled = write_visit(tmp_path / "upsampled.wav", ["a", "speech"], 16_000)
    assert main(["assess", str(wideband), str(upsampled), "--acoustics", "--format", "csv"]) == 0
    rows = {row["file"]: row for row in csv.DictReader(capsys.readouterr().out.splitlines())}
    assert 0 < float(rows[str(wideband)]["avqi"]) < 10
    assert rows[str(upsampled)]["avqi"] == ""
    assert "the speech ends at 8 kHz" in rows[str(upsampled)]["acoustic_notes"]
    assert "record at 44.1 kHz" in rows[str(upsampled)]["acoustic_notes"]


@pytest.mark.parametrize(
    ("narrowband_task", "wideband_tasks", "expected_reason"),
    [
        ("a", ["speech"], "the /a/ ends at 4 kHz;"),
        ("speech", ["a"], "the speech ends at 4 kHz;"),
        ("speech", ["a", "speech"], "the speech ends at 4 kHz;"),
    ],
)
def test_one_narrowband_file_in_a_visit_is_detected(
    assessor, tmp_path, narrowband_task, wideband_tasks, expected_reason
):
    files = [
        write_visit(tmp_path / "first.wav", [narrowband_task], 8000),
        write_visit(tmp_path / "second.wav", wideband_tasks),
    ]
    assert_only_avqi_is_missing(assessor.assess(files, acoustics=True), expected_reason)


@pytest.mark.parametrize(
    ("name", "codec", "output_rate"),
    [
        ("visit.mp3", "libmp3lame", 44_100),
        ("visit.m4a", "aac", 44_100),
        ("visit.ogg", "libopus", 48_000),
    ],
)
def test_a_low_pass_codec_gives_no_avqi(assessor, tmp_path, name, codec, output_rate):
    wideband = extend_bandwidth(synthesise_visit(), SAMPLE_RATE).astype(np.float32)
    path = encode_with_ffmpeg(
        tmp_path / name,
        [wideband],
        codec,
        SAMPLE_RATE,
        output_rate,
        codec_options={"cutoff": "8000"},
    )
    assert_only_avqi_is_missing(assessor.assess(path, acoustics=True), "ends at 8 kHz")


@pytest.mark.parametrize(("sample_rate", "gain"), [(22_050, 1), (25_000, 1), (44_100, 0.05)])
def test_wideband_audio_keeps_its_avqi(assessor, sample_rate, gain):
    wideband = soxr.resample(extend_bandwidth(synthesise_visit(), 48_000), 48_000, sample_rate)
    samples = (2**15 * gain * wideband).round().astype(np.int16)
    assert 0 < assessor.assess(samples, sample_rate, acoustics=True).acoustics["avqi"] < 10
