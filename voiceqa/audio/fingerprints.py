"""Audio fingerprints, which match a recording after transcoding, a gain change or trimming.

A fingerprint is 260 bits from the 0.4 s around the loudest moment. Each is the sign of the change,
from one frame to the next, in the contrast between two adjacent bands (Haitsma and Kalker 2002).
Neither the audio nor the speaker can be recovered from it, and a repetition doesn't match it.
"""

from collections.abc import Collection

import numpy as np

from voiceqa.audio.dsp import HOP_LENGTH, compute_band_power, to_decibels
from voiceqa.audio.io import Waveform

FRAME_COUNT = 21
MAX_HAMMING_DISTANCE = 45  # two repetitions differ in about 130
_LOUDNESS_WINDOW = 4 * HOP_LENGTH


def compute_audio_fingerprint(waveform: Waveform) -> str:
    """Compute a 16 kHz recording's fingerprint in hex. It is empty for silence."""
    padded = np.pad(waveform, FRAME_COUNT * HOP_LENGTH)
    energy = np.cumsum(np.square(np.diff(padded), dtype=float))
    if not energy[-1]:
        return ""
    # Two moving sums make a triangular window, which has a sharper peak than a rectangular one.
    sums = np.cumsum(energy[_LOUDNESS_WINDOW:] - energy[:-_LOUDNESS_WINDOW])
    loudest = int((sums[_LOUDNESS_WINDOW:] - sums[:-_LOUDNESS_WINDOW]).argmax()) + _LOUDNESS_WINDOW
    length = FRAME_COUNT * HOP_LENGTH
    start = int(np.clip(loudest - length // 2, length, max(length, len(waveform))))
    levels_db = to_decibels(compute_band_power(padded[start : start + length]))
    return np.packbits(np.diff(np.diff(levels_db, axis=1), axis=0) > 0).tobytes().hex()


def has_matching_fingerprint(fingerprint: str, references: Collection[str]) -> bool:
    """Whether `fingerprint` is within `MAX_HAMMING_DISTANCE` bits of any of `references`."""
    bits = int(fingerprint or "0", 16)
    return bool(fingerprint) and any(
        (bits ^ int(reference, 16)).bit_count() <= MAX_HAMMING_DISTANCE
        for reference in references
        if reference
    )
