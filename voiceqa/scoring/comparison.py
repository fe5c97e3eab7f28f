"""The paired comparison of two experiments, on the visits that both held out."""

from dataclasses import dataclass

from voiceqa.errors import VoiceqaError
from voiceqa.scoring.bootstrap import IntervalEstimate, bootstrap_paired_difference, compute_metric
from voiceqa.scoring.results import ExperimentResult


@dataclass(frozen=True)
class PairedScores:
    """The scores of two experiments on the same test patients."""

    patient_count: int
    first: float
    second: float
    difference: IntervalEstimate  # first minus second

    @property
    def is_significant(self) -> bool:
        return self.difference.low > 0 or self.difference.high < 0


def get_reported_metrics(result: ExperimentResult) -> tuple[str, ...]:
    """Return the names of the metrics to report for a result's targets."""
    if not (classes := result.config.classes):
        return ("mse", "pcc", "srcc")
    binary_metrics = ("auc", "sensitivity", "specificity") if len(classes.names) == 2 else ()
    return ("accuracy", "macro_f1", *binary_metrics)


def get_comparison_metric(result: ExperimentResult) -> str:
    """Return the metric for paired differences. Accuracy would favour the majority class."""
    return "macro_f1" if result.config.classes else "mse"


def compare_results(
    first: ExperimentResult, second: ExperimentResult, scale: str, metric: str
) -> PairedScores:
    """Score two results on the visits that both held out, with their paired difference.

    Raises:
        VoiceqaError: The results have different classes, or no test visit in common.
    """
    names = f"{first.experiment.name} and {second.experiment.name}"
    if first.config.classes != second.config.classes:
        raise VoiceqaError(f"{names} can't be compared: their `classes` settings differ")
    first_samples = first.get_samples("patient", scale)
    second_samples = second.get_samples("patient", scale)
    first_samples = first_samples[first_samples["visit"].isin(second_samples["visit"])]
    second_samples = second_samples[second_samples["visit"].isin(first_samples["visit"])]
    if first_samples.empty:
        raise VoiceqaError(f"{names} have no test patient in common")
    # Repeats with the same index have the same folds.
    repeat_count = min(first_samples["repeat"].max(), second_samples["repeat"].max())
    first_samples = first_samples[first_samples["repeat"] <= repeat_count]
    second_samples = second_samples[second_samples["repeat"] <= repeat_count]
    return PairedScores(
        patient_count=first_samples["patient"].nunique(),
        first=compute_metric(first_samples, metric),
        second=compute_metric(second_samples, metric),
        difference=bootstrap_paired_difference(first_samples, second_samples, metric),
    )
