"""Clinical acoustic measures (f0, jitter, shimmer, HNR, CPPS, AVQI). Needs the `praat` extra."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass

import numpy as np
import parselmouth
import soxr
from parselmouth.praat import call

from voiceqa.acoustics.measures import (
    AVQI_PART_SECONDS,
    MEASURES,
    AcousticInput,
    AcousticResult,
    NativeRateAudio,
)
from voiceqa.acoustics.pitch import APERIODIC_MESSAGE, NotMeasurableError, Sound, track_pitch

AVQI_BANDWIDTH_HZ = 10_000  # the upper limit of its slope and tilt
BANDWIDTH_TOLERANCE_HZ = 500  # an anti-aliasing filter starts below the Nyquist frequency
AVQI_MIN_PART_SECONDS = 1
# Cross-correlation is quadratic in the sample rate, and this rate resolves the period as well.
TRACKING_RATE = 16_000
TRACKING_STEP_SECONDS = 0.01  # only means over the frames are used
PERIOD_RANGE = 1.5  # cycles are searched within this factor of the f0
TOO_SHORT_MESSAGE = "too little voiced sound"
TASK_LABELS = {"speech": "speech", "a": "/a/"}


@dataclass(frozen=True)
class AvqiComponents:
    """The components of the Acoustic Voice Quality Index v03.01 (Barsties and Maryn)."""

    cpps: float
    hnr: float
    shimmer: float  # in percent
    shimmer_db: float
    slope: float
    tilt: float

    @property
    def index(self) -> float:
        periodicity = -0.177 * self.cpps - 0.006 * self.hnr
        shimmer = -0.037 * self.shimmer + 0.941 * self.shimmer_db
        spectrum = 0.01 * self.slope + 0.093 * self.tilt
        return 2.8902 * (4.152 + periodicity + shimmer + spectrum)


def compute_praat_measures(acoustic_input: AcousticInput) -> AcousticResult:
    """Compute every measure in `MEASURES`, or record why it is missing."""
    result = AcousticResult()
    values = result.values
    speech = to_praat_sound(acoustic_input.speech)
    vowel = to_praat_sound(acoustic_input.vowel)
    voiced = None
    values["longest_phonation"] = acoustic_input.longest_vowel_seconds

    with _collect_measures(result, "f0_speech", "f0_sd_speech"):
        f0_hz = track_pitch(_resample_for_tracking(_require_task(speech, "speech")), "speech")
        values["f0_speech"] = float(np.median(f0_hz))
        values["f0_sd_speech"] = float(f0_hz.std())
    with _collect_measures(result, "cpps_speech"):
        voiced = _truncate(
            extract_voiced_speech(_require_task(speech, "speech")), AVQI_PART_SECONDS
        )
        values["cpps_speech"] = compute_cpps_db(voiced)
    with _collect_measures(result, "f0_vowel", "f0_sd_vowel", "jitter", "shimmer", "hnr"):
        tracked = _resample_for_tracking(_require_task(vowel, "/a/"))
        f0_hz = track_pitch(tracked, "vowel", values["f0_speech"])
        values["f0_vowel"] = float(np.median(f0_hz))
        values["f0_sd_vowel"] = float(f0_hz.std())
        values |= _measure_perturbation(vowel, tracked, float(np.median(f0_hz)))
    with _collect_measures(result, "cpps_vowel"):
        values["cpps_vowel"] = compute_cpps_db(_require_task(vowel, "/a/"))
    with _collect_measures(result, "longest_phonation"):
        _require_task(acoustic_input.longest_vowel_seconds, "sustained vowel")
    with _collect_measures(result, *(name for name in MEASURES if name.startswith("avqi"))):
        _require_task(vowel, "/a/")
        _require_task(speech, "speech")
        _require_bandwidth(acoustic_input, AVQI_BANDWIDTH_HZ)
        if result.missing_reasons.get("f0_vowel") == APERIODIC_MESSAGE:
            raise NotMeasurableError(APERIODIC_MESSAGE)
        avqi = _compute_balanced_avqi(voiced, vowel, values["cpps_speech"], values["cpps_vowel"])
        values |= {f"avqi_{name}": value for name, value in asdict(avqi).items()}
        values["avqi"] = avqi.index
    return result


def compute_avqi_components(sound: Sound, cpps: float) -> AvqiComponents:
    """Compute the AVQI's components.

    Args:
        sound: Voiced speech followed by a sustained vowel, with `AVQI_BANDWIDTH_HZ` of bandwidth.
        cpps: The CPPS of the whole `sound`, in dB.
    """
    spectrum = call(sound, "To Ltas", 1)
    trend = call(spectrum, "Compute trend line", 1, 10_000)
    slope, tilt = (
        call(ltas, "Get slope", 0, 1000, 1000, 10_000, "energy") for ltas in (spectrum, trend)
    )
    pulses = call(sound, "To PointProcess (periodic, cc)", 50, 400)
    shimmer, shimmer_db = (
        _measure_shimmer(sound, pulses, variant) for variant in ("local", "local_dB")
    )
    tracked = _resample_for_tracking(sound)
    hnr = _measure_hnr_db(tracked, _track_pitch_cc(tracked, 75, 600), 75, 600)
    return AvqiComponents(cpps, hnr, 100 * shimmer, shimmer_db, slope, tilt)


def extract_voiced_speech(speech: Sound) -> Sound:
    """Remove silences, and 30 ms frames with low energy or a high zero-crossing rate."""
    grid = call(speech, "To TextGrid (silences)", 50, 0.003, -25, 0.1, 0.1, "silence", "sounding")
    intervals = call([speech, grid], "Extract intervals where", 1, False, "is equal to", "sounding")
    samples = _concatenate(intervals if isinstance(intervals, list) else [intervals]).values[0]
    frame_length = round(0.03 * speech.sampling_frequency)
    frames = samples[: len(samples) // frame_length * frame_length].reshape(-1, frame_length)
    crossings = np.diff(frames > 0, axis=1).sum(axis=1) / 0.03
    voiced = (np.square(frames).mean(axis=1) > 0.3 * np.square(samples).mean()) & (crossings < 3000)
    if not voiced.any():
        raise NotMeasurableError(TOO_SHORT_MESSAGE)
    return parselmouth.Sound(frames[voiced].ravel(), speech.sampling_frequency)


def compute_cpps_db(sound: Sound) -> float:
    """Measure the smoothed cepstral peak prominence, with the AVQI's settings."""
    cepstra = call(sound, "To PowerCepstrogram", 60, 0.002, 5000, 50)
    peak = (60, 330, 0.05, "Parabolic")
    return call(cepstra, "Get CPPS", False, 0.01, 0.001, *peak, 0.001, 0, "Straight", "Robust")


