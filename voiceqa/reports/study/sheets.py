"""Lay out a study's statistics as the rows of the sheets `Summary` and `Agreement`."""

import math
from collections.abc import Iterator

from voiceqa.reports.study.analysis import StudyAnalysis
from voiceqa.statistics.estimates import Estimate

_DECIMALS = 4
_SUMMARY_COLUMNS = [
    *("measure", "source", "visit", "group", "n", "no_visit", "no_value", "mean", "sd"),
    *("baseline", "n_paired", "no_baseline", "not_compared", "on_shared_tasks"),
    *("change", "change_low", "change_high", "change_sd", "effect_size"),
    *("rose_beyond_variation", "fell_beyond_variation"),
]
_GROUP_COLUMNS = ["reference_group", "difference", "difference_low", "difference_high"]
_AGREEMENT_COLUMNS = [
    *("scale", "rater", "status", "patients", "visits"),
    *("no_rating", "no_model_rating", "in_training", "icc", "icc_low", "icc_high", "kappa", "same"),
    *("mean_error", "mean_error_low", "mean_error_high", "error_sd", "limit_low", "limit_high"),
]


def iter_summary_rows(analysis: StudyAnalysis) -> Iterator[list[object]]:
    yield [*_SUMMARY_COLUMNS, *(_GROUP_COLUMNS if analysis.groups.names else ())]
    for row in analysis.summary:
        cells: list[object] = [row.outcome.name, row.outcome.source, row.timepoint, row.group]
        cells += [row.count, row.no_visit_count, row.no_value_count]
        cells += _round_values(row.mean.value, row.std)
        if change := row.change:
            cells += [analysis.timepoints.baseline, change.count, change.no_baseline_count]
            cells += [change.not_compared_count, change.shared_task_count]
            cells += _round_values(*_unpack(change.mean), change.std, change.effect_size)
            cells += [change.increase_count, change.decrease_count]
            if change.adjusted_difference:
                cells.append(analysis.groups.names[0])
                cells += _round_values(*_unpack(change.adjusted_difference))
        yield cells


def iter_agreement_rows(analysis: StudyAnalysis) -> Iterator[list[object]]:
    yield [*_AGREEMENT_COLUMNS]
    for row in analysis.agreement:
        cells: list[object] = [row.scale, row.rater, row.status, row.patient_count, len(row.pairs)]
        cells += [row.no_rating_count, row.no_model_count, row.in_training_count]
        cells += _round_values(*_unpack(row.icc), row.kappa, row.same_fraction)
        if limits := row.limits:
            cells += _round_values(*_unpack(limits.bias), limits.std, limits.low, limits.high)
        yield cells


def _unpack(estimate: Estimate) -> tuple[float, float, float]:
    return estimate.value, estimate.low, estimate.high


def _round_values(*values: float) -> list[float | None]:
    """An undefined statistic becomes an empty cell."""
    return [round(value, _DECIMALS) + 0.0 if math.isfinite(value) else None for value in values]
