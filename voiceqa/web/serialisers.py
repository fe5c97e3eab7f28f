"""Serialise results and problems as JSON, in the shapes that static/types.js declares."""

from collections.abc import Sequence
from dataclasses import asdict, astuple
from typing import Any

from voiceqa.audio.io import SAMPLE_RATE
from voiceqa.data.scales import title_of
from voiceqa.inference.results import Assessment
from voiceqa.reports.html import LOW_SNR_THRESHOLD_DB, ScaleFormatter
from voiceqa.reports.text import describe_conditions, describe_rated_audio
from voiceqa.segmentation.types import SegmentedRecording
from voiceqa.systems.model_package import ModelMetadata
from voiceqa.web.models import Recording
from voiceqa.web.problems import Problem

type JsonObject = dict[str, Any]

MAX_CLIPPED_FRACTION = 0.005  # of the duration of the candidate segments


def serialise_segmentation(recording: Recording, segmented: SegmentedRecording) -> JsonObject:
    """Serialise the user's segments of `recording` if there are any, or else the detected ones."""
    if recording.segments is None:
        segments = segmented.segments
        excluded_candidates = segmented.excluded_candidates
    else:
        segments = recording.segments
        excluded_candidates = []
    return {
        "duration_seconds": len(segmented.waveform) / SAMPLE_RATE,
        "segments": [astuple(segment) for segment in segments],
        "excluded_segments": [
            (candidate.exclusion_reason, *candidate.segment.time_range)
            for candidate in excluded_candidates
        ],
        "warnings": _list_quality_warnings(segmented),
    }


def serialise_take_check(segmented: SegmentedRecording) -> JsonObject:
    return {"has_voice": bool(segmented.candidates), "warnings": _list_quality_warnings(segmented)}


def serialise_problems(problems: Sequence[Problem]) -> list[JsonObject]:
    return [{"id": problem.id, **asdict(problem)} for problem in problems]


def serialise_assessment(assessment: Assessment, model: ModelMetadata, sex: str) -> JsonObject:
    """Serialise an assessment with the number formats of its report.

    Args:
        assessment: The result, possibly of another model than `model`.
        model: The loaded model, which defines the scales and their reference ranges.
        sex: The patient's ("F", "M" or ""), which selects the reference ranges.
    """
    if not assessment.ok:
        return {"rejection_reason": assessment.status}
    formatter = ScaleFormatter(model, sex)
    return {
        "model": assessment.model,
        "is_other_model": assessment.model != model.label,
        "summary": assessment.grbas or assessment.predicted_class,
        "rows": {name: _serialise_row(assessment, name, formatter) for name in assessment.outputs},
        "rated_audio": describe_rated_audio(assessment),
        "conditions": describe_conditions(assessment),
        "notes": assessment.notes,
        "reference_group": f"{model.corpus}'s {model.typical.title}" if model.typical else None,
    }


def _serialise_row(assessment: Assessment, name: str, formatter: ScaleFormatter) -> JsonObject:
    value = assessment.outputs[name]
    if rating := assessment.ratings.get(name):
        bounds = (rating.low, rating.high)
        interval = " to ".join(formatter.format_value(bound, name) for bound in bounds)
    else:  # a class probability has no interval
        bounds = (value, value)
        interval = ""
    reference_range = None
    if reference_bounds := formatter.get_reference_bounds(name):
        reference_range = [formatter.to_percent(bound, name) for bound in reference_bounds]
    return {
        "title": title_of(name),
        "value": formatter.format_value(value, name),
        "interval": interval,
        "percents": [formatter.to_percent(point, name) for point in (value, *bounds)],
        "reference_range": reference_range,
    }


def _list_quality_warnings(segmented: SegmentedRecording) -> list[str]:
    if not segmented.candidates:
        return ["No voice was detected. Check the microphone, and record again."]
    warnings = []
    if segmented.clipped_fraction > MAX_CLIPPED_FRACTION:
        warnings.append("The sound is clipped. Lower the gain or move back, and record again.")
    if max(candidate.snr_db for candidate in segmented.candidates) < LOW_SNR_THRESHOLD_DB:
        warnings.append("The room is noisy. Move nearer the microphone, or find a quieter room.")
    return warnings
