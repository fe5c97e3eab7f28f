"""The figures of a report section. A plotting function returns None if it doesn't apply."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import stats

from voiceqa.audio.io import SAMPLE_RATE, Waveform
from voiceqa.data.waveforms import load_waveform
from voiceqa.scoring.results import ExperimentResult
from voiceqa.scoring.tables.sections import ReportSection, SubsetTitles

type Plotter = Callable[[ReportSection, SubsetTitles], Figure | None]

FIRST_RUN_QUERY = "repeat == 1 and seed == 1"
SPECTROGRAM_RANGE_DB = 80


def plot_scatter(section: ReportSection, subset_titles: SubsetTitles) -> Figure | None:
    """Plot each visit's prediction against its label, as in the paper's Figure 2."""
    if section.table.layout == "classes":
        return None
    panels = [
        (subset, row)
        for subset in section.subsets
        for row in section.result_rows
        if subset in row.results
    ]
    is_full_grid = len(panels) == len(section.subsets) * len(section.result_rows)
    row_count = len(section.subsets) if is_full_grid else 1
    figure, grid = create_grid(row_count, len(panels) // row_count, panel_inches=(3.2, 3.4))
    for (subset, row), axes in zip(panels, grid.flat, strict=True):
        result = row.results[subset]
        samples = result.get_samples("patient", row.scale).query(FIRST_RUN_QUERY)
        _draw_scatter(axes, samples, *result.test_data.corpus.scales[row.scale])
        axes.set_title(f"{row.label}, {subset_titles[subset]}", fontsize=10)
        axes.set(xlabel=f"rated {row.scale}", ylabel=f"predicted {row.scale}")
    return figure


def _draw_scatter(axes: Axes, samples: pd.DataFrame, minimum: float, maximum: float) -> None:
    """Draw the samples, the tolerance band, and the regression line with its 95% band."""
    x = samples["label"].to_numpy()
    y = samples["predicted"].to_numpy()
    grid = np.linspace(minimum, maximum)
    tolerance = (maximum - minimum) / 6  # half a point on a 0-3 scale
    axes.fill_between(grid, grid - tolerance, grid + tolerance, color="tab:green", alpha=0.15, lw=0)
    axes.scatter(x, y, s=14, alpha=0.7, linewidth=0)
    if len(x) > 2 and np.ptp(x) > 0:
        slope, intercept = np.polyfit(x, y, 1)
        residual_std = np.sqrt(((y - slope * x - intercept) ** 2).sum() / (len(x) - 2))
        leverage = 1 / len(x) + (grid - x.mean()) ** 2 / ((x - x.mean()) ** 2).sum()
        margin = stats.t.ppf(0.975, len(x) - 2) * residual_std * np.sqrt(leverage)
        fitted = slope * grid + intercept
        axes.plot(grid, fitted, color="tab:red", label=f"y = {slope:.2f}x {intercept:+.2f}")
        axes.fill_between(grid, fitted - margin, fitted + margin, color="tab:red", alpha=0.2, lw=0)
        axes.legend(loc="upper left", frameon=False, fontsize=9)
    limits = (minimum - tolerance / 3, maximum + tolerance / 3)
    axes.set(xlim=limits, ylim=limits, aspect="equal")
    axes.locator_params(nbins=4)


def plot_confusion_matrices(section: ReportSection, subset_titles: SubsetTitles) -> Figure | None:
    """Plot the confusion matrices at both levels, as in the paper's Figure 3."""
    if section.table.layout != "classes":
        return None
    panels = [(row, result) for row in section.result_rows for result in row.results.values()]
    figure, grid = create_grid(2, len(panels), panel_inches=(3.4, 3.1))
    for level, level_axes in zip(("utterance", "patient"), grid, strict=True):
        for (row, result), axes in zip(panels, level_axes, strict=True):
            assert result.config.classes
            samples = result.get_samples(level, row.scale).query(FIRST_RUN_QUERY)
            _draw_confusion_matrix(axes, samples, result.config.classes.names)
            axes.set_title(f"{row.label}, {level} level", fontsize=10)
    return figure


def _draw_confusion_matrix(axes: Axes, samples: pd.DataFrame, class_names: tuple[str, ...]) -> None:
    counts = np.zeros((len(class_names), len(class_names)), int)
    np.add.at(counts, (samples["label"].to_numpy(int), samples["predicted"].to_numpy(int)), 1)
    axes.imshow(counts, cmap="Blues", vmin=0)
    for (label, predicted), count in np.ndenumerate(counts):
        colour = "white" if count > counts.max() / 2 else "black"
        axes.text(predicted, label, str(count), ha="center", va="center", color=colour)
    axes.set_xticks(range(len(class_names)), class_names)
    axes.set_yticks(range(len(class_names)), class_names)
    axes.set(xlabel="predicted", ylabel="rated")


