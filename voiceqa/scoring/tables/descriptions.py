"""Descriptions of metrics, commands and evaluation protocols in RESULTS.md and the model card."""

import shlex
from collections.abc import Mapping

from voiceqa.experiments.experiment import Experiment

METRIC_TITLES = {
    "mse": "MSE",
    "pcc": "PCC",
    "srcc": "SRCC",
    "mean_error": "mean error",
    "accuracy": "accuracy",
    "macro_f1": "macro F1",
    "auc": "AUC",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
}


def format_run_command(options: Mapping[str, str]) -> str:
    """Format a run.sh command as Markdown code.

    Args:
        options: Values by option name. A flag's value is empty, and a repeated option has one
            value per line.
    """
    arguments = []
    for name, values in options.items():
        for value in values.split("\n"):
            arguments.append(f"--{name}")
            if value:
                arguments.append(value)
    return f"`./run.sh {shlex.join(arguments)}`"


def describe_evaluation(experiment: Experiment) -> str:
    """Describe an experiment's evaluation protocol, with its repeat and seed counts."""
    evaluation = experiment.config.evaluation
    protocol_titles = {
        "split": "one split",
        "kfold": f"{evaluation.folds}-fold cross-validation",
        "sites": "one site left out",
        "leave_one_patient_out": "leave-one-patient-out cross-validation",
    }
    description = protocol_titles[evaluation.protocol]
    if evaluation.exclude_test_patients:
        description += " among the training and dev patients"
    if evaluation.repeats > 1 and evaluation.protocol != "split":
        description += f", {evaluation.repeats} times"
    if experiment.seed_count > 1:
        description += f", mean of {experiment.seed_count} seeds"
    return description
