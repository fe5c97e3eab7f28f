"""The integrated loudness of ITU-R BS.1770, with the K-weighting applied to power spectra."""

import math

import numpy as np

from voiceqa.audio.io import Waveform

_HOPS_PER_SECOND = 10
_HOPS_PER_BLOCK = 4
_RELATIVE_GATE = 0.1  # -10 LU
_OFFSET_DB = -0.691
# The numerator and denominator of each of the standard's two biquads, which it gives at 48 kHz.
_FILTER_RATE = 48_000
_K_WEIGHTING = (
    ((1.53512486, -2.69169619, 1.19839281), (1, -1.69065929, 0.73248077)),
    ((1, -2, 1), (1, -1.99004745, 0.99007225)),
)


def measure_loudness(waveform: Waveform, sample_rate: int) -> float:
    """Return the loudness in LUFS of a mono waveform at up to 48 kHz, or -inf for silence.

    The standard's absolute gate is omitted, so that the result follows any gain exactly.
    """
    hop_length = sample_rate // _HOPS_PER_SECOND
    frames = np.pad(waveform, (0, -len(waveform) % hop_length)).reshape(-1, hop_length)
    z = np.exp(2j * np.pi * np.fft.rfftfreq(hop_length, 1 / sample_rate) / _FILTER_RATE)
    responses = [np.polyval(b, z) / np.polyval(a, z) for b, a in _K_WEIGHTING]
    weights = 2 * np.abs(np.prod(responses, axis=0)) ** 2  # 2, for the negative frequencies
    spectra = np.fft.rfft(frames, norm="forward")
    hop_powers = (spectra.real**2 + spectra.imag**2) @ weights.astype(np.float32)
    window_length = min(_HOPS_PER_BLOCK, len(hop_powers))
    block_powers = np.convolve(hop_powers, np.ones(window_length) / window_length, "valid")
    gated = block_powers[block_powers > _RELATIVE_GATE * block_powers.mean()]
    return _OFFSET_DB + 10 * math.log10(gated.mean()) if gated.size else -math.inf
