"""Pitch (f0) tracking, with octave error correction and rejection of unreliable tracks."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voiceqa.audio.dsp import FrameArray, to_decibels

MIN_F0_HZ = 60
MAX_F0_HZ = 650
MIN_VOICED_FRACTION = {"vowel": 0.5, "speech": 0.25}  # below it, a tracker follows noise
MIN_STRENGTH = 0.6  # the median autocorrelation; the formants of a whisper stay below it
INLIER_SEMITONES = {"vowel": 3, "speech": 8}  # from the median f0
MIN_INLIER_FRACTION = {"vowel": 0.85, "speech": 0.7}  # of the voiced frames
MIN_UPPER_OCTAVE_FRACTION = 0.15  # of a vowel's frames, for the octave above the rest to be its f0
SUBHARMONIC_DB = 6  # odd harmonics this far below the even ones are subharmonics
MIN_VOWEL_F0_RATIO = 0.62  # a vowel's f0 relative to the same speaker's speech

APERIODIC_MESSAGE = "the voice has no regular period"
UNSTABLE_PITCH_MESSAGE = "the pitch jumps or doubles"

Sound = Any  # parselmouth's


class NotMeasurableError(Exception):
    """A measure can't be computed. The message is the reason that the result reports."""


def track_pitch(sound: Sound, task: str, speech_f0_hz: float | None = None) -> FrameArray:
    """Track f0 in steps of 10 ms.

    Args:
        sound: A mono Praat sound.
        task: `vowel` or `speech`.
        speech_f0_hz: The speaker's median f0 in speech, which resolves a vowel's octave.

    Returns:
        The f0 in Hz of the voiced frames, without outliers, as [frames].

    Raises:
        NotMeasurableError: If the voice is aperiodic, or has no single f0.
    """
    pitch = sound.to_pitch(0.01, MIN_F0_HZ, MAX_F0_HZ)
    f0_hz = pitch.selected_array["frequency"]
    strengths = pitch.selected_array["strength"]
    is_voiced = f0_hz > 0
    if (
        is_voiced.mean() < MIN_VOICED_FRACTION[task]
        or np.median(strengths[is_voiced]) < MIN_STRENGTH
    ):
        raise NotMeasurableError(APERIODIC_MESSAGE)
    f0_hz = f0_hz[is_voiced]
    f0_hz = np.where(_is_halved(sound, pitch.xs()[is_voiced], f0_hz), 2 * f0_hz, f0_hz)
    if task == "vowel":
        f0_hz = _resolve_octave_drops(f0_hz, speech_f0_hz)
    is_inlier = _compute_semitone_distance(f0_hz, float(np.median(f0_hz))) <= INLIER_SEMITONES[task]
    is_too_low = speech_f0_hz and np.median(f0_hz) < MIN_VOWEL_F0_RATIO * speech_f0_hz
    if is_inlier.mean() < MIN_INLIER_FRACTION[task] or is_too_low:
        raise NotMeasurableError(UNSTABLE_PITCH_MESSAGE)
    return f0_hz[is_inlier]


def _resolve_octave_drops(f0_hz: FrameArray, speech_f0_hz: float | None) -> FrameArray:
    """Double the frames an octave below the rest of a vowel, which have gained a subharmonic.

    If `speech_f0_hz` is nearer the lower octave, the upper may be the error, so nothing changes.
    """
    upper = float(np.quantile(f0_hz, 1 - MIN_UPPER_OCTAVE_FRACTION))
    is_speech_lower = speech_f0_hz and speech_f0_hz < upper / np.sqrt(2)
    is_half = _compute_semitone_distance(2 * f0_hz, upper) <= INLIER_SEMITONES["vowel"]
    return f0_hz if is_speech_lower else np.where(is_half, 2 * f0_hz, f0_hz)


def _compute_semitone_distance(f0_hz: FrameArray, reference_hz: float) -> FrameArray:
    return np.abs(12 * np.log2(f0_hz / reference_hz))


def _is_halved(sound: Sound, times: FrameArray, f0_hz: FrameArray) -> np.ndarray:
    """Flag pitch halving: if alternate cycles differ, the tracker takes two for one period."""
    rate = sound.sampling_frequency
    window_length = round(0.08 * rate)
    windows = sliding_window_view(np.pad(sound.values[0], window_length), window_length)
    frames = windows[np.round((times - sound.xmin) * rate).astype(int) + window_length // 2]
    power = np.abs(np.fft.rfft(frames * np.hanning(window_length))) ** 2
    harmonic_bins = np.round(f0_hz[:, None] * np.arange(1, 7) * window_length / rate).astype(int)
    rows = np.arange(len(f0_hz))[:, None]
    levels_db = to_decibels(
        np.sum([power[rows, harmonic_bins + step] for step in (-1, 0, 1)], axis=0)
    )
    odd, even = levels_db[:, ::2], levels_db[:, 1::2]
    # A formant can amplify one harmonic, but can't put both the third and the fifth in a trough.
    troughs_db = (even[:, :-1] + even[:, 1:]) / 2 - odd[:, 1:]
    return (troughs_db.min(axis=1) > SUBHARMONIC_DB) & (even[:, 0] > odd[:, 0] + SUBHARMONIC_DB)
