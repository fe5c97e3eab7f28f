"""The acoustic measures that voiceqa reports, and the selection of the audio to measure."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec

import numpy as np

from voiceqa.audio.bandwidth import estimate_bandwidth_hz
from voiceqa.audio.io import TimeRange, Waveform
from voiceqa.errors import VoiceqaError

AVQI_PART_SECONDS = 3  # of vowel, and of voiced speech: the balance that AVQI v03.01 was built on
SPEECH_SECONDS = 20  # enough to contain AVQI_PART_SECONDS of voiced speech
VOWEL_RANGE_SECONDS = (2, 8)  # a longer vowel is a maximum phonation time trial
VOWEL_EDGE_SECONDS = 0.25  # trimmed from the onset and the offset
AVQI_THRESHOLD = 2.43


@dataclass(frozen=True)
class Measure:
    title: str
    unit: str
    decimals: int


MEASURES = {
    "f0_vowel": Measure("f0, /a/", "Hz", 0),
    "f0_sd_vowel": Measure("SD of f0, /a/", "Hz", 1),
    "jitter": Measure("Jitter (local), /a/", "%", 2),
    "shimmer": Measure("Shimmer (local), /a/", "%", 2),
    "hnr": Measure("HNR, /a/", "dB", 1),
    "cpps_vowel": Measure("CPPS, /a/", "dB", 1),
    "longest_phonation": Measure("Longest phonation", "s", 1),
    "f0_speech": Measure("f0, speech", "Hz", 0),
    "f0_sd_speech": Measure("SD of f0, speech", "Hz", 1),
    "cpps_speech": Measure("CPPS, voiced speech", "dB", 1),
    "avqi": Measure("AVQI v03.01", "", 2),
    "avqi_cpps": Measure("AVQI's CPPS", "dB", 1),
    "avqi_hnr": Measure("AVQI's HNR", "dB", 1),
    "avqi_shimmer": Measure("AVQI's shimmer", "%", 2),
    "avqi_shimmer_db": Measure("AVQI's shimmer in dB", "dB", 2),
    "avqi_slope": Measure("AVQI's slope", "dB", 1),
    "avqi_tilt": Measure("AVQI's tilt", "dB", 1),
}

NativeRateAudio = tuple[Waveform, int]  # with its sample rate


@dataclass(frozen=True)
class LazySegment:
    """A segment, with a function that reads it at its file's native sample rate."""

    task: str
    time_range: TimeRange
    read: Callable[[list[TimeRange]], list[NativeRateAudio]]  # shared by a recording's segments

    @property
    def seconds(self) -> float:
        return self.time_range[1] - self.time_range[0]


@dataclass(frozen=True)
class AcousticInput:
    """The audio of one visit that the measures are computed on."""

    speech: list[NativeRateAudio]
    vowel: list[NativeRateAudio]
    longest_vowel_seconds: float | None
    # By task (`speech`, `a`): the lowest among the recordings that its audio comes from.
    bandwidths_hz: dict[str, float] = field(default_factory=dict)


@dataclass
class AcousticResult:
    values: dict[str, float | None] = field(default_factory=lambda: dict.fromkeys(MEASURES))
    missing_reasons: dict[str, str] = field(default_factory=dict)  # why a value is None


def has_praat() -> bool:
    """Whether the `praat` extra is installed."""
    return find_spec("parselmouth") is not None


def require_praat() -> None:
    """Raise `VoiceqaError` if the `praat` extra is missing."""
    if not has_praat():
        raise VoiceqaError("acoustic measures need the praat extra: pip install praat-parselmouth")


def read_acoustic_input(segments: Sequence[LazySegment]) -> AcousticInput:
    """Read a visit's first `SPEECH_SECONDS` of speech, and the steady middle of one /a/."""
    selected = [*_select_speech(segments), *_select_vowel(segments)]
    clips_by_task: dict[str, list[NativeRateAudio]] = {"speech": [], "a": []}
    bandwidths_hz: dict[str, float] = {}
    for read in dict.fromkeys(segment.read for segment in selected):  # one decoding per recording
        recording_segments = [segment for segment in selected if segment.read is read]
        clips = read([segment.time_range for segment in recording_segments])
        for task in dict.fromkeys(segment.task for segment in recording_segments):
            task_clips = [
                clip
                for segment, clip in zip(recording_segments, clips, strict=True)
                if segment.task == task
            ]
            clips_by_task[task] += task_clips
            bandwidth_hz = _estimate_joint_bandwidth_hz(task_clips)
            bandwidths_hz[task] = min(bandwidth_hz, bandwidths_hz.get(task, math.inf))
    vowel_durations = (segment.seconds for segment in segments if segment.task != "speech")
    return AcousticInput(
        speech=clips_by_task["speech"],
        vowel=clips_by_task["a"],
        longest_vowel_seconds=max(vowel_durations, default=None),
        bandwidths_hz=bandwidths_hz,
    )


def _estimate_joint_bandwidth_hz(clips: list[NativeRateAudio]) -> float:
    """Estimate the bandwidth of clips from one recording, which share its sample rate."""
    waveforms, sample_rates = zip(*clips, strict=True)
    return estimate_bandwidth_hz(np.concatenate(waveforms), sample_rates[0])


def _select_speech(segments: Sequence[LazySegment]) -> Iterator[LazySegment]:
    remaining_seconds = float(SPEECH_SECONDS)
    for segment in segments:
        if segment.task == "speech" and remaining_seconds > 0.5:
            start, end = segment.time_range
            yield replace(segment, time_range=(start, min(end, start + remaining_seconds)))
            remaining_seconds -= segment.seconds


def _select_vowel(segments: Sequence[LazySegment]) -> Iterator[LazySegment]:
    """Yield the middle of the longest /a/, preferring those within `VOWEL_RANGE_SECONDS`."""
    vowels = [segment for segment in segments if segment.task == "a"]
    if not vowels:
        return
    min_seconds, max_seconds = VOWEL_RANGE_SECONDS
    preferred = [vowel for vowel in vowels if min_seconds <= vowel.seconds <= max_seconds]
    longest = max(preferred or vowels, key=lambda vowel: vowel.seconds)
    seconds = min(longest.seconds, max_seconds)  # after that, the speaker runs out of breath
    steady_seconds = min(AVQI_PART_SECONDS, max(0.8 * seconds, seconds - 2 * VOWEL_EDGE_SECONDS))
    start = longest.time_range[0] + (seconds - steady_seconds) / 2
    yield replace(longest, time_range=(start, start + steady_seconds))
