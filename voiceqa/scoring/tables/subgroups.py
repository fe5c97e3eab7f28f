"""Patient-level scores by the columns of `scores_by`, for RESULTS.md and scores_by_group.csv."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass

import pandas as pd

from voiceqa.config.reporting import GroupingConfig
from voiceqa.data.subgroups import assign_subgroups
from voiceqa.scoring.bootstrap import (
    IntervalEstimate,
    bootstrap_metric,
    bootstrap_subgroup_difference,
)
from voiceqa.scoring.comparison import get_comparison_metric, get_reported_metrics
from voiceqa.scoring.results import ExperimentResult
from voiceqa.scoring.tables.descriptions import METRIC_TITLES
from voiceqa.scoring.tables.rendering import Block, Cell, Table
from voiceqa.scoring.tables.sections import ReportSection, SubsetTitles
from voiceqa.text import escape_markdown

# Resamples of fewer patients hardly vary, so their interval would look precise.
MIN_INTERVAL_PATIENTS = 5


@dataclass(frozen=True)
class _Subgroup:
    column: str
    name: str
    samples: pd.DataFrame
    other_samples: pd.DataFrame

    @property
    def patient_count(self) -> int:
        return self.samples["patient"].nunique()

    def estimate_metric(self, metric: str) -> IntervalEstimate:
        """Compute `metric`, with NaN bounds if there are too few patients for an interval."""
        estimate = bootstrap_metric(self.samples, metric)
        if self.patient_count < MIN_INTERVAL_PATIENTS:
            return IntervalEstimate(estimate.value, float("nan"), float("nan"))
        return estimate


def iter_subgroup_blocks(
    section: ReportSection, subset_titles: SubsetTitles, groupings: Sequence[GroupingConfig]
) -> Iterator[Block]:
    """Yield a table for each subset of the section's main row."""
    if not groupings:
        return
    row = section.primary_row
    yield (
        f"{escape_markdown(row.label)}, by group. A group of fewer than {MIN_INTERVAL_PATIENTS} "
        "patients has no intervals."
    )
    for subset, result in row.results.items():
        yield _build_table(subset_titles[subset], result, row.scale, groupings)


def compute_subgroup_scores(
    results: Sequence[ExperimentResult], groupings: Sequence[GroupingConfig]
) -> pd.DataFrame:
    """Return the rows of scores_by_group.csv."""
    rows = [
        (
            *(result.experiment.name, scale, group.column, group.name, group.patient_count, metric),
            *astuple(group.estimate_metric(metric)),
        )
        for result in results
        for scale in result.config.scales
        for group in _iter_subgroups(result, scale, groupings)
        for metric in _list_metrics(result)
    ]
    columns = ["experiment", "scale", "column", "group", "patients", "metric"]
    return pd.DataFrame(rows, columns=[*columns, "value", "low", "high"]).round(6)


def _list_metrics(result: ExperimentResult) -> tuple[str, ...]:
    metrics = get_reported_metrics(result)
    return metrics if result.config.classes else (*metrics, "mean_error")


def _iter_subgroups(
    result: ExperimentResult, scale: str, groupings: Sequence[GroupingConfig]
) -> Iterator[_Subgroup]:
    samples = result.get_samples("patient", scale)
    for grouping in groupings:
        groups = assign_subgroups(result.corpus_visits, grouping)  # the same bins for every result
        for name in groups.cat.categories:
            is_member = samples["visit"].isin(groups.index[groups == name])
            if is_member.any():
                yield _Subgroup(grouping.column, name, samples[is_member], samples[~is_member])


def _build_table(
    title: str, result: ExperimentResult, scale: str, groupings: Sequence[GroupingConfig]
) -> Table:
    metrics = _list_metrics(result)
    comparison_metric = get_comparison_metric(result)
    rows = []
    for group in _iter_subgroups(result, scale, groupings):
        row: list[Cell] = [f"{group.column}: {group.name}", group.patient_count]
        row += map(group.estimate_metric, metrics)
        other_count = group.other_samples["patient"].nunique()
        if min(group.patient_count, other_count) >= MIN_INTERVAL_PATIENTS:
            row.append(
                bootstrap_subgroup_difference(group.samples, group.other_samples, comparison_metric)
            )
        rows.append(row)
    header = [title, "patients", *(METRIC_TITLES[metric] for metric in metrics)]
    return Table([*header, f"{METRIC_TITLES[comparison_metric]} minus that of the rest"], rows)
