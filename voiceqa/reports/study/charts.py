"""Prepare a study's statistics for the SVG plots of templates/statistics.html."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from voiceqa.acoustics.measures import MEASURES
from voiceqa.data.scales import title_of
from voiceqa.reports.study.agreement import ALL_RATERS, AgreementRow
from voiceqa.reports.study.analysis import StudyAnalysis
from voiceqa.reports.study.summary import ALL_PATIENTS, SummaryRow
from voiceqa.systems.model_package import ModelMetadata

# The plotting area, in the units of the SVG's viewBox.
WIDTH = 130
HEIGHT = 80
_MAX_TICK_INTERVALS = 4


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: list[float]

    def to_x(self, value: float) -> float:
        return round(WIDTH * self._to_fraction(value), 1)

    def to_y(self, value: float) -> float:
        return round(HEIGHT * (1 - self._to_fraction(value)), 1)

    def _to_fraction(self, value: float) -> float:
        return min(1, max(0, (value - self.low) / (self.high - self.low)))


@dataclass(frozen=True)
class OutcomeChart:
    """One outcome's table, and its plot of means by time point."""

    source: str
    title: str
    decimals: int
    axis: Axis
    rows: Sequence[SummaryRow]
    series: list[list[tuple[float, SummaryRow]]]  # by group: the x of each row that has a mean


@dataclass(frozen=True)
class BlandAltmanChart:
    row: AgreementRow
    x_axis: Axis
    y_axis: Axis
    points: str  # an SVG path, with a segment of length 0 for each distinct point


def make_outcome_charts(analysis: StudyAnalysis, model: ModelMetadata) -> Iterator[OutcomeChart]:
    """Yield a chart for each outcome. A scale's axis spans its range."""
    indices = {name: index for index, name in enumerate(analysis.timepoints.names)}
    groups = analysis.groups.names or [ALL_PATIENTS]
    for outcome, outcome_rows in groupby(analysis.summary, lambda row: row.outcome):
        rows = list(outcome_rows)
        if outcome.source == "acoustics":
            measure = MEASURES[outcome.name]
            title = f"{measure.title} ({measure.unit})" if measure.unit else measure.title
            decimals = min(2, measure.decimals + 1)
            means = [row.mean for row in rows if row.group in groups] + [rows[0].mean]
            axis = _fit_axis(value for mean in means for value in (mean.value, mean.low, mean.high))
        else:
            ranges = model.ranges if outcome.source == "model" else analysis.rater_limits
            limits = ranges.get(outcome.name, (0, 1))
            title = title_of(outcome.name)
            decimals = get_statistic_decimals(limits)
            axis = _make_axis(*limits)
        series = []
        for group_index, group in enumerate(groups):
            # Each group has its own offset, so that the intervals don't overlap.
            offset = 0.3 + 0.4 * (group_index + 0.5) / len(groups)
            series.append(
                [
                    (round(WIDTH * (indices[row.timepoint] + offset) / len(indices), 1), row)
                    for row in rows
                    if row.group == group and row.count
                ]
            )
        yield OutcomeChart(outcome.source, title, decimals, axis, rows, series)


def make_bland_altman_charts(
    rows: Iterable[AgreementRow], model: ModelMetadata
) -> Iterator[BlandAltmanChart]:
    """Yield a chart for each scale on which the model was compared with the raters' mean."""
    for row in rows:
        if row.rater != ALL_RATERS or not row.limits:
            continue
        low, high = model.ranges[row.scale]
        extents = [(high - low) / 4, row.limits.low, row.limits.high]
        extents += [predicted - rating for predicted, rating in row.pairs]
        extent = max(abs(value) for value in extents if math.isfinite(value))
        x_axis = _make_axis(low, high)
        y_axis = _make_axis(-1.1 * extent, 1.1 * extent)
        points = dict.fromkeys(
            f"M{x_axis.to_x((predicted + rating) / 2)} {y_axis.to_y(predicted - rating)}h0"
            for predicted, rating in row.pairs
        )
        yield BlandAltmanChart(row, x_axis, y_axis, "".join(points))


def get_statistic_decimals(limits: tuple[float, float]) -> int:
    """Return the number of decimals to display for a mean on a scale with these `limits`."""
    return 1 if limits[1] - limits[0] > 20 else 2


def _fit_axis(values: Iterable[float]) -> Axis:
    finite_values = [value for value in values if math.isfinite(value)] or [0]
    low, high = min(finite_values), max(finite_values)
    margin = max(0.1 * (high - low), 0.01 * abs(high), 0.01)
    return _make_axis(low - margin, high + margin)


def _make_axis(low: float, high: float) -> Axis:
    """The ticks are multiples of 1, 2, 2.5 or 5 times a power of ten."""
    min_step = (high - low) / _MAX_TICK_INTERVALS
    power = 10 ** math.floor(math.log10(min_step))
    step = next(factor * power for factor in (1, 2, 2.5, 5, 10) if factor * power >= min_step)
    multiples = range(math.ceil(low / step), math.floor(high / step) + 1)
    return Axis(low, high, [multiple * step for multiple in multiples])
