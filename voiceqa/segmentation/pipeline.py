"""The segmentation pipeline: task and sustained voice detection, diarization, quality checks.

The recipes, `voiceqa segment` and `voiceqa assess` all take their segments from `segment_visit`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np

from voiceqa.audio.dsp import to_frames
from voiceqa.audio.io import SAMPLE_RATE, Recording, Waveform, slice_waveform
from voiceqa.errors import UnusableAudio
from voiceqa.segmentation import quality
from voiceqa.segmentation.channel_selection import Channel
from voiceqa.segmentation.config import DEFAULT_CONFIG, SegmentationConfig
from voiceqa.segmentation.diarization import select_target_speaker
from voiceqa.segmentation.models import embed_speaker
from voiceqa.segmentation.speaker_verification import check_same_speaker
from voiceqa.segmentation.sustained_voice import (
    detect_sustained_vowels,
    estimate_vowel_snr_db,
    recover_vowels,
)
from voiceqa.segmentation.task_detection import (
    detect_tasks,
    find_longest_voice_run,
    select_repetitions,
)
from voiceqa.segmentation.types import (
    SPEECH,
    UNKNOWN_TASK,
    CandidateSegment,
    Segment,
    SegmentationResult,
    SegmentedRecording,
    sum_segment_seconds,
)
from voiceqa.segmentation.vad import compute_voice_probability

OTHER_SPEAKER_REASON = "a second voice"
UNEXPECTED_VOWEL_REASON = "a sustained vowel in a recording of speech"


@dataclass(frozen=True)
class SegmentationInput:
    """One recording of a visit, with the user's annotations."""

    name: str
    channel: Channel
    task: str = UNKNOWN_TASK  # of the whole recording
    user_segments: Sequence[Segment] | None = None  # they replace detection


@dataclass(frozen=True)
class _Detection:
    """What the later steps need of one input. It omits the frame features, to bound the memory."""

    name: str
    recording: Recording
    user_segments: Sequence[Segment] | None
    is_channel_selected: bool
    candidates: list[CandidateSegment]
    non_voice_seconds: float


def segment_visit(
    inputs: Iterable[SegmentationInput], config: SegmentationConfig = DEFAULT_CONFIG
) -> SegmentationResult:
    """Find the patient's tasks in the recordings of one visit.

    Args:
        inputs: The recordings. They are consumed one at a time.
        config: The thresholds of every step.

    Returns:
        The most likely segmentation, even of a visit that must not be rated. Call its
        `raise_if_rejected` before rating it.
    """
    detections = [_detect_candidates(source, config) for source in inputs]
    # Diarization precedes the SNR filter, or a clinician near the microphone would be selected
    # instead of a quiet patient.
    diarized, is_confident = _filter_by_speaker(detections, config)
    candidates = quality.filter_by_snr(diarized, config)
    recordings = _build_recordings(detections, candidates, config)

    rejection = None
    try:
        non_voice_seconds = sum(detection.non_voice_seconds for detection in detections)
        quality.check_voice_activity(recordings, non_voice_seconds, config)
        quality.check_clipping(recordings, config)
        quality.check_snr(diarized, config)
        check_same_speaker(recordings, config)
        quality.check_diarization(is_confident=is_confident)
    except UnusableAudio as error:
        rejection = error.with_traceback(None)  # its frames would keep the inputs in memory

    retained = quality.list_retained(candidates)
    snr_db = quality.compute_mean_snr_db(retained) if retained else None
    return SegmentationResult(recordings, snr_db, _build_notes(detections, candidates), rejection)


def segment_waveform(waveform: Waveform, task: str = UNKNOWN_TASK) -> SegmentedRecording:
    """Return the most likely segmentation of one 16 kHz waveform, without rejecting it."""
    source = SegmentationInput("", Channel.from_waveform(waveform), task)
    return segment_visit([source]).recordings[0]


