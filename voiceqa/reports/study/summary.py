"""Summarise each measure by time point and group. Every figure has one value per patient."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from voiceqa.acoustics.measures import MEASURES
from voiceqa.inference.longitudinal import VisitResult
from voiceqa.inference.results import Change, Comparison
from voiceqa.reports.study.design import Groups, Timepoints, VisitRecord
from voiceqa.statistics.ancova import estimate_adjusted_differences
from voiceqa.statistics.estimates import Estimate, compute_effect_size, compute_std, estimate_mean
from voiceqa.systems.model_package import ModelMetadata

ALL_PATIENTS = "(all)"
NO_GROUP = "(no group)"

# `compare_with_first_visit`, with its pipeline and options.
type CompareVisits = Callable[[Sequence[VisitResult]], list[VisitResult]]


@dataclass(frozen=True)
class Outcome:
    """A scale or an acoustic measure, with the source of its values."""

    source: Literal["model", "raters", "acoustics"]
    name: str


@dataclass(frozen=True)
class PairedChange:
    """The change from the baseline. The first three counts add up to the row's `count`."""

    count: int
    no_baseline_count: int
    not_compared_count: int  # both visits have a value, but they share no task
    shared_task_count: int  # of `count`: those that were rated again, on their shared tasks
    mean: Estimate
    std: float
    effect_size: float
    increase_count: int | None  # by more than the variation; None if any variation is unknown
    decrease_count: int | None
    adjusted_difference: Estimate | None = None  # from the reference group


@dataclass(frozen=True)
class SummaryRow:
    """One outcome at one time point in one group. The three counts add up to its patients."""

    outcome: Outcome
    timepoint: str
    group: str
    count: int
    no_visit_count: int
    no_value_count: int  # the visit was not rated or measured
    mean: Estimate
    std: float
    change: PairedChange | None  # None at the baseline


@dataclass(frozen=True)
class _Observation:
    """A patient's visit, with their baseline visit and the model's comparison of the two."""

    record: VisitRecord
    baseline: VisitRecord | None
    comparison: Comparison | None


def summarise_study(
    records_by_patient: Sequence[Sequence[VisitRecord]],
    timepoints: Timepoints,
    groups: Groups,
    outcomes: Iterable[Outcome],
    model: ModelMetadata,
    compare_visits: CompareVisits,
) -> Iterator[SummaryRow]:
    """Yield the rows by outcome, time point and group. An outcome without a value has none."""
    patient_counts = dict.fromkeys([*groups.names, NO_GROUP, ALL_PATIENTS], 0)
    observations: dict[tuple[str, str], list[_Observation]] = defaultdict(list)
    for records, names in zip(records_by_patient, timepoints.names_by_patient, strict=True):
        patient_group = groups.by_patient.get(records[0].result.patient, NO_GROUP)
        by_timepoint = dict(zip(names, records, strict=True))
        observed = _pair_with_baseline(by_timepoint, timepoints.baseline, compare_visits)
        for group in {patient_group, ALL_PATIENTS} if groups.names else {ALL_PATIENTS}:
            patient_counts[group] += 1
            for timepoint, observation in observed.items():
                observations[timepoint, group].append(observation)
    patient_counts = {group: count for group, count in patient_counts.items() if count}
    for outcome in outcomes:
        summariser = _OutcomeSummariser(outcome, model, groups, patient_counts)
        rows: list[SummaryRow] = []
        for timepoint in timepoints.names:
            by_group = {group: observations[timepoint, group] for group in patient_counts}
            rows += summariser.make_rows(timepoint, by_group, timepoints.baseline)
        if any(row.count for row in rows):
            yield from rows


def _pair_with_baseline(
    records: dict[str, VisitRecord], baseline_name: str, compare_visits: CompareVisits
) -> dict[str, _Observation]:
    """Pair one patient's `records`, by time point. No other visit substitutes for the baseline."""
    baseline = records.get(baseline_name)
    names = sorted(records, key=lambda name: name != baseline_name)
    results = [records[name].result for name in names]
    if baseline and baseline.result.assessment.ok and not baseline.result.is_first:
        results = compare_visits(results)
    return {
        name: _Observation(records[name], baseline, result.comparison)
        for name, result in zip(names, results, strict=True)
    }


