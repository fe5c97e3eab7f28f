"""Tables of the default model's accuracy by task, simulated test condition and subgroup."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from voiceqa.augmentation.test_conditions import (
    CLEAN_CONDITION,
    DYSPHONIA_CONDITIONS,
    SHORT_CROP_CONDITIONS,
    SINGLE_TASK_CONDITIONS,
)
from voiceqa.data.fold import read_test_predictions
from voiceqa.scoring.bootstrap import bootstrap_metric, compute_metric
from voiceqa.scoring.results import ExperimentResult
from voiceqa.scoring.tables.rendering import Block, Cell, Table
from voiceqa.scoring.tables.robustness import iter_robustness_blocks
from voiceqa.scoring.tables.samples import format_coverage, to_samples
from voiceqa.text import escape_markdown

type PredictionsByCondition = dict[str, pd.DataFrame]

AGE_UPPER_BOUNDS = {"under 30": 30, "30 to 49": 50, "50 to 69": 70, "70 and over": np.inf}
TASK_TITLES = {CLEAN_CONDITION: "Whole recording"} | {
    name: condition.title for name, condition in SINGLE_TASK_CONDITIONS.items()
}


def iter_condition_blocks(result: ExperimentResult) -> Iterator[Block]:
    """Yield the tables by task and condition, if a regression model was tested under them."""
    predictions_path = result.folds[0].get_predictions_path("test", "by_condition")
    if result.config.classes or not predictions_path.exists():
        return
    by_condition = _read_predictions_by_condition(result)
    visit_count = len(result.test_data.visits)
    scale = result.config.scales[0]
    scale_range = result.test_data.corpus.scales[scale]
    yield (
        "Each scale's MSE, and its coverage: the fraction of labels inside the model's 90% "
        "interval."
    )
    yield _build_task_table(by_condition, result.config.scales, visit_count)
    yield (
        f"For {escape_markdown(scale)}, by task and duration. The severe voices are those rated "
        f"{np.mean(scale_range):g} or more, and their bias is their mean error."
    )
    yield _build_duration_table(by_condition, scale, scale_range)
    yield from iter_robustness_blocks(result, by_condition)
    if result.folds[0].controls:
        yield (
            "The controls are ordinary speakers whom nobody rated. In training they are assumed "
            "to be like the mildest patients, and no accuracy figure includes them. These are "
            f"held-out controls. Their {escape_markdown(scale)} should be low, and should rise "
            "when half of their power is made breath noise, or when they are given strong jitter "
            "and shimmer:"
        )
        yield _build_controls_table(result)


def build_subgroup_table(result: ExperimentResult) -> Table:
    """Tabulate the first scale's error by severity, site, sex and age."""
    scale = result.config.scales[0]
    predictions = _read_predictions_by_condition(result)[CLEAN_CONDITION]
    predictions = predictions.dropna(subset=f"{scale}_label").merge(
        result.test_data.visits, on="visit", suffixes=("", "_of_visit")
    )
    edges = np.linspace(*result.test_data.corpus.scales[scale], 4)
    severity = pd.cut(
        predictions[f"{scale}_label"], edges, include_lowest=True, labels=_format_bins(edges)
    )
    groupings = {"rated": severity}
    groupings |= {name: predictions[name] for name in ("site", "sex") if name in predictions}
    if "age" in predictions:
        age_edges = [0, *AGE_UPPER_BOUNDS.values()]
        groupings["age"] = pd.cut(
            predictions["age"], age_edges, right=False, labels=list(AGE_UPPER_BOUNDS)
        )
    rows: list[list[Cell]] = [
        [
            f"{name} {value}",
            group["patient"].nunique(),
            bootstrap_metric(to_samples(group, scale), "mse"),
            f"{_compute_bias(group, scale):+.2f}",
            format_coverage(group, scale),
        ]
        for name, values in groupings.items()
        for value, group in predictions.groupby(values, observed=True)
    ]
    return Table(["", "patients", "MSE", "mean error", "coverage"], rows)


def _read_predictions_by_condition(result: ExperimentResult) -> PredictionsByCondition:
    return dict(list(read_test_predictions(result.folds, "by_condition").groupby("condition")))


