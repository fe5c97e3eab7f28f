"""Estimate a recording's true bandwidth, which resampling or a codec can leave below Nyquist.

A good resampler or a codec leaves a cutoff in the spectrum. A poor resampler, such as linear
interpolation, leaves none: it fills the upper band with a mirror image of the lower one.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from voiceqa.audio.dsp import FrameArray, to_decibels
from voiceqa.audio.io import Waveform

_BIN_HZ = 25  # divides each of _SOURCE_RATES, so that a bin's mirror image is a bin
_KAISER_BETA = 10  # the sidelobes are lower than a 16-bit noise floor
_MAX_FRAMES = 500
_MIN_FRAMES = 5

_BAND_HZ = 100
_LEVEL_QUANTILES = (0.5, 0.9)  # the median excludes transients; the other includes fricatives
_MIN_CUTOFF_HZ = 3000
_PASSBAND_HZ = 500
_TRANSITION_HZ = 1000
_STOPBAND_HZ = (300, 6000)  # minimum and maximum width; noise-shaped dither rises further up
# The attenuation that indicates a cutoff, at two frequencies. A vowel's own spectrum can fall by
# over 30 dB above its last strong formant, but falls less steeply at higher frequencies.
_ATTENUATION_FREQUENCIES_HZ = (3500, 6000)
_MIN_ATTENUATION_DB = (40, 22)
# A quiet recording is close to its quantisation noise, so less suffices if the stopband is flat.
_FLAT_STOPBAND_RIPPLE_DB = 3
_FLAT_STOPBAND_MIN_WIDTH_HZ = 2500
_FLAT_STOPBAND_MIN_CUTOFF_HZ = 6500
_FLAT_STOPBAND_MIN_ATTENUATION_DB = 14

_SOURCE_RATES = (8000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000)
_IMAGE_WIDTH_HZ = 1000
_MIN_IMAGE_COHERENCE = 0.2

type Spectrogram = NDArray[np.complexfloating]


def estimate_bandwidth_hz(waveform: Waveform, sample_rate: int) -> float:
    """Estimate the highest frequency that a recording retains, independently of its gain.

    Args:
        waveform: [samples] at the file's native rate. At most 20 s, evenly spaced, are analysed.
        sample_rate: The sample rate of `waveform`, in Hz.

    Returns:
        The bandwidth in Hz, to within about 500 Hz. Without evidence of a lower limit it is
        `sample_rate / 2`, so a signal that merely decays into its noise floor counts as wideband.
    """
    frame_length = round(sample_rate / _BIN_HZ)
    frames = waveform[: len(waveform) // frame_length * frame_length].reshape(-1, frame_length)
    frames = frames[:: max(1, math.ceil(len(frames) / _MAX_FRAMES))]
    frames = frames[frames.any(axis=1)]
    if len(frames) < _MIN_FRAMES:
        return sample_rate / 2
    window = np.kaiser(frame_length, _KAISER_BETA).astype(np.float32)
    spectrogram = np.fft.rfft(frames * window / np.abs(frames).max())
    limits_hz = [_find_cutoff_hz(levels_db) for levels_db in _compute_levels_db(spectrogram)]
    return min(sample_rate / 2, _find_mirror_frequency_hz(spectrogram), *limits_hz)


def _compute_levels_db(spectrogram: Spectrogram) -> FrameArray:
    """Return each band's level at `_LEVEL_QUANTILES` over the frames, as [quantiles, bands]."""
    band_bins = _BAND_HZ // _BIN_HZ
    power = np.abs(spectrogram[:, : spectrogram.shape[1] // band_bins * band_bins]) ** 2
    band_power = power.reshape(len(power), -1, band_bins).mean(axis=2)
    return to_decibels(np.quantile(band_power, _LEVEL_QUANTILES, axis=0))


def _find_cutoff_hz(levels_db: FrameArray) -> float:
    """Return the lowest low-pass cutoff in `levels_db` ([bands]), or infinity if there is none."""
    passband_width = _PASSBAND_HZ // _BAND_HZ
    transition_width = _TRANSITION_HZ // _BAND_HZ
    min_width, max_width = (width_hz // _BAND_HZ for width_hz in _STOPBAND_HZ)
    smoothed_db = sliding_window_view(levels_db, min_width).mean(axis=1)
    edges = np.arange(_MIN_CUTOFF_HZ // _BAND_HZ, len(smoothed_db) - transition_width)
    passband_db = sliding_window_view(levels_db, passband_width)[edges - passband_width]
    padded_db = np.pad(smoothed_db, (0, max_width), mode="edge")
    stopband_db = sliding_window_view(padded_db, max_width)[edges + transition_width]
    attenuation_db = passband_db.mean(axis=1) - stopband_db.max(axis=1)
    threshold_db = np.interp(edges * _BAND_HZ, _ATTENUATION_FREQUENCIES_HZ, _MIN_ATTENUATION_DB)
    is_flat = np.ptp(stopband_db, axis=1) < _FLAT_STOPBAND_RIPPLE_DB
    is_flat &= edges * _BAND_HZ >= _FLAT_STOPBAND_MIN_CUTOFF_HZ
    is_flat &= (len(levels_db) - edges - transition_width) * _BAND_HZ >= _FLAT_STOPBAND_MIN_WIDTH_HZ
    threshold_db[is_flat] = _FLAT_STOPBAND_MIN_ATTENUATION_DB
    detected_edges = edges[attenuation_db > threshold_db]
    if not len(detected_edges):
        return math.inf
    start = detected_edges[0]
    transition_db = levels_db[start - 1 : start + transition_width + min_width]
    steepest_offset = np.argmax(transition_db[:-2] - transition_db[2:])
    return float((start + steepest_offset) * _BAND_HZ)


def _find_mirror_frequency_hz(spectrogram: Spectrogram) -> float:
    """Return the lowest Nyquist frequency that the spectrum is mirrored about, or infinity.

    After upsampling from `rate`, the bin at `rate - f` is the complex conjugate of the bin at `f`,
    times a constant. So their phase advances from frame to frame cancel.
    """
    phasors = spectrogram / (np.abs(spectrogram) + 1e-20)
    advances = phasors[1:] * phasors[:-1].conj()
    advances -= advances.mean(axis=0)  # those of a strictly periodic signal can cancel too
    threshold = max(_MIN_IMAGE_COHERENCE, len(advances) ** -0.5)  # few frames cohere by chance
    image_width = _IMAGE_WIDTH_HZ // _BIN_HZ
    for rate in _SOURCE_RATES:
        rate_bin = rate // _BIN_HZ
        image_bins = np.arange(rate_bin // 2 + 1, min(rate_bin, advances.shape[1]))
        if len(image_bins) < image_width:
            break
        coherence = (advances[:, image_bins] * advances[:, rate_bin - image_bins]).real.mean(axis=0)
        if sliding_window_view(coherence, image_width).mean(axis=1).max() > threshold:
            return rate / 2
    return math.inf
