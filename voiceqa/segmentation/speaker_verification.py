"""Speaker verification across the recordings of a visit, after diarization."""

from collections.abc import Sequence

import numpy as np

from voiceqa.errors import UnusableAudio
from voiceqa.segmentation.config import SegmentationConfig
from voiceqa.segmentation.quality import list_retained, sum_candidate_seconds
from voiceqa.segmentation.types import SPEECH, CandidateSegment, SegmentedRecording


def check_same_speaker(
    recordings: Sequence[SegmentedRecording], config: SegmentationConfig
) -> None:
    """Raise `UnusableAudio` if a recording's speaker clearly differs from the others' speech."""
    for recording in recordings:
        speech_by_recording = [
            (other.name, phrases)
            for other in recordings
            if other is not recording
            if (phrases := list_retained(_list_comparable(other, SPEECH, config)))
        ]
        other_speech = [phrase for _, phrases in speech_by_recording for phrase in phrases]
        if other_speech and _is_different_speaker(recording, other_speech, config):
            other_names = ", ".join(name for name, _ in speech_by_recording)
            raise UnusableAudio(
                f"more than one person is heard: the voice in {recording.name} is not that in "
                f"{other_names}; give only one patient's recordings, or mark the patient's "
                "segments by hand"
            )


def _is_different_speaker(
    recording: SegmentedRecording,
    other_speech: Sequence[CandidateSegment],
    config: SegmentationConfig,
) -> bool:
    """Compare the recording's speech, or else its /a/, with `other_speech`."""
    phrases = _list_comparable(recording, SPEECH, config)
    max_prompt_seconds = config.max_prompt_file_fraction * sum_candidate_seconds(other_speech)
    if list_retained(recording.candidates):
        phrases = list_retained(phrases)  # the others are the clinician's prompts
    elif sum_candidate_seconds(phrases) <= max_prompt_seconds:
        return False
    if phrases:
        similarity = _compute_similarity(phrases, other_speech, config)
        return similarity < config.same_speaker_speech_similarity
    if vowels := list_retained(_list_comparable(recording, "a", config)):
        similarity = _compute_similarity(vowels, other_speech, config)
        return similarity < config.different_file_vowel_similarity
    return False


def _list_comparable(
    recording: SegmentedRecording, task: str, config: SegmentationConfig
) -> list[CandidateSegment]:
    """List the candidates of `task` that have a reliable speaker embedding."""
    return [
        candidate
        for candidate in recording.candidates
        if candidate.embedding is not None
        and candidate.segment.task == task
        and candidate.segment.seconds >= config.min_seed_seconds
        and candidate.snr_db >= config.min_snr_db
    ]


def _compute_similarity(
    first: Sequence[CandidateSegment],
    second: Sequence[CandidateSegment],
    config: SegmentationConfig,
) -> float:
    """Return the duration-weighted mean cosine between two sets of candidates."""
    first_mean, second_mean = (
        np.average(
            np.array([candidate.embedding for candidate in candidates]),
            axis=0,
            weights=[
                min(candidate.segment.seconds, config.max_weight_seconds)
                for candidate in candidates
            ],
        )
        for candidates in (first, second)
    )
    return float(first_mean @ second_mean)
