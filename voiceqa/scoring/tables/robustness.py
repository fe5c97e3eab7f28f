"""Tables of how far a test condition, or a change of room, moves the first scale."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from voiceqa.augmentation.test_conditions import (
    CLEAN_CONDITION,
    MEASURED_RIR_CONDITION,
    MEASURED_RIR_TITLE,
    SECOND_MEASURED_RIR_CONDITION,
    SPLIT_HALF_CONDITIONS,
    get_simulated_conditions,
    is_tested_under,
)
from voiceqa.scoring.bootstrap import bootstrap_metric, compute_metric
from voiceqa.scoring.repeatability import compute_repeatability
from voiceqa.scoring.results import ExperimentResult
from voiceqa.scoring.tables.rendering import Block, Cell, Table
from voiceqa.scoring.tables.samples import format_coverage, to_samples
from voiceqa.systems.conformal import COVERAGE, compute_variation
from voiceqa.text import escape_markdown

_PAIR_KEYS = ["patient", "utterance", "repeat"]
_PAIRED_SUFFIX = "_paired"


def iter_robustness_blocks(
    result: ExperimentResult, by_condition: dict[str, pd.DataFrame]
) -> Iterator[Block]:
    """Yield the table by test condition and the table of test and retest, if they were tested."""
    config = result.config.features.summaries
    assert config
    titles = {name: condition.title for name, condition in get_simulated_conditions(config).items()}
    titles[MEASURED_RIR_CONDITION] = MEASURED_RIR_TITLE
    if not by_condition.keys() & titles.keys():
        return
    scale = result.config.scales[0]
    by_condition = _add_variation(by_condition, scale)
    rows = []
    for name, title in titles.items():
        if name in by_condition:
            visits = result.test_data.visits["visit"]
            visit_count = sum(is_tested_under(visit, name, config) for visit in visits)
            pairs = _pair_rated(by_condition[name], by_condition[CLEAN_CONDITION])
            # A visit may be rejected in only some repeats.
            rated_count = round(len(pairs) / by_condition[CLEAN_CONDITION]["repeat"].nunique())
            rows.append([title, f"{rated_count} of {visit_count}", *_score_condition(pairs, scale)])
    yield (
        f"For {escape_markdown(scale)}, with held-out visits degraded in one way each. The figures "
        "are of the visits that the model didn't reject, and compare them with the same visits "
        "undegraded. The last column counts the shifts beyond the variation that `compare` states."
    )
    header = ["", "rated", "mean absolute shift", "MSE", "MSE undegraded", "coverage", "beyond"]
    yield Table(header, rows)
    if SECOND_MEASURED_RIR_CONDITION in by_condition and MEASURED_RIR_CONDITION in by_condition:
        yield f"Test and retest of {escape_markdown(scale)}, for one take played in two rooms:"
        yield _build_retest_table(by_condition, scale)


def _add_variation(by_condition: dict[str, pd.DataFrame], scale: str) -> dict[str, pd.DataFrame]:
    """Add each row's `Assessment.variation`, or NaN where it is unknown."""
    clean = by_condition[CLEAN_CONDITION]
    if "estimated_shift" not in clean:  # written by release 0.2.0
        return {
            name: table.assign(variation=np.nan, is_rejected=False)
            for name, table in by_condition.items()
        }
    halves = tuple(by_condition.get(name, clean[:0]) for name in SPLIT_HALF_CONDITIONS)
    repeatability = {
        input_type: by_scale[scale]
        for input_type, by_scale in compute_repeatability(halves, [scale]).items()
    }
    return {
        name: table.assign(
            variation=compute_variation(
                table["heard"].map(repeatability).astype(float) * table["repeatability_scale"],
                table["estimated_shift"],
            )
        )
        for name, table in by_condition.items()
    }


def _pair_rated(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Join the rows that neither table rejects. The second's columns get `_PAIRED_SUFFIX`."""
    first, second = (table[~table["is_rejected"].astype(bool)] for table in (first, second))
    return first.merge(second, on=_PAIR_KEYS, suffixes=("", _PAIRED_SUFFIX))


def _score_condition(pairs: pd.DataFrame, scale: str) -> list[Cell]:
    if pairs.empty:
        return []
    undegraded = pairs.assign(**{scale: pairs[scale + _PAIRED_SUFFIX]})
    return [
        _bootstrap_difference(pairs, scale),
        compute_metric(to_samples(pairs, scale), "mse"),
        compute_metric(to_samples(undegraded, scale), "mse"),
        format_coverage(pairs, scale),
        _format_exceedance(pairs, scale),
    ]


def _build_retest_table(by_condition: dict[str, pd.DataFrame], scale: str) -> Table:
    rows: list[list[Cell]] = []
    for title, name in (
        ("As recorded, and in a measured room", CLEAN_CONDITION),
        ("In two measured rooms", SECOND_MEASURED_RIR_CONDITION),
    ):
        pairs = _pair_rated(by_condition[MEASURED_RIR_CONDITION], by_condition[name])
        if not pairs.empty:
            differences = (pairs[scale] - pairs[scale + _PAIRED_SUFFIX]).abs()
            rows.append(
                [
                    title,
                    pairs["patient"].nunique(),
                    _bootstrap_difference(pairs, scale),
                    float(differences.quantile(COVERAGE)),
                    float(_combine_variations(pairs).mean()),
                    _format_exceedance(pairs, scale),
                ]
            )
    header = ["", "patients", "mean absolute difference", "90% are within", "mean variation"]
    return Table([*header, "beyond"], rows)


def _bootstrap_difference(pairs: pd.DataFrame, scale: str) -> Cell:
    """Bootstrap the mean absolute difference, as the MAE with one rating as the label."""
    samples = pairs[["patient", "repeat"]]
    return bootstrap_metric(
        samples.assign(predicted=pairs[scale], label=pairs[scale + _PAIRED_SUFFIX]), "mae"
    )


def _combine_variations(pairs: pd.DataFrame) -> pd.Series:
    """Compute each pair's `Change.variation`."""
    return np.hypot(pairs["variation"], pairs["variation" + _PAIRED_SUFFIX]) / np.sqrt(2)


def _format_exceedance(pairs: pd.DataFrame, scale: str) -> str:
    excess = (pairs[scale] - pairs[scale + _PAIRED_SUFFIX]).abs() - _combine_variations(pairs)
    return f"{(excess.dropna() > 0).mean():.0%}" if excess.notna().any() else "-"
