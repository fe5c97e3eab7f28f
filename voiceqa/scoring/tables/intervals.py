"""Patient-level tables with confidence intervals, baselines and paired differences."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median_low

import pandas as pd

from voiceqa.scoring.baselines import (
    Baselines,
    FeatureTableResult,
    make_noise_floor_samples,
    make_single_rater_samples,
    predict_constant_baseline,
)
from voiceqa.scoring.bootstrap import (
    bootstrap_metric,
    bootstrap_paired_difference,
    compute_seed_std,
)
from voiceqa.scoring.comparison import compare_results, get_comparison_metric, get_reported_metrics
from voiceqa.scoring.results import ExperimentResult
from voiceqa.scoring.tables.descriptions import METRIC_TITLES
from voiceqa.scoring.tables.rendering import Block, Cell, Emphasis, Table
from voiceqa.scoring.tables.sections import ReportSection, SubsetTitles
from voiceqa.text import escape_markdown

MAX_LISTED_FEATURES = 8


@dataclass(frozen=True)
class _Entry:
    """One scale of one experiment, as a table row."""

    label: str
    result: ExperimentResult
    scale: str


def iter_interval_tables(
    section: ReportSection, subset_titles: SubsetTitles, baselines: Baselines
) -> Iterator[Block]:
    """Yield a table per subset, or a single one in the `intervals` layout, and their notes."""
    is_combined = section.table.layout == "intervals"
    subset_groups = [section.subsets] if is_combined else [[name] for name in section.subsets]
    primary_results = section.primary_row.results.values()
    for subsets in subset_groups:
        entries = [
            _Entry(
                f"{row.label}, {subset_titles[subset]}" if is_combined else row.label,
                result,
                row.scale,
            )
            for row in section.result_rows
            for subset, result in row.results.items()
            if subset in subsets
        ]
        primary = next((entry for entry in entries if entry.result in primary_results), entries[0])
        title = "" if is_combined else subset_titles[subsets[0]]
        yield _build_interval_table(title, entries, primary, baselines)
        for table_result in baselines.iter_table_results(primary.result, primary.scale):
            yield _describe_feature_table(table_result, primary)
    classes = section.results[0].config.classes
    if classes and len(classes.names) == 2:
        negative, positive = map(escape_markdown, classes.names)
        yield f"Sensitivity is the recall of {positive}, and specificity that of {negative}."
    omits_seed_variance = any(result.omits_seed_variance for result in section.results)
    if len(section.result_rows) > 1 and omits_seed_variance:
        yield (
            "The intervals of a network trained with one seed omit the seed variance, so none of "
            "its differences is marked as significant. Add `--seeds 3` to include that variance."
        )


def build_result_table(result: ExperimentResult, baselines: Baselines) -> Table:
    """Tabulate one experiment's first scale, with the baseline and reference rows."""
    entry = _Entry("This model", result, result.config.scales[0])
    return _build_interval_table("", [entry], entry, baselines)


def _build_interval_table(
    title: str, entries: list[_Entry], primary: _Entry, baselines: Baselines
) -> Table:
    metrics = get_reported_metrics(primary.result)
    comparison_metric = get_comparison_metric(primary.result)
    compared = [entry for entry in entries if entry is not primary and entry.scale == primary.scale]
    has_seeds = any(entry.result.experiment.seed_count > 1 for entry in entries)
    header = [title, "patients", *(METRIC_TITLES[metric] for metric in metrics)]
    if has_seeds:
        header.append(f"SD of {METRIC_TITLES[comparison_metric]} over seeds")
    if compared:
        header.append(f"{METRIC_TITLES[comparison_metric]} minus that of {primary.label}")

    rows = []
    for entry in entries:
        samples = entry.result.get_samples("patient", entry.scale)
        row = _build_row(entry.label, samples, metrics)
        if has_seeds:
            row.append(compute_seed_std(samples, comparison_metric))
        if entry in compared:
            row.append(_build_difference_cell(entry, primary))
        rows.append(row)
    scales = dict.fromkeys(entry.scale for entry in entries)
    for scale in scales:
        result = next(entry.result for entry in (primary, *entries) if entry.scale == scale)
        suffix = f", {scale}" if len(scales) > 1 else ""
        for label, samples in baselines.iter_predictions(result, scale):
            rows.append(_build_row(Emphasis(label + suffix, "italic"), samples, metrics))
        rows += _iter_reference_rows(result, scale, suffix)
    return Table(header, rows)


def _describe_feature_table(table_result: FeatureTableResult, primary: _Entry) -> str:
    """Describe the paired difference from `primary`, and the features that the folds selected."""
    samples = table_result.samples
    model_samples = primary.result.get_samples("patient", primary.scale)
    paired_samples = model_samples[model_samples["visit"].isin(samples["visit"])]
    metrics = [
        get_comparison_metric(primary.result),
        *(["auc"] if primary.result.is_binary else []),
    ]
    differences = ", ".join(
        f"{METRIC_TITLES[metric]} {bootstrap_paired_difference(samples, paired_samples, metric)}"
        for metric in metrics
    )
    counts = table_result.count_selections().most_common(MAX_LISTED_FEATURES)
    return (
        f"{escape_markdown(table_result.title)} minus {escape_markdown(primary.label)}, on the "
        f"{samples['visit'].nunique()} of {model_samples['visit'].nunique()} test visits in its "
        f"table: {differences}. The median fold selected "
        f"{median_low(map(len, table_result.selections))} of its {table_result.feature_count} "
        f"features. Selected most often, of {len(table_result.selections)} folds: "
        f"{', '.join(f'{escape_markdown(name)} ({count})' for name, count in counts)}."
    )


def _iter_reference_rows(result: ExperimentResult, scale: str, suffix: str) -> Iterator[list[Cell]]:
    def build_row(label: str, samples: pd.DataFrame, metrics: tuple[str, ...]) -> list[Cell]:
        return _build_row(Emphasis(label + suffix, "italic"), samples, metrics)

    metrics = get_reported_metrics(result)
    constant_samples = predict_constant_baseline(result, scale)
    if result.config.classes:
        yield build_row("The commonest class", constant_samples, metrics)
    else:
        yield build_row("Predicting the mean", constant_samples, ("mse",))
    rater_samples = make_single_rater_samples(result, scale)
    if rater_samples.empty:  # no visit has two raters
        return
    yield build_row("One clinician against the others", rater_samples, metrics)
    if not result.config.classes:
        yield build_row("Noise floor", make_noise_floor_samples(result, scale), ("mse",))


def _build_row(label: Cell, samples: pd.DataFrame, metrics: tuple[str, ...]) -> list[Cell]:
    row: list[Cell] = [label, samples["patient"].nunique()]
    for metric in metrics:
        is_defined = metric != "auc" or "probability" in samples
        row.append(bootstrap_metric(samples, metric) if is_defined else "")
    return row


def _build_difference_cell(entry: _Entry, primary: _Entry) -> Cell:
    metric = get_comparison_metric(primary.result)
    scores = compare_results(entry.result, primary.result, entry.scale, metric)
    omits_seed_variance = entry.result.omits_seed_variance or primary.result.omits_seed_variance
    if scores.is_significant and not omits_seed_variance:
        return Emphasis(scores.difference, "bold")
    return scores.difference
