"""`Segment`, the library's one type for a labelled time span, and the results of segmentation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from voiceqa.audio.dsp import FRAMES_PER_SECOND, FrameArray
from voiceqa.audio.io import Recording, TimeRange, Waveform
from voiceqa.errors import UnusableAudio

SPEECH = "speech"
UNKNOWN_TASK = "unknown"
VALID_TASKS = (SPEECH, "a", "i", "u", "e", "o", "vowel")  # "vowel" is another vowel or a glide


@dataclass(frozen=True)
class Segment:
    """One task in a recording. Times are in seconds from the start of the recording."""

    task: str
    start: float
    end: float

    @classmethod
    def from_frames(cls, task: str, start_frame: int, end_frame: int) -> Self:
        """Create the segment from `start_frame` up to, but excluding, `end_frame`."""
        return cls(task, start_frame / FRAMES_PER_SECOND, end_frame / FRAMES_PER_SECOND)

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def time_range(self) -> TimeRange:
        return self.start, self.end

    def shift(self, offset_seconds: float) -> Self:
        """Return a copy that is `offset_seconds` later."""
        return replace(self, start=self.start + offset_seconds, end=self.end + offset_seconds)

    def perturb_speed(self, factor: float) -> Self:
        """Return a copy for the same audio played `factor` times as fast."""
        return replace(self, start=self.start / factor, end=self.end / factor)

    def trim(self, start: float, end: float) -> Self:
        """Return the intersection with a time range; `seconds` is <= 0 if they are disjoint."""
        return replace(self, start=max(self.start, start), end=min(self.end, end))


def sum_segment_seconds(segments: Iterable[Segment]) -> float:
    """Return the total duration of `segments`."""
    return sum(segment.seconds for segment in segments)


@dataclass(frozen=True)
class AnnotatedAudio:
    """A 16 kHz waveform with its segments: the input of augmentation and of chunking."""

    waveform: Waveform
    segments: Sequence[Segment]


@dataclass(frozen=True)
class CandidateSegment:
    """A sustained vowel or a phrase, with the measurements that decide whether it is rated."""

    segment: Segment
    snr_db: float
    embedding: FrameArray | None  # speaker embedding; None if the user gave the segment's times
    exclusion_reason: str = ""  # shown to the user; empty if the segment is retained
    is_user_annotated: bool = False  # a user segment or a declared vowel, which is never excluded


@dataclass(frozen=True)
class SegmentedRecording(AnnotatedAudio):
    """A recording whose `segments` are the patient's tasks that can be rated."""

    name: str
    recording: Recording
    candidates: list[CandidateSegment]  # including the excluded ones

    @property
    def excluded_candidates(self) -> list[CandidateSegment]:
        return [candidate for candidate in self.candidates if candidate.exclusion_reason]

    @property
    def clipped_fraction(self) -> float:
        """The clipped time as a fraction of the candidates' duration."""
        seconds = sum_segment_seconds(candidate.segment for candidate in self.candidates)
        return min(1, self.recording.clipped_seconds / seconds) if seconds else 0


@dataclass(frozen=True)
class SegmentationResult:
    """The segmentation of a visit. If the visit is rejected, it is the most likely one.

    Attributes:
        recordings: In the order of the inputs.
        snr_db: Mean SNR of the retained segments, or None if there are none.
        notes: For the user: which channel and segments were used, and what was excluded.
        rejection: The error that prevents rating the visit, or None.
    """

    recordings: list[SegmentedRecording]
    snr_db: float | None
    notes: list[str]
    rejection: UnusableAudio | None

    def raise_if_rejected(self) -> None:
        """Raise `UnusableAudio` if the visit must not be rated."""
        if self.rejection:
            raise self.rejection