def _detect_candidates(source: SegmentationInput, config: SegmentationConfig) -> _Detection:
    """Run VAD and task detection, and measure each segment's SNR and speaker embedding."""
    channel = source.channel
    classification = channel.classification
    segments = source.user_segments
    duration_seconds = _get_duration_seconds(channel.recording)
    if segments is None:
        detected = _detect_segments(channel, source.task, config)
        segments = [segment.trim(0, duration_seconds) for segment in detected]
    has_user_segments = source.user_segments is not None
    is_user_annotated = has_user_segments or source.task not in (UNKNOWN_TASK, SPEECH)
    voice_probability = compute_voice_probability(classification.probabilities)
    has_pause = duration_seconds - sum_segment_seconds(segments) >= config.min_pause_seconds
    candidates = []
    for segment in segments:
        start_frame = min(to_frames(segment.start), len(voice_probability) - 1)
        frames = slice(start_frame, max(start_frame + 1, to_frames(segment.end)))
        weights = voice_probability[frames] + 1e-6
        snr_db = float(np.average(classification.snr_db[frames], weights=weights))
        is_vowel = segment.task != SPEECH and segment.seconds >= config.min_voice_seconds
        if is_vowel and snr_db < config.min_snr_db and not has_pause:
            # Without a pause, the frame classifier takes the voice's own noise for background.
            waveform = slice_waveform(channel.recording.waveform, *segment.time_range)
            snr_db = estimate_vowel_snr_db(waveform, config)
        features = channel.features[frames][: to_frames(config.max_embedding_seconds)]
        embedding = None if has_user_segments else embed_speaker(features)
        is_unexpected = not has_user_segments and source.task == SPEECH and segment.task != SPEECH
        exclusion_reason = UNEXPECTED_VOWEL_REASON if is_unexpected else ""
        candidates.append(
            CandidateSegment(segment, snr_db, embedding, exclusion_reason, is_user_annotated)
        )
    return _Detection(
        source.name,
        channel.recording,
        source.user_segments,
        channel.has_alternatives,
        candidates,
        non_voice_seconds=classification.get_class_seconds("other"),
    )


def _detect_segments(channel: Channel, task: str, config: SegmentationConfig) -> list[Segment]:
    """Run task detection, and then sustained voice detection on the sounds that it missed."""
    probabilities = channel.classification.probabilities
    segments = detect_tasks(probabilities, task, config)
    if task == SPEECH:
        return segments
    if sum_segment_seconds(segments) >= config.min_voice_seconds:
        segments = recover_vowels(channel, segments, config)
        return [segment for segment in segments if task in (UNKNOWN_TASK, segment.task)]
    if task == UNKNOWN_TASK:
        return (
            detect_sustained_vowels(channel, config.sustained_voice_threshold, config) or segments
        )

    threshold = config.known_vowel_voice_threshold
    if channel.classification.get_class_seconds(SPEECH) >= config.known_vowel_min_prompt_seconds:
        threshold = config.sustained_voice_threshold  # a phrase could pass the lower threshold
    vowels = select_repetitions(detect_sustained_vowels(channel, threshold, config), task)
    repetitions = [replace(vowel, task=task) for vowel in vowels]
    return repetitions or find_longest_voice_run(probabilities, task, config)