def _build_task_table(
    by_condition: PredictionsByCondition, scales: tuple[str, ...], visit_count: int
) -> Table:
    # Task detection occasionally labels an interrupted vowel as speech. Those few visits are not
    # representative of the task, so a column needs more than this many visits.
    visit_threshold = min(10, visit_count / 5)
    columns = {
        title: by_condition[name]
        for name, title in TASK_TITLES.items()
        if name in by_condition and by_condition[name]["visit"].nunique() > visit_threshold
    }
    counts = [_format_rated_count(predictions, visit_count) for predictions in columns.values()]
    rows: list[list[Cell]] = [["visits rated", *counts]]
    for scale in scales:
        row: list[Cell] = [scale]
        for predictions in columns.values():
            mse = bootstrap_metric(to_samples(predictions, scale), "mse")
            row.append((mse, format_coverage(predictions, scale)))
        rows.append(row)
    return Table(["", *columns], rows)


def _build_duration_table(
    by_condition: PredictionsByCondition, scale: str, scale_range: tuple[float, float]
) -> Table:
    titles = TASK_TITLES | {name: crop.title for name, crop in SHORT_CROP_CONDITIONS.items()}
    edges = np.linspace(*scale_range, 4)
    rows: list[list[Cell]] = []
    for name, title in titles.items():
        if name not in by_condition:
            continue
        predictions = by_condition[name].dropna(subset=f"{scale}_label")
        severe = predictions[predictions[f"{scale}_label"] >= np.mean(scale_range)]
        bins = np.digitize(predictions[scale], edges[1:-1])
        rows.append(
            [
                title,
                compute_metric(to_samples(predictions, scale), "mse"),
                float((predictions[f"{scale}_high"] - predictions[f"{scale}_low"]).mean()),
                format_coverage(predictions, scale),
                tuple(format_coverage(predictions[bins == index], scale) for index in range(3)),
                format_coverage(severe, scale),
                _compute_bias(severe, scale),
            ]
        )
    header = [
        "",
        "MSE",
        "interval's width",
        "coverage",
        f"coverage where predicted {', '.join(_format_bins(edges))}",
        "severe: coverage",
        "severe: bias",
    ]
    return Table(header, rows)


def _build_controls_table(result: ExperimentResult) -> Table:
    scale = result.config.scales[0]
    threshold = np.linspace(*result.test_data.corpus.scales[scale], 4)[1]
    predictions = (
        read_test_predictions(result.folds, "controls")
        .pivot(index=["visit", "repeat"], columns="condition", values=scale)
        .reindex(columns=[CLEAN_CONDITION, *DYSPHONIA_CONDITIONS])
        .reset_index()
        .merge(pd.concat([data.visits for data in result.folds[0].controls]), on="visit")
    )
    ages = predictions.get("age", pd.Series(np.nan, predictions.index))
    age_groups = np.select([ages < 18, ages >= 18], [", children", ", adults"], "")
    rows: list[list[Cell]] = []
    for name, group in predictions.groupby(predictions["site"] + age_groups):
        clean = group[CLEAN_CONDITION]
        shifts = [(group[condition] - clean).mean() for condition in DYSPHONIA_CONDITIONS]
        rows.append(
            [
                str(name),
                group["visit"].nunique(),
                f"{clean.mean():.2f}",
                f"{(clean >= threshold).mean():.0%}",
                *(f"{shift:+.2f}" for shift in shifts),
            ]
        )
    condition_titles = [condition.title for condition in DYSPHONIA_CONDITIONS.values()]
    return Table(["", "speakers", "mean", f"given {threshold:g} or more", *condition_titles], rows)


def _compute_bias(predictions: pd.DataFrame, scale: str) -> float:
    return float((predictions[scale] - predictions[f"{scale}_label"]).mean())


def _format_bins(edges: np.ndarray) -> list[str]:
    return [f"{low:g} to {high:g}" for low, high in pairwise(edges)]


def _format_rated_count(predictions: pd.DataFrame, visit_count: int) -> str:
    return f"{predictions['utterance'].nunique()} of {visit_count}"