@dataclass(frozen=True)
class _OutcomeSummariser:
    outcome: Outcome
    model: ModelMetadata
    groups: Groups
    patient_counts: dict[str, int]  # by group

    def make_rows(
        self, timepoint: str, observations: dict[str, list[_Observation]], baseline_name: str
    ) -> Iterator[SummaryRow]:
        """Yield a row for each group of `observations`."""
        measured = {
            group: [item for item in items if self._get_value(item.record) is not None]
            for group, items in observations.items()
        }
        changes = {} if timepoint == baseline_name else self._summarise_changes(measured)
        for group, items in observations.items():
            values = [
                value for item in items if (value := self._get_value(item.record)) is not None
            ]
            yield SummaryRow(
                self.outcome,
                timepoint,
                group,
                count=len(values),
                no_visit_count=self.patient_counts[group] - len(items),
                no_value_count=len(items) - len(values),
                mean=estimate_mean(values),
                std=compute_std(values),
                change=changes.get(group),
            )

    def _summarise_changes(
        self, measured: dict[str, list[_Observation]]
    ) -> dict[str, PairedChange]:
        summaries = {}
        pairs_by_group = {}
        for group, items in measured.items():
            paired = [item for item in items if self._get_value(item.baseline) is not None]
            compared = [(item, change) for item in paired if (change := self._get_change(item))]
            changes = [change for _, change in compared]
            differences = [change.change for change in changes]
            exceeding = [
                change.change
                for change in changes
                if change.variation is not None and abs(change.change) > change.variation
            ]
            has_variation = changes and all(change.variation is not None for change in changes)
            summaries[group] = PairedChange(
                count=len(changes),
                no_baseline_count=len(items) - len(paired),
                not_compared_count=len(paired) - len(changes),
                shared_task_count=sum(self._is_rated_again(*pair) for pair in compared),
                mean=estimate_mean(differences),
                std=compute_std(differences),
                effect_size=compute_effect_size(differences),
                increase_count=sum(value > 0 for value in exceeding) if has_variation else None,
                decrease_count=sum(value < 0 for value in exceeding) if has_variation else None,
            )
            if group in self.groups.names:
                pairs_by_group[group] = [(change.before, change.after) for change in changes]
        if self.groups.names:
            adjusted = estimate_adjusted_differences(pairs_by_group, self.groups.names[0])
            for group, difference in adjusted.items():
                summaries[group] = replace(summaries[group], adjusted_difference=difference)
        return summaries

    def _get_value(self, record: VisitRecord | None) -> float | None:
        if record is None:
            return None
        if self.outcome.source == "raters":
            by_rater = record.ratings.get(self.outcome.name)
            return fmean(by_rater.values()) if by_rater else None
        assessment = record.result.assessment
        if assessment.model != self.model.label:
            return None
        values = assessment.outputs if self.outcome.source == "model" else assessment.acoustics
        return values.get(self.outcome.name)

    def _get_change(self, observation: _Observation) -> Change | None:
        before, after = self._get_value(observation.baseline), self._get_value(observation.record)
        if before is None or after is None:
            return None
        if self.outcome.source != "model":
            return Change(before, after, after - before, None)
        comparison = observation.comparison
        return comparison.changes.get(self.outcome.name) if comparison else None

    def _is_rated_again(self, observation: _Observation, change: Change) -> bool:
        values = self._get_value(observation.baseline), self._get_value(observation.record)
        return (change.before, change.after) != values


def list_outcomes(model: ModelMetadata, rater_scales: Collection[str]) -> list[Outcome]:
    """List every outcome that a study may have."""
    shared_scales = [scale for scale in model.scales if scale in rater_scales]
    return [
        *(Outcome("model", name) for name in model.outputs),
        *(Outcome("raters", name) for name in dict.fromkeys([*shared_scales, *rater_scales])),
        *(Outcome("acoustics", name) for name in MEASURES),
    ]
