"""Encode a waveform for a page: as an SVG envelope, as a spectrogram and as playable audio."""

import base64
import io

import numpy as np
import soundfile
from PIL import Image

from voiceqa.audio.dsp import FrameArray, to_decibels
from voiceqa.audio.io import SAMPLE_RATE, Waveform

WIDTH_PIXELS = 1400
MAX_FREQUENCY_HZ = 5000
_WINDOW_SAMPLES = 512
_DYNAMIC_RANGE_DB = 60


def render_waveform_polygon(waveform: Waveform, reference: Waveform | None = None) -> str:
    """Return the min-max envelope as an SVG polygon's points, x in [0, 1000] and y in [-1, 1].

    It is scaled to the peak of `reference`: the whole recording, if `waveform` is an excerpt.
    """
    starts = np.linspace(0, len(waveform), WIDTH_PIXELS // 2, endpoint=False).astype(int)
    maxima = np.maximum.reduceat(waveform, starts)
    minima = np.minimum.reduceat(waveform, starts)
    reference = waveform if reference is None else reference
    peak = max(reference.max(), -reference.min()) or 1
    positions = np.linspace(0, 1000, len(starts))
    x_values = np.concatenate([positions, positions[::-1]])
    y_values = -np.concatenate([maxima, minima[::-1]]) / peak  # SVG's y axis points down
    return " ".join(f"{x:.1f},{y:.2f}" for x, y in zip(x_values, y_values, strict=True))


def render_spectrogram_png(waveform: Waveform, reference: Waveform | None = None) -> bytes:
    """Render a spectrogram up to `MAX_FREQUENCY_HZ`, in 16 grey levels so that it prints well.

    Black is the highest level of `reference`: the whole recording, if `waveform` is an excerpt.
    """
    level_db = _compute_spectrogram_db(waveform)
    reference_db = level_db if reference is None else _compute_spectrogram_db(reference)
    lightness = ((np.percentile(reference_db, 99.9) - level_db) / _DYNAMIC_RANGE_DB).clip(0, 1)
    buffer = io.BytesIO()
    Image.fromarray((lightness.T[::-1] * 15).round().astype(np.uint8) * 17).save(buffer, "PNG")
    return buffer.getvalue()


def _compute_spectrogram_db(waveform: Waveform) -> FrameArray:
    """Return the levels, of shape [WIDTH_PIXELS, frequency bins]."""
    if len(waveform) < _WINDOW_SAMPLES:
        waveform = np.pad(waveform, (0, _WINDOW_SAMPLES - len(waveform)))
    starts = np.linspace(0, len(waveform) - _WINDOW_SAMPLES, WIDTH_PIXELS).astype(int)
    offsets = np.arange(_WINDOW_SAMPLES + 1).clip(max=_WINDOW_SAMPLES - 1)
    frames = np.diff(waveform[starts[:, None] + offsets])  # pre-emphasis
    spectra = np.fft.rfft(frames * np.hanning(_WINDOW_SAMPLES))
    bin_count = MAX_FREQUENCY_HZ * _WINDOW_SAMPLES // SAMPLE_RATE
    return to_decibels(np.abs(spectra[:, :bin_count]) ** 2)


def encode_audio(waveform: Waveform, audio_format: str) -> bytes:
    """Encode `waveform` as 16-bit `FLAC` or `WAV`, peak-normalised so that it is audible."""
    buffer = io.BytesIO()
    peak = np.abs(waveform).max() or 1
    soundfile.write(buffer, 0.9 * waveform / peak, SAMPLE_RATE, "PCM_16", format=audio_format)
    return buffer.getvalue()


def to_data_uri(media_type: str, content: bytes) -> str:
    """Encode `content` as a data URI, so that a page needs no other file."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