@contextmanager
def _collect_measures(result: AcousticResult, *names: str) -> Iterator[None]:
    """Round the values of `names` that the block sets, and record why the others are missing."""
    reason = APERIODIC_MESSAGE
    try:
        yield
    except NotMeasurableError as error:
        reason = str(error)
    except parselmouth.PraatError:
        reason = TOO_SHORT_MESSAGE
    for name in names:
        value = result.values[name]
        if value is not None and math.isfinite(value):
            result.values[name] = round(float(value), 3) + 0.0  # turns -0.0 into 0.0
        else:
            result.values[name] = None
            result.missing_reasons[name] = reason


def _require_task(sound: Sound, task: str) -> Sound:
    if sound is None:
        raise NotMeasurableError(f"no {task} was heard")
    return sound


def _require_bandwidth(acoustic_input: AcousticInput, required_hz: float) -> None:
    for task, bandwidth_hz in acoustic_input.bandwidths_hz.items():
        if bandwidth_hz < required_hz - BANDWIDTH_TOLERANCE_HZ:
            # Kept to one line of the report's table, or the report would need a second sheet.
            raise NotMeasurableError(
                f"the {TASK_LABELS[task]} ends at {bandwidth_hz / 1000:.0f} kHz; record at 44.1 kHz"
            )


