"""The bandwidth estimate, on synthetic voices with a known bandwidth."""

import numpy as np
import pytest
import soxr
from helpers import extend_bandwidth, synthesise_visit
from scipy.signal import resample_poly

from voiceqa.audio.bandwidth import estimate_bandwidth_hz

SAMPLE_RATE = 44_100
WIDEBAND = extend_bandwidth(synthesise_visit(tasks=["speech"]), SAMPLE_RATE)


def upsample(waveform, source_rate, method):
    if method == "soxr":
        return soxr.resample(waveform, source_rate, SAMPLE_RATE)
    if method == "short_fir":
        return resample_poly(waveform, SAMPLE_RATE, source_rate)
    positions = np.arange(0, len(waveform) - 1, source_rate / SAMPLE_RATE)
    if method == "linear":
        return np.interp(positions, np.arange(len(waveform)), waveform)
    return waveform[positions.astype(int)]


def quantise(waveform, sample_format):
    if sample_format == "float":
        return waveform.astype(np.float32)
    dither = np.random.default_rng(0).triangular(-1, 0, 1, len(waveform))
    scaled = 2**15 * waveform + (dither if sample_format == "dithered_int16" else 0)
    return (scaled.round() / 2**15).astype(np.float32)


@pytest.mark.parametrize("sample_format", ["float", "int16", "dithered_int16"])
@pytest.mark.parametrize("method", ["soxr", "short_fir", "linear", "zero_order_hold"])
@pytest.mark.parametrize("source_rate", [8000, 11_025, 16_000, 22_050])
def test_upsampled_audio_has_the_bandwidth_of_its_source(source_rate, method, sample_format):
    source = soxr.resample(WIDEBAND, SAMPLE_RATE, source_rate)
    waveform = quantise(upsample(source, source_rate, method), sample_format)
    # The anti-aliasing filter removes the top 5 to 8% of the source's band.
    assert estimate_bandwidth_hz(waveform, SAMPLE_RATE) == pytest.approx(source_rate / 2, rel=0.08)


def test_a_cutoff_is_detected_17_db_above_the_dither():
    source = np.random.default_rng(0).normal(0, 6.5e-5, 3 * 16_000)
    waveform = quantise(upsample(source, 16_000, "soxr"), "dithered_int16")
    assert estimate_bandwidth_hz(waveform, SAMPLE_RATE) == pytest.approx(8000, abs=500)


@pytest.mark.parametrize("gain", [1, 0.01])
@pytest.mark.parametrize("sample_rate", [8000, 16_000, 22_050, 25_000, 44_100])
def test_audio_at_its_native_rate_reaches_the_nyquist_frequency(sample_rate, gain):
    waveform = quantise(gain * soxr.resample(WIDEBAND, SAMPLE_RATE, sample_rate), "int16")
    assert estimate_bandwidth_hz(waveform, sample_rate) == pytest.approx(sample_rate / 2, abs=500)


@pytest.mark.parametrize("gain", [1e-6, 2**31])
def test_gain_digital_silence_and_duration_do_not_change_the_estimate(gain):
    narrowband = soxr.resample(synthesise_visit(), 16_000, SAMPLE_RATE)
    waveform = np.pad(np.tile(gain * narrowband, 4), (0, 40 * SAMPLE_RATE))
    assert estimate_bandwidth_hz(waveform, SAMPLE_RATE) == pytest.approx(8000, abs=500)


@pytest.mark.parametrize("waveform", [np.zeros(0), np.zeros(SAMPLE_RATE), WIDEBAND[:3000]])
def test_too_little_signal_gives_the_nyquist_frequency(waveform):
    assert estimate_bandwidth_hz(waveform, SAMPLE_RATE) == SAMPLE_RATE / 2
