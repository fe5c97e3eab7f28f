"""Longitudinal analysis: the change at each of a patient's visits from the baseline visit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from voiceqa.inference.inputs import VisitInput
from voiceqa.inference.pipeline import InferenceOptions, InferencePipeline
from voiceqa.inference.results import Assessment, Comparison, compare_assessments
from voiceqa.segmentation.types import SPEECH


@dataclass(frozen=True)
class VisitResult:
    """One of a patient's visits, with its assessment."""

    patient: str
    label: str  # the visit's name
    metadata: Mapping[str, str]  # such as `date` and `sex`
    visit_input: VisitInput
    assessment: Assessment
    comparison: Comparison | None = None  # with the baseline
    is_first: bool = False  # whether it is the baseline: the first visit that was rated


def compare_with_first_visit(
    pipeline: InferencePipeline, results: Iterable[VisitResult], options: InferenceOptions
) -> list[VisitResult]:
    """Return one patient's chronological `results` with `is_first` and `comparison` set."""
    compared = []
    baseline = None
    for result in results:
        if not result.assessment.ok:
            compared.append(result)
        elif baseline is None:
            baseline = replace(result, is_first=True)
            compared.append(baseline)
        else:
            comparison = _compare_visits(pipeline, baseline, result, options)
            compared.append(replace(result, comparison=comparison))
    return compared


def _compare_visits(
    pipeline: InferencePipeline,
    baseline: VisitResult,
    follow_up: VisitResult,
    options: InferenceOptions,
) -> Comparison:
    before, after = baseline.assessment, follow_up.assessment
    if before.model == after.model and _get_task_types(before) == _get_task_types(after):
        return compare_assessments(before, after)
    if {before.model, after.model} != {pipeline.metadata.label}:
        return Comparison(before.file, after.file, "not compared, since another model rated one")
    # Ratings of different tasks aren't comparable, so both are rated again on the shared tasks.
    comparison, _ = pipeline.run_paired_inference(
        baseline.visit_input, follow_up.visit_input, replace(options, acoustics=False)
    )
    return replace(comparison, acoustics=compare_assessments(before, after).acoustics)


def _get_task_types(assessment: Assessment) -> set[str]:
    return {SPEECH if task == SPEECH else "vowel" for task in assessment.tasks}
