"""The ROC figure of a report section with two classes."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.typing import ColorType

from voiceqa.scoring.baselines import Baselines
from voiceqa.scoring.bootstrap import bootstrap_metric, bootstrap_roc_curve, compute_metric
from voiceqa.scoring.figures import create_grid
from voiceqa.scoring.tables.sections import ReportSection, SubsetTitles

ROC_CAPTION = (
    "Patient-level ROC curves, averaged over repeats and seeds. The band is the main row's "
    "pointwise 95% interval, a dot is a model's own decision, and the baselines are dashed"
)
FALSE_POSITIVE_RATES = np.linspace(0, 1, 401)


def plot_roc_curves(
    section: ReportSection, subset_titles: SubsetTitles, baselines: Baselines
) -> Figure | None:
    """Plot a panel per subset, with a curve for each two-class row and for each baseline."""
    primary_row = section.primary_row
    rows_by_subset = {
        subset: rows
        for subset in section.subsets
        if (
            rows := [
                row
                for row in section.result_rows
                if subset in row.results and row.results[subset].is_binary
            ]
        )
    }
    if not rows_by_subset:
        return None
    figure, (panels,) = create_grid(1, len(rows_by_subset), panel_inches=(5.2, 5.2))
    for (subset, rows), axes in zip(rows_by_subset.items(), panels, strict=True):
        main_row = primary_row if primary_row in rows else rows[0]
        for row in rows:
            samples = row.results[subset].get_samples("patient", row.scale)
            colour = _draw_curve(axes, row.label, samples, "-", has_band=row is main_row)
            specificity = compute_metric(samples, "specificity")
            sensitivity = compute_metric(samples, "sensitivity")
            axes.plot(1 - specificity, sensitivity, "o", color=colour)
        result = main_row.results[subset]
        for title, samples in baselines.iter_predictions(result, main_row.scale):
            _draw_curve(axes, title, samples, "--", has_band=False)
        assert result.config.classes
        negative, positive = result.config.classes.names
        axes.plot([0, 1], [0, 1], color="grey", linestyle=":")
        axes.set(title=subset_titles[subset], aspect="equal")
        axes.set(xlabel=f"1 - specificity ({negative})", ylabel=f"sensitivity ({positive})")
        axes.legend(loc="lower right", fontsize=8, title="AUC [95% interval]", title_fontsize=8)
    return figure


def _draw_curve(
    axes: Axes, title: str, samples: pd.DataFrame, linestyle: str, *, has_band: bool
) -> ColorType:
    """Draw a curve with its AUC in the legend, and return its colour."""
    curve, low, high = bootstrap_roc_curve(samples, FALSE_POSITIVE_RATES)
    label = f"{title}: {bootstrap_metric(samples, 'auc')}"
    (line,) = axes.plot([0, *FALSE_POSITIVE_RATES], [0, *curve], linestyle=linestyle, label=label)
    colour = line.get_color()
    if has_band:
        axes.fill_between(FALSE_POSITIVE_RATES, low, high, color=colour, alpha=0.15, lw=0)
    return colour