def plot_examples(section: ReportSection, subset_titles: SubsetTitles) -> Figure | None:
    """Plot waveforms and spectrograms, as in the paper's Figure 4.

    The utterances are selected by the rank of their error, to avoid selection bias.
    """
    row = section.primary_row
    figure, grid = create_grid(2 * len(row.results), 2, panel_inches=(5.5, 1.7))
    for subset_index, (subset, result) in enumerate(row.results.items()):
        label_column = f"{row.scale}_label"
        table = result.utterance_predictions.query(FIRST_RUN_QUERY).dropna(subset=label_column)
        errors = (table[row.scale] - table[label_column]).abs().sort_values(kind="stable")
        examples = {
            "median error": table.loc[errors.index[len(errors) // 2]],
            "largest error": table.loc[errors.index[-1]],
        }
        utterances = {utterance.id: utterance for utterance in result.test_data.utterances}
        for column, (rank, example) in enumerate(examples.items()):
            waveform_axes, spectrogram_axes = grid[2 * subset_index : 2 * subset_index + 2, column]
            waveform = load_waveform(utterances[example["utterance"]])
            _draw_audio(waveform_axes, spectrogram_axes, waveform)
            label = _format_rating(result, example[label_column])
            predicted = _format_rating(result, example[row.scale])
            waveform_axes.set_title(
                f"{subset_titles[subset]}, {rank}: {row.scale} rated {label}, "
                f"predicted {predicted}",
                fontsize=10,
            )
    return figure


def _draw_audio(waveform_axes: Axes, spectrogram_axes: Axes, waveform: Waveform) -> None:
    time_limits = (0, len(waveform) / SAMPLE_RATE)
    times = np.arange(len(waveform)) / SAMPLE_RATE
    waveform_axes.plot(times, waveform, linewidth=0.3, rasterized=True)
    waveform_axes.set(xlim=time_limits, xticklabels=[], ylabel="amplitude")
    with np.errstate(divide="ignore"):  # the logarithm of digital silence
        *_, image = spectrogram_axes.specgram(
            waveform, NFFT=512, Fs=SAMPLE_RATE, noverlap=384, cmap="magma"
        )
    image.set_clim(image.get_clim()[1] - SPECTROGRAM_RANGE_DB)
    spectrogram_axes.set(xlim=time_limits, xlabel="seconds", ylabel="Hz", facecolor="black")


def _format_rating(result: ExperimentResult, value: float) -> str:
    classes = result.config.classes
    return classes.names[int(value)] if classes else f"{value:.2f}"


def plot_training_curves(section: ReportSection, subset_titles: SubsetTitles) -> Figure | None:
    """Plot the first fold's training and dev loss against the epoch."""
    if not all(result.folds[0].history_path.exists() for result in section.results):
        return None
    figure, (panels,) = create_grid(1, len(section.subsets), panel_inches=(5.5, 3.4))
    for subset, axes in zip(section.subsets, panels, strict=True):
        # A result that several rows share takes the label of the first.
        labels = {row.results.get(subset): row.label for row in reversed(section.result_rows)}
        for index, result in enumerate(section.results):
            if result in labels:
                style: dict[str, Any] = {
                    "color": f"C{index // len(section.subsets)}",
                    "data": pd.read_csv(result.folds[0].history_path),
                }
                axes.plot("epoch", "dev_loss", marker=".", label=labels[result], **style)
                axes.plot("epoch", "train_loss", linestyle=":", label="_training", **style)
        axes.set(title=subset_titles[subset], xlabel="epoch", ylabel="loss")
        axes.set_ylim(bottom=0)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(frameon=False, fontsize=9)
    return figure


def plot_layer_weights(section: ReportSection, subset_titles: SubsetTitles) -> Figure | None:
    """Plot the learned softmax weight of each encoder layer."""
    if not all(result.folds[0].layer_weights_path.exists() for result in section.results):
        return None
    tables = {
        subset: pd.read_csv(result.folds[0].layer_weights_path)
        for subset, result in section.primary_row.results.items()
    }
    if any(table.empty for table in tables.values()):
        return None
    max_weight = max(table["weight"].max() for table in tables.values())
    figure, (panels,) = create_grid(1, len(tables), panel_inches=(5.5, 3))
    for (subset, table), axes in zip(tables.items(), panels, strict=True):
        for index, (encoder, rows) in enumerate(table.groupby("encoder")):
            name = section.primary_row.results[subset].config.features.encoders[encoder].model
            axes.plot(rows["layer"], rows["weight"], "o-", color=f"C{index}", label=name)
            axes.axhline(1 / len(rows), color="grey", linestyle=":")
        axes.set(title=subset_titles[subset], xlabel="layer", ylabel="softmax weight")
        axes.set_ylim(0, 1.4 * max_weight)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(frameon=False, fontsize=9)
    return figure


# The plotting function and caption for each value of `figures` in conf/tables.yaml but `roc`.
FIGURE_PLOTTERS: dict[str, tuple[Plotter, str]] = {
    "scatter": (
        plot_scatter,
        "Patient-level predictions, with the regression line and its 95% band in red, and in "
        "green the zone within a sixth of the scale (±0.5 on GRBAS)",
    ),
    "confusion": (plot_confusion_matrices, "Confusion matrices"),
    "cases": (plot_examples, "The test utterances with the median and the largest error"),
    "curves": (
        plot_training_curves,
        "Training curves: solid on the dev set, dotted on the training set",
    ),
    "layer_weights": (plot_layer_weights, "Learned layer weights, which start at the dotted line"),
}


def create_grid(
    row_count: int, column_count: int, panel_inches: tuple[float, float]
) -> tuple[Figure, Any]:
    """Create a figure, and its axes with shape [row_count, column_count]."""
    width, height = panel_inches
    figure = Figure(figsize=(column_count * width, row_count * height), layout="constrained")
    return figure, figure.subplots(row_count, column_count, squeeze=False)
