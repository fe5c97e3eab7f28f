"""The SNR filter, and the checks that reject a visit. Each check raises `UnusableAudio`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from voiceqa.errors import UnusableAudio
from voiceqa.segmentation.config import SegmentationConfig
from voiceqa.segmentation.types import (
    SPEECH,
    CandidateSegment,
    SegmentedRecording,
    sum_segment_seconds,
)

LOW_SNR_REASON = "noisy sound"


def sum_candidate_seconds(candidates: Iterable[CandidateSegment]) -> float:
    """Return the total duration of `candidates`."""
    return sum_segment_seconds(candidate.segment for candidate in candidates)


def compute_mean_snr_db(candidates: Sequence[CandidateSegment]) -> float:
    """Return the duration-weighted mean SNR of `candidates`, which must not be empty."""
    weighted_sum = sum(candidate.snr_db * candidate.segment.seconds for candidate in candidates)
    return weighted_sum / sum_candidate_seconds(candidates)


def list_retained(candidates: Iterable[CandidateSegment]) -> list[CandidateSegment]:
    """List the candidates that no step has excluded."""
    return [candidate for candidate in candidates if not candidate.exclusion_reason]


def filter_by_snr(
    candidates: Sequence[CandidateSegment], config: SegmentationConfig
) -> list[CandidateSegment]:
    """Return `candidates`, with the detected ones below `config.min_snr_db` marked as excluded.

    If too little would remain, none is marked, and `check_snr` rejects the visit.
    """
    if _is_too_noisy(list_retained(candidates), config):
        return list(candidates)
    return [
        replace(candidate, exclusion_reason=LOW_SNR_REASON)
        if candidate.snr_db < config.min_snr_db
        and not (candidate.exclusion_reason or candidate.is_user_annotated)
        else candidate
        for candidate in candidates
    ]


def check_snr(candidates: Sequence[CandidateSegment], config: SegmentationConfig) -> None:
    """Reject a visit with too little voice above `config.min_snr_db`, before `filter_by_snr`."""
    retained = list_retained(candidates)
    if _is_too_noisy(retained, config):
        snr_db = compute_mean_snr_db(_list_noisy(retained, config))
        raise UnusableAudio(
            f"the voice is only {snr_db:.0f} dB above the background noise; "
            "record in a quieter room, or nearer the microphone"
        )


def check_voice_activity(
    recordings: Sequence[SegmentedRecording], non_voice_seconds: float, config: SegmentationConfig
) -> None:
    """Reject a visit with too little voice. `non_voice_seconds` is the time of other sounds."""
    candidates = (candidate for recording in recordings for candidate in recording.candidates)
    if sum_candidate_seconds(candidates) >= config.min_voice_seconds:
        return
    if all(np.ptp(recording.waveform) == 0 for recording in recordings):
        raise UnusableAudio("the recording is silent; check the microphone and record again")
    cause = "no voice of half a second or more was heard"
    if non_voice_seconds >= config.min_voice_seconds:
        cause += ", only noise, a tone, music or the like"
    raise UnusableAudio(f"{cause}; record speech or a sustained /a/")


def check_clipping(recordings: Sequence[SegmentedRecording], config: SegmentationConfig) -> None:
    """Reject a visit if too large a fraction of one recording is clipped."""
    for recording in recordings:
        speech = (segment for segment in recording.segments if segment.task == SPEECH)
        if sum_segment_seconds(speech) >= config.clipping_min_speech_seconds:
            max_fraction = config.max_clipped_speech_fraction
        else:
            max_fraction = config.max_clipped_vowel_fraction
        if recording.clipped_fraction > max_fraction:
            prefix = f"{recording.name}: " if len(recordings) > 1 else ""
            raise UnusableAudio(
                f"{prefix}{recording.clipped_fraction:.0%} of the sound is clipped; "
                "record again with less gain"
            )


def check_diarization(*, is_confident: bool) -> None:
    """Reject a visit whose target speaker is ambiguous."""
    if not is_confident:
        raise UnusableAudio(
            "more than one person is heard, and it is unclear who the patient is; give each "
            "patient's recording by itself, or mark the patient's segments by hand"
        )


def _list_noisy(
    candidates: Sequence[CandidateSegment], config: SegmentationConfig
) -> list[CandidateSegment]:
    return [candidate for candidate in candidates if candidate.snr_db < config.min_snr_db]


def _is_too_noisy(candidates: Sequence[CandidateSegment], config: SegmentationConfig) -> bool:
    noisy_seconds = sum_candidate_seconds(_list_noisy(candidates, config))
    clean_seconds = sum_candidate_seconds(candidates) - noisy_seconds
    return clean_seconds < min(config.min_clean_seconds, noisy_seconds)