def _compute_balanced_avqi(
    voiced: Sound, vowel: Sound, *full_part_cpps: float | None
) -> AvqiComponents:
    """Use equal durations of speech and vowel, for which the published threshold holds."""
    seconds = min(voiced.duration, vowel.duration) if voiced else 0
    if seconds < AVQI_MIN_PART_SECONDS:
        raise NotMeasurableError(f"needs {AVQI_MIN_PART_SECONDS} s each of /a/ and voiced speech")
    parts = [voiced, vowel]
    # CPPS is a mean over frames, so that of two equal parts is the mean of theirs.
    cpps = [
        cached_cpps
        if cached_cpps is not None and part.duration < seconds + 0.01
        else compute_cpps_db(_truncate(part, seconds))
        for part, cached_cpps in zip(parts, full_part_cpps, strict=True)
    ]
    return compute_avqi_components(
        _concatenate([_truncate(part, seconds) for part in parts]), sum(cpps) / 2
    )


def _measure_perturbation(vowel: Sound, tracked: Sound, f0_hz: float) -> dict[str, float]:
    limits = f0_hz / PERIOD_RANGE, f0_hz * PERIOD_RANGE
    pitch = _track_pitch_cc(tracked, *limits)
    if pitch.count_voiced_frames() < pitch.n_frames / 2:
        raise NotMeasurableError("too few regular cycles")
    pulses = call([vowel, pitch], "To PointProcess (cc)")
    return {
        "jitter": 100 * call(pulses, "Get jitter (local)", 0, 0, 0.0001, 0.02, 1.3),
        "shimmer": 100 * _measure_shimmer(vowel, pulses, "local"),
        "hnr": _measure_hnr_db(tracked, pitch, *limits),
    }


def to_praat_sound(clips: list[NativeRateAudio]) -> Sound | None:
    """Concatenate `clips` and high-pass filter them at 34 Hz. No clips give None."""
    sounds = [parselmouth.Sound(samples.astype(float), rate) for samples, rate in clips]
    return call(_concatenate(sounds), "Filter (stop Hann band)", 0, 34, 0.1) if sounds else None


def _concatenate(sounds: list[Sound]) -> Sound:
    rate = min(sound.sampling_frequency for sound in sounds)
    return parselmouth.Sound.concatenate(
        [sound if sound.sampling_frequency == rate else sound.resample(rate) for sound in sounds]
    )


def _truncate(sound: Sound, seconds: float) -> Sound:
    return sound.extract_part(0, min(seconds, sound.duration))


def _resample_for_tracking(sound: Sound) -> Sound:
    samples = soxr.resample(sound.values[0], sound.sampling_frequency, TRACKING_RATE)
    return parselmouth.Sound(samples, TRACKING_RATE)


def _track_pitch_cc(sound: Sound, min_f0_hz: float, max_f0_hz: float) -> Sound:
    costs = (0.03, 0.45, 0.01, 0.35, 0.14)
    return call(
        sound, "To Pitch (cc)", TRACKING_STEP_SECONDS, min_f0_hz, 15, False, *costs, max_f0_hz
    )


def _measure_hnr_db(sound: Sound, pitch: Sound, min_f0_hz: float, max_f0_hz: float) -> float:
    pulses = call([sound, pitch], "To PointProcess (cc)")
    limits = (0, 0, min_f0_hz, max_f0_hz, 1.3, 1.6, 0.03, 0.45)
    report = call([sound, pitch, pulses], "Voice report", *limits)
    value = report.partition("Mean harmonics-to-noise ratio:")[2].split()[0]
    return math.nan if "undefined" in value else float(value)


def _measure_shimmer(sound: Sound, pulses: Sound, variant: str) -> float:
    return call([sound, pulses], f"Get shimmer ({variant})", 0, 0, 0.0001, 0.02, 1.3, 1.6)
