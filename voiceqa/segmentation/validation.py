"""Validation of the segments that a user annotates, for recipes and for `assess`."""

import math

from voiceqa.errors import UnusableAudio
from voiceqa.segmentation.types import Segment

MIN_ANNOTATED_SECONDS = 0.1
TOLERANCE_SECONDS = 0.05  # for the rounding of typed times


def validate_segment(segment: Segment, duration_seconds: float = math.inf) -> None:
    """Raise `UnusableAudio` if `segment` is too short, or outside a recording of this duration."""
    if segment.end > duration_seconds + TOLERANCE_SECONDS:
        raise UnusableAudio(
            f"a segment ends at {segment.end:g} s, but the recording lasts {duration_seconds:.2f} s"
        )
    if not 0 <= segment.start <= min(segment.end, duration_seconds) - MIN_ANNOTATED_SECONDS:
        raise UnusableAudio(
            f"{segment.start:g} to {segment.end:g} s must span {MIN_ANNOTATED_SECONDS} s or more"
        )


def validate_no_overlap(first: Segment, second: Segment) -> None:
    """Raise `UnusableAudio` if two segments overlap by more than `TOLERANCE_SECONDS`."""
    overlap = first.trim(second.start, second.end)
    if overlap.seconds > TOLERANCE_SECONDS:
        raise UnusableAudio(f"two segments overlap from {overlap.start:g} to {overlap.end:g} s")
