"""Praat's jitter, shimmer, HNR, CPPS and spectral slope. It needs the `praat` extra."""

from collections.abc import Sequence

import numpy as np

from voiceqa.acoustics.measures import require_praat
from voiceqa.audio.dsp import FrameArray
from voiceqa.audio.io import SAMPLE_RATE
from voiceqa.config.encoders import EncoderConfig
from voiceqa.systems.ridge.blocks import Extractor, TaskAudio

# Jitter and shimmer are undefined for an aperiodic voice; impute those of a very irregular one.
APERIODIC_JITTER = 0.08
APERIODIC_SHIMMER = 0.25
# Praat's defaults: the time range, the period floor and ceiling in s, the maximum period factor.
_PERIOD_ARGUMENTS = (0, 0, 0.0001, 0.02, 1.3)


def open_extractor(encoders: Sequence[EncoderConfig], use_gpu: bool) -> Extractor:
    """Return the extractor of seven measures of a task."""
    require_praat()
    return _extract_features


def _extract_features(audio: TaskAudio) -> FrameArray:
    from parselmouth import Sound
    from parselmouth.praat import call

    sound = Sound(np.pad(np.concatenate(audio.pieces), SAMPLE_RATE // 20), SAMPLE_RATE)
    pitch = sound.to_pitch(0.01)
    pulses = call([sound, pitch], "To PointProcess (cc)")
    jitter = call(pulses, "Get jitter (local)", *_PERIOD_ARGUMENTS)
    shimmer = call([sound, pulses], "Get shimmer (local)", *_PERIOD_ARGUMENTS, 1.6)
    f0_hz = pitch.selected_array["frequency"]
    strengths = pitch.selected_array["strength"]
    voiced_strengths = strengths[f0_hz > 0].clip(0.01, 0.999)
    # Coarser and faster than the CPPS of a report, which must match published values.
    cepstra = call(sound, "To PowerCepstrogram", 60, 0.02, 4000, 50)
    peak_arguments = (60, 330, 0.05, "Parabolic")
    trend_arguments = (0.001, 0, "Straight", "Least squares")
    measures = [
        np.log(np.nan_to_num(jitter, nan=APERIODIC_JITTER) + 1e-4),
        np.log(np.nan_to_num(shimmer, nan=APERIODIC_SHIMMER) + 1e-3),
        np.mean(10 * np.log10(voiced_strengths / (1 - voiced_strengths)))
        if len(voiced_strengths)
        else 0,
        call(cepstra, "Get CPPS", False, 0.02, 0.001, *peak_arguments, *trend_arguments),
        call(call(sound, "To Ltas", 100), "Get slope", 0, 1000, 1000, 4000, "energy"),
        np.mean(f0_hz > 0),
        np.log2(f0_hz[f0_hz > 0]).std() if len(voiced_strengths) else 0,
    ]
    return np.nan_to_num(np.array(measures, float), posinf=0, neginf=0)
