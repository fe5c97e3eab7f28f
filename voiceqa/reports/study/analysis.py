"""Compute all of a study's statistics, for its workbook and its pages."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

from voiceqa.audio.fingerprints import compute_audio_fingerprint, has_matching_fingerprint
from voiceqa.audio.io import read_channels
from voiceqa.errors import UnusableAudio
from voiceqa.inference.inputs import list_recording_paths
from voiceqa.reports.study.agreement import AgreementRow, RaterLimits, compute_agreement
from voiceqa.reports.study.design import Groups, Timepoints, VisitRecord, match_visits
from voiceqa.reports.study.summary import CompareVisits, SummaryRow, list_outcomes, summarise_study
from voiceqa.systems.model_package import ModelMetadata


@dataclass(frozen=True)
class StudyAnalysis:
    records_by_patient: Sequence[Sequence[VisitRecord]]
    timepoints: Timepoints
    groups: Groups
    rater_limits: RaterLimits
    summary: list[SummaryRow]
    agreement: list[AgreementRow]


def analyse_study(
    records_by_patient: Sequence[Sequence[VisitRecord]],
    groups: Groups,
    rater_limits: RaterLimits,
    model: ModelMetadata,
    compare_visits: CompareVisits,
) -> StudyAnalysis:
    """Compute the summary and the agreement.

    Args:
        records_by_patient: Each patient's visits, at least one, in chronological order.
        groups: The patients' arms.
        rater_limits: The range of each scale that people may have rated.
        model: Visits that any other model rated count as not rated.
        compare_visits: Called for a patient whose first rated visit is not the study's baseline.
    """
    timepoints = match_visits(
        [[record.result.label for record in records] for records in records_by_patient]
    )
    outcomes = list_outcomes(model, rater_limits)
    summary = summarise_study(
        records_by_patient, timepoints, groups, outcomes, model, compare_visits
    )
    agreement = analyse_agreement(records_by_patient, rater_limits, model)
    return StudyAnalysis(
        records_by_patient, timepoints, groups, rater_limits, list(summary), agreement
    )


def analyse_agreement(
    records_by_patient: Sequence[Sequence[VisitRecord]],
    rater_limits: RaterLimits,
    model: ModelMetadata,
) -> list[AgreementRow]:
    """Compute the agreement, without the patients whose audio `model` was trained on."""
    is_training_visit = partial(_is_training_visit, model=model)
    return list(compute_agreement(records_by_patient, rater_limits, model, is_training_visit))


def _is_training_visit(record: VisitRecord, model: ModelMetadata) -> bool:
    if not (model.audio_fingerprints and record.result.assessment.ok):
        return False
    fingerprints: list[str] = []
    with suppress(UnusableAudio, OSError):  # a stored rating may outlive its file
        for path in map(Path, list_recording_paths([record.result.visit_input])):
            fingerprints += _compute_fingerprints(path, path.stat().st_mtime_ns)
    return any(has_matching_fingerprint(item, model.audio_fingerprints) for item in fingerprints)


@lru_cache(maxsize=100_000)  # the local page asks again for each report
def _compute_fingerprints(path: Path, _modification_time: int) -> tuple[str, ...]:
    return tuple(compute_audio_fingerprint(channel.waveform) for channel in read_channels(path))
