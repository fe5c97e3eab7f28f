"""Write exp/RESULTS.md, its figures and LaTeX tables, and the scores as CSV."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote

import matplotlib
import pandas as pd
from filelock import FileLock

from voiceqa.data.csv_files import format_excel_csv
from voiceqa.data.splits import read_splits
from voiceqa.experiments.attrition import count_inclusion_statuses
from voiceqa.experiments.plan import ExperimentPlan
from voiceqa.experiments.provenance import load_validated_record
from voiceqa.files import LOCK_FILENAME, atomic_write, write_preserving_edits
from voiceqa.scoring.baselines import Baselines
from voiceqa.scoring.bootstrap import bootstrap_metric
from voiceqa.scoring.comparison import get_reported_metrics
from voiceqa.scoring.figures import FIGURE_PLOTTERS
from voiceqa.scoring.results import (
    LEVEL_ABBREVIATIONS,
    ExperimentResult,
    load_finished_results,
    load_result,
)
from voiceqa.scoring.roc import ROC_CAPTION, plot_roc_curves
from voiceqa.scoring.tables.attrition import build_inclusion_table, format_excluded_visits
from voiceqa.scoring.tables.conditions import iter_condition_blocks
from voiceqa.scoring.tables.descriptions import describe_evaluation, format_run_command
from voiceqa.scoring.tables.intervals import iter_interval_tables
from voiceqa.scoring.tables.paper import (
    build_classification_table,
    build_score_table,
    build_split_size_table,
)
from voiceqa.scoring.tables.rendering import Block, Table, render_document, render_latex
from voiceqa.scoring.tables.sections import ReportSection, SubsetTitles, iter_sections
from voiceqa.scoring.tables.subgroups import compute_subgroup_scores, iter_subgroup_blocks
from voiceqa.systems.registry import get_system
from voiceqa.text import escape_markdown

log = logging.getLogger(__name__)

TABLE_BUILDERS = {"scores": build_score_table, "classes": build_classification_table}
LEGEND = (
    "Every score is on held-out patients, who were used neither for training nor for selecting "
    "the epoch. Round brackets hold the paper's figure, and ± the SD of the squared errors. Square "
    "brackets hold a 95% interval by bootstrap over patients, and over seeds where there are "
    "several; a paired difference is bold where its interval excludes zero."
)


@dataclass(frozen=True)
class _ReportPart:
    name: str  # the stem of its LaTeX files
    blocks: list[Block]


def write_results_report(plan: ExperimentPlan) -> pd.DataFrame:
    """Score every finished experiment in `plan.expdir`, and write the report's files there.

    Returns:
        The rows of scores.csv for `plan.experiments`.

    Raises:
        VoiceqaError: One of `plan.experiments` is unfinished or stale.
    """
    plan_results = [
        load_result(load_validated_record(experiment), plan.datadir)
        for experiment in plan.experiments
    ]
    _log_inclusion_counts(plan_results)
    results = load_finished_results(plan.expdir, plan.datadir, plan_results)
    parts = list(_iter_report_parts(plan, results))
    report = render_document(block for part in parts for block in part.blocks)
    scores = _compute_scores(results)
    subgroup_scores = compute_subgroup_scores(results, plan.data_config.scores_by)
    subgroup_path = plan.expdir / "scores_by_group.csv"
    with FileLock(plan.expdir / LOCK_FILENAME):
        if plan.data_config.scores_by or subgroup_path.exists():  # so that no stale row remains
            write_preserving_edits(subgroup_path, format_excel_csv(subgroup_scores))
        write_preserving_edits(plan.expdir / "RESULTS.md", report)
        write_preserving_edits(plan.expdir / "scores.csv", format_excel_csv(scores))
        for part in parts:
            _write_latex_tables(part, plan.expdir / "tables")
    experiment_names = [experiment.name for experiment in plan.experiments]
    return scores[scores["experiment"].isin(experiment_names)]


def _log_inclusion_counts(results: list[ExperimentResult]) -> None:
    results_by_counts = {
        count_inclusion_statuses(result.inclusion_statuses).to_string(): result
        for result in results
    }
    for counts, result in results_by_counts.items():
        scale = result.config.scales[0]
        log.info("The visits of %s, by %s:\n%s", result.experiment.name, scale, counts)


def _write_latex_tables(part: _ReportPart, output_directory: Path) -> None:
    tables = [block for block in part.blocks if isinstance(block, Table)]
    for index, table in enumerate(tables, start=1):
        stem = part.name if index == 1 else f"{part.name}-{index}"
        write_preserving_edits(output_directory / f"{stem}.tex", render_latex(table))


def _iter_report_parts(
    plan: ExperimentPlan, results: list[ExperimentResult]
) -> Iterator[_ReportPart]:
    subset_titles = {subset.name: subset.title for subset in plan.data_config.subsets}
    splits_by_subset = {subset: read_splits(plan.datadir, subset) for subset in subset_titles}
    corpus = next(iter(splits_by_subset.values()))["test"].corpus
    heading = f"# Results on {escape_markdown(corpus.name)}"
    environment = _describe_environment(results)
    yield _ReportPart("", [heading, environment, escape_markdown(corpus.note), LEGEND])
    for name, table in plan.tables.items():
        if table.layout == "sizes":
            sizes = build_split_size_table(table, splits_by_subset, subset_titles)
            command = format_run_command({"table": name, **plan.data_options})
            yield _ReportPart(f"table_{name}", [f"## {table.title}", table.note, sizes, command])
    results = [result for result in results if result.experiment.subset in subset_titles]
    if results:
        yield _ReportPart("cases", list(_iter_attrition_blocks(results, subset_titles)))
    baselines = Baselines(plan.data_config.baselines, plan.dumpdir)
    for section in iter_sections(plan.tables, results):
        blocks = _iter_section_blocks(section, subset_titles, baselines)
        subgroup_blocks = iter_subgroup_blocks(section, subset_titles, plan.data_config.scores_by)
        figure_links = _save_figures(section, subset_titles, baselines, plan.expdir)
        yield _ReportPart(section.name, [*blocks, *subgroup_blocks, *figure_links])


def _iter_attrition_blocks(
    results: list[ExperimentResult], subset_titles: SubsetTitles
) -> Iterator[Block]:
    yield "## The cases"
    distinct_tables = []
    for result in results:
        table = build_inclusion_table(result, subset_titles[result.experiment.subset])
        if table not in distinct_tables:
            distinct_tables.append(table)
            yield table
            yield format_excluded_visits(result)


def _iter_section_blocks(
    section: ReportSection, subset_titles: SubsetTitles, baselines: Baselines
) -> Iterator[Block]:
    yield f"## {section.table.title}"
    yield section.table.note
    if build_table := TABLE_BUILDERS.get(section.table.layout):
        yield build_table(section, subset_titles)
    yield _describe_commands(section)
    yield _describe_rows(section)
    yield "At patient level:"
    yield from iter_interval_tables(section, subset_titles, baselines)
    for result in section.primary_row.results.values():
        yield from iter_condition_blocks(result)


def _describe_environment(results: list[ExperimentResult]) -> str:
    environment = defaultdict(set)
    for result in results:
        for name, value in result.record.environment.items():
            environment[name].add(value)
        for encoder in result.config.features.all_encoders:
            environment[f"{escape_markdown(encoder.model)} revision"].add(str(encoder.revision)[:7])
    return "\n".join(
        f"- {name}: {', '.join(sorted(values))}" for name, values in environment.items()
    )


def _describe_commands(section: ReportSection) -> str:
    if not section.has_mixed_options:
        return format_run_command(section.options)
    commands = dict.fromkeys(
        format_run_command({"conf": result.experiment.conf, **result.experiment.options})
        for result in section.results
    )
    items = "\n".join(f"- {command}" for command in commands)
    return f"**These rows were run with different options:**\n\n{items}"


def _describe_rows(section: ReportSection) -> str:
    labels_by_description = defaultdict(list)
    for row in section.result_rows:
        for result in row.results.values():
            features = get_system(result.config).describe_features(result.config)
            description = f"{features}; {describe_evaluation(result.experiment)}"
            labels_by_description[description].append(escape_markdown(row.label))
    return "\n".join(
        f"- {' / '.join(dict.fromkeys(labels))}: {description}."
        for description, labels in labels_by_description.items()
    )


def _save_figures(
    section: ReportSection, subset_titles: SubsetTitles, baselines: Baselines, expdir: Path
) -> list[str]:
    """Save a section's figures as PNG and PDF, and return the Markdown that embeds each."""
    matplotlib.rcParams["text.parse_math"] = False  # a `$` in a label is plain text
    plotters = FIGURE_PLOTTERS | {
        "roc": (partial(plot_roc_curves, baselines=baselines), ROC_CAPTION)
    }
    links = []
    for figure_type in section.table.figures:
        plot_figure, caption = plotters[figure_type]
        figure = plot_figure(section, subset_titles)
        if figure is None:
            continue
        stem = f"figures/{section.name}_{figure_type}"
        for file_format, metadata in (("png", None), ("pdf", {"CreationDate": None})):
            with atomic_write(expdir / f"{stem}.{file_format}") as temp_path:
                figure.savefig(temp_path, format=file_format, dpi=110, metadata=metadata)
        url = quote(stem)
        links.append(f"{caption} ([PDF]({url}.pdf)):\n\n![{figure_type}]({url}.png)")
    return links


def _compute_scores(results: list[ExperimentResult]) -> pd.DataFrame:
    rows = [
        (
            result.experiment.name,
            scale,
            level,
            metric,
            *astuple(bootstrap_metric(result.get_samples(level, scale), metric)),
        )
        for result in results
        for scale in result.config.scales
        for level in LEVEL_ABBREVIATIONS
        for metric in get_reported_metrics(result)
    ]
    columns = ["experiment", "scale", "level", "metric", "value", "low", "high"]
    return pd.DataFrame(rows, columns=columns).round(6)
