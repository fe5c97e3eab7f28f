"""Report a training run's progress: log lines, TensorBoard events, history.csv and curves.png."""

import logging
import time
from collections import deque
from collections.abc import Sequence
from statistics import fmean

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from tensorboardX import SummaryWriter
from tqdm import tqdm

from voiceqa.data.csv_files import format_csv
from voiceqa.data.fold import Fold
from voiceqa.files import atomic_write, write_text
from voiceqa.systems.network.checkpoint import EpochMetrics

log = logging.getLogger(__name__)

CURVES_FILENAME = "curves.png"
EVENTS_DIRECTORY_NAME = "tensorboard"
# Plotting can take longer than an epoch, so the files are refreshed by time and not by epoch.
REFRESH_INTERVAL_SECONDS = 20
EVENT_FLUSH_SECONDS = 5
ETA_WINDOW_EPOCHS = 5
# By field of `EpochMetrics`.
SCORE_TITLES = {"dev_pcc": "dev PCC", "dev_accuracy": "dev accuracy"}
EVENT_TAGS = {
    "train_loss": "train/loss",
    "learning_rate": "train/learning_rate",
    "dev_loss": "dev/loss",
    "dev_pcc": "dev/pcc",
    "dev_accuracy": "dev/accuracy",
}


class TrainingMonitor:
    """The progress of one fold's network. The launchers forward its log lines to the console."""

    def __init__(self, fold: Fold, name: str, max_epochs: int) -> None:
        """`name` prefixes each log line, to distinguish the models of concurrent jobs."""
        self.fold = fold
        self.name = name
        self.max_epochs = max_epochs
        # Each run of the fold writes its whole history, so it supersedes all earlier events.
        self.writer = SummaryWriter(
            str(fold.directory / EVENTS_DIRECTORY_NAME),
            purge_step=0,
            max_queue=1000,
            flush_secs=EVENT_FLUSH_SECONDS,
        )
        self.epoch_seconds: deque[float] = deque(maxlen=ETA_WINDOW_EPOCHS)
        self.refresh_time = time.monotonic()

    def record_resumption(self, history: Sequence[EpochMetrics]) -> None:
        """Report that training resumes from a checkpoint with this `history`."""
        log.info("[%s] Resuming after epoch %d", self.name, len(history))
        for metrics in history:
            self._write_events(metrics)

    def record_epoch(
        self, history: Sequence[EpochMetrics], seconds: float, remaining_epochs: tuple[int, int]
    ) -> None:
        """Report the last epoch of `history`.

        Args:
            history: The metrics of every finished epoch.
            seconds: The duration of the last epoch.
            remaining_epochs: The minimum and the maximum number of epochs that are left.
        """
        metrics = history[-1]
        self.epoch_seconds.append(seconds)
        eta_bounds = [
            tqdm.format_interval(epoch_count * fmean(self.epoch_seconds))
            for epoch_count in remaining_epochs
        ]
        log.info(
            "[%s] epoch %d/%d: train loss %.4f, %s, lr %.2e, %.1f s, ETA %s",
            self.name,
            metrics.epoch,
            self.max_epochs,
            metrics.train_loss,
            _format_dev_metrics(metrics),
            metrics.learning_rate,
            seconds,
            "-".join(dict.fromkeys(eta_bounds)),
        )
        self._write_events(metrics)
        if time.monotonic() - self.refresh_time >= REFRESH_INTERVAL_SECONDS:
            self._write_history(history)

    def record_result(self, history: Sequence[EpochMetrics]) -> None:
        """Report the epoch whose weights are retained, and write the final files."""
        best = _get_best_epoch(history)
        log.info("[%s] Selected epoch %d: %s", self.name, best.epoch, _format_dev_metrics(best))
        self._write_history(history)

    def close(self) -> None:
        """Flush and close the event file."""
        self.writer.close()

    def _write_events(self, metrics: EpochMetrics) -> None:
        for field_name, tag in EVENT_TAGS.items():
            if (value := getattr(metrics, field_name)) is not None:
                self.writer.add_scalar(tag, value, metrics.epoch)

    def _write_history(self, history: Sequence[EpochMetrics]) -> None:
        table = pd.DataFrame(history).dropna(axis="columns", how="all")
        write_text(self.fold.history_path, format_csv(table))
        figure = _plot_curves(table, _get_best_epoch(history).epoch)
        figure.suptitle(self.name, parse_math=False)
        with atomic_write(self.fold.directory / CURVES_FILENAME) as temp_path:
            figure.savefig(temp_path, format="png", dpi=90)
        self.refresh_time = time.monotonic()


def _get_best_epoch(history: Sequence[EpochMetrics]) -> EpochMetrics:
    return min(history, key=lambda metrics: metrics.dev_loss)


def _format_dev_metrics(metrics: EpochMetrics) -> str:
    scores = [
        f"{title} {value:.3f}"
        for field_name, title in SCORE_TITLES.items()
        if (value := getattr(metrics, field_name)) is not None
    ]
    return ", ".join([f"dev loss {metrics.dev_loss:.4f}", *scores])


def _plot_curves(history: pd.DataFrame, best_epoch: int) -> Figure:
    """Plot the losses, the dev score and the learning rate, with a line at `best_epoch`."""
    columns_by_title = {
        "loss": ["dev_loss", "train_loss"],
        **{title: [column] for column, title in SCORE_TITLES.items() if column in history},
        "learning rate": ["learning_rate"],
    }
    # Fixed margins, since an automatic layout draws the figure twice.
    figure = Figure(figsize=(4 * len(columns_by_title), 3.4))
    figure.subplots_adjust(left=0.06, right=0.98, bottom=0.14, top=0.83, wspace=0.28)
    panels = figure.subplots(1, len(columns_by_title))
    for axes, (title, columns) in zip(panels, columns_by_title.items(), strict=True):
        for column in columns:
            axes.plot(history["epoch"], history[column], ".-", label=column.removesuffix("_loss"))
        axes.axvline(best_epoch, color="grey", linestyle=":", label="selected epoch")
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    panels[0].legend(frameon=False, loc="best")
    return figure
