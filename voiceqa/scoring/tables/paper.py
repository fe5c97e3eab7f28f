"""Tables in the paper's layouts, with the published value in parentheses after each score."""

from collections.abc import Sequence
from itertools import product, zip_longest

from voiceqa.config.data import SPLITS
from voiceqa.config.tables import ResultTableConfig
from voiceqa.data.datadir import DataDir
from voiceqa.scoring.agreement import compute_inter_rater_icc, compute_intra_rater_icc
from voiceqa.scoring.bootstrap import compute_metric
from voiceqa.scoring.results import LEVEL_ABBREVIATIONS
from voiceqa.scoring.tables.descriptions import METRIC_TITLES
from voiceqa.scoring.tables.rendering import Table, format_score
from voiceqa.scoring.tables.sections import ReportSection, ResultRow, SubsetTitles


def build_split_size_table(
    table: ResultTableConfig,
    splits_by_subset: dict[str, dict[str, DataDir]],
    subset_titles: SubsetTitles,
) -> Table:
    """Tabulate the utterance and patient counts of each split, as in the paper's Table 1."""
    header = [f"{split} {unit}" for split in SPLITS for unit in ("utterances", "patients")]
    rows = []
    for subset in filter(table.has_subset, splits_by_subset):
        counts = []
        for data in splits_by_subset[subset].values():
            counts += [str(len(data.utterances)), str(len(data.patients))]
        cells = _append_paper_values(counts, table.paper.get(subset, ()), format_spec="g")
        rows.append([subset_titles[subset], *cells])
    return Table(["", *header], rows)


def build_score_table(section: ReportSection, subset_titles: SubsetTitles) -> Table:
    """Tabulate regression scores by subset and level, as in the paper's Tables 2, 3 and 4."""
    columns = list(product(LEVEL_ABBREVIATIONS, section.table.metrics))
    has_icc = any(row.config.paper_icc for row in section.result_rows)
    header = ["", "intra-rater ICC", "inter-rater ICC"] if has_icc else [""]
    header += [
        f"{subset_titles[subset]} {LEVEL_ABBREVIATIONS[level]} {METRIC_TITLES[metric]}"
        for subset in section.subsets
        for level, metric in columns
    ]
    rows = []
    for row in section.result_rows:
        cells = [row.label]
        if has_icc:
            cells += _format_icc_cells(row)
        for subset in section.subsets:
            scores = [
                _format_score_cell(row, subset, level, metric, include_std=section.table.spread)
                for level, metric in columns
            ]
            cells += _append_paper_values(scores, row.config.paper.get(subset, ()))
        rows.append(cells)
    return Table(header, rows)


def build_classification_table(section: ReportSection, subset_titles: SubsetTitles) -> Table:
    """Tabulate precision, recall, F1 and accuracy, as in the paper's Table 5."""
    columns = list(product(LEVEL_ABBREVIATIONS, ("macro", "weighted")))
    # In the order of the `paper` values in tables.yaml.
    level_metrics = [
        (level, f"{average}_{name}")
        for name in ("precision", "recall", "f1")
        for level, average in columns
    ]
    level_metrics += [(level, "accuracy") for level in LEVEL_ABBREVIATIONS]
    rows = []
    for row in section.result_rows:
        for subset, result in row.results.items():
            scores = [
                format_score(compute_metric(result.get_samples(level, row.scale), metric))
                for level, metric in level_metrics
            ]
            cells = _append_paper_values(scores, row.config.paper.get(subset, ()))
            label = row.label
            if len(section.subsets) > 1:
                label += f", {subset_titles[subset]}"
            rows += [
                [label, "Precision", *cells[:4]],
                ["", "Recall", *cells[4:8]],
                ["", "F1 score", *cells[8:12]],
                ["", "Accuracy", cells[12], "", cells[13], ""],
            ]
    return Table(["", "", *(f"{level}, {average}" for level, average in columns)], rows)


def _format_score_cell(
    row: ResultRow, subset: str, level: str, metric: str, *, include_std: bool
) -> str:
    if subset not in row.results:
        return "-"
    samples = row.results[subset].get_samples(level, row.scale)
    text = format_score(compute_metric(samples, metric))
    if include_std and metric == "mse":
        text += f" ±{compute_metric(samples, 'squared_error_sd'):.3f}"
    return text


def _format_icc_cells(row: ResultRow) -> list[str]:
    """Format the ICCs over all patients, since they describe the raters and not the model."""
    ratings = next(iter(row.results.values())).folds[0].all_data.ratings
    ratings = ratings[ratings["scale"] == row.scale]
    cells = [
        format_score(compute_intra_rater_icc(ratings)),
        format_score(compute_inter_rater_icc(ratings)),
    ]
    return _append_paper_values(cells, [row.config.paper_icc] if row.config.paper_icc else [])


def _append_paper_values(
    cells: list[str], paper_values: Sequence[float], format_spec: str = ".3f"
) -> list[str]:
    return [
        cell if value is None else f"{cell} ({value:{format_spec}})"
        for cell, value in zip_longest(cells, paper_values)
    ]