def _filter_by_speaker(
    detections: Sequence[_Detection], config: SegmentationConfig
) -> tuple[list[CandidateSegment], bool]:
    """Run speaker diarization across the recordings. A declared vowel is used, but not excluded.

    Returns:
        All candidates in order, with those of other speakers marked as excluded; and whether the
        target speaker is unambiguous.
    """
    candidates = [candidate for detection in detections for candidate in detection.candidates]
    indices = [
        index for index, candidate in enumerate(candidates) if candidate.embedding is not None
    ]
    if len(indices) < 2 or all(candidate.is_user_annotated for candidate in candidates):
        return candidates, True
    has_speech_file = any(
        {candidate.segment.task for candidate in detection.candidates} == {SPEECH}
        for detection in detections
    )
    diarization = select_target_speaker(
        [candidates[index].segment for index in indices],
        np.array([candidates[index].embedding for index in indices]),
        config,
        has_speech_file=has_speech_file,
    )
    for index, is_target_speaker in zip(indices, diarization.is_target_speaker, strict=True):
        if not (is_target_speaker or candidates[index].is_user_annotated):
            # Noise also changes an embedding, so it is the more certain reason.
            is_noisy = candidates[index].snr_db < config.min_snr_db
            reason = quality.LOW_SNR_REASON if is_noisy else OTHER_SPEAKER_REASON
            candidates[index] = replace(candidates[index], exclusion_reason=reason)
    return candidates, diarization.is_confident


def _build_recordings(
    detections: Sequence[_Detection],
    visit_candidates: Sequence[CandidateSegment],
    config: SegmentationConfig,
) -> list[SegmentedRecording]:
    """Assign the filtered candidates to their recordings, and derive the final segments."""
    remaining = iter(visit_candidates)
    recordings = []
    for detection in detections:
        recording = detection.recording
        candidates = list(islice(remaining, len(detection.candidates)))
        segments = detection.user_segments
        if segments is None:
            segments = merge_phrases(candidates, _get_duration_seconds(recording), config)
        recordings.append(
            SegmentedRecording(recording.waveform, segments, detection.name, recording, candidates)
        )
    return recordings


def merge_phrases(
    candidates: Sequence[CandidateSegment], duration_seconds: float, config: SegmentationConfig
) -> list[Segment]:
    """Return the retained segments, with consecutive phrases merged across short pauses.

    Speech gets a margin, which extends at most halfway to the adjacent candidate.
    """
    midpoints = [
        (first.segment.end + second.segment.start) / 2 for first, second in pairwise(candidates)
    ]
    boundaries = [0, *midpoints, duration_seconds]
    segments: list[Segment] = []
    previous_phrase = None
    for index, candidate in enumerate(candidates):
        segment = candidate.segment
        if candidate.exclusion_reason:
            previous_phrase = None
        elif segment.task != SPEECH:
            segments.append(segment)
            previous_phrase = None
        else:
            start = max(boundaries[index], segment.start - config.speech_margin_seconds)
            end = min(boundaries[index + 1], segment.end + config.speech_margin_seconds)
            if previous_phrase and segment.start - previous_phrase.end <= config.max_pause_seconds:
                start = segments.pop().start
            segments.append(Segment(SPEECH, round(start, 2), min(duration_seconds, round(end, 2))))
            previous_phrase = segment
    return segments


def _build_notes(
    detections: Sequence[_Detection], candidates: Sequence[CandidateSegment]
) -> list[str]:
    """Describe for the user which segments and channels were used, and what was excluded."""
    named_notes = []
    for detection in detections:
        if detection.user_segments is not None:
            named_notes.append((detection.name, "your segments were used"))
        if detection.is_channel_selected:
            channel_number = detection.recording.channel + 1
            named_notes.append((detection.name, f"channel {channel_number} was used"))
    for detection in detections:
        if not detection.candidates:
            named_notes.append((detection.name, "passed over, with no voice"))
    notes = [f"{name}: {note}" if len(detections) > 1 else note for name, note in named_notes]
    for reason in (OTHER_SPEAKER_REASON, UNEXPECTED_VOWEL_REASON, quality.LOW_SNR_REASON):
        excluded = [candidate for candidate in candidates if candidate.exclusion_reason == reason]
        if seconds := quality.sum_candidate_seconds(excluded):
            notes.append(f"left out {seconds:.1f} s of {reason}")
    return notes


def _get_duration_seconds(recording: Recording) -> float:
    """Round the duration down to a millisecond, so that a written segment stays within it."""
    return len(recording.waveform) * 1000 // SAMPLE_RATE / 1000
