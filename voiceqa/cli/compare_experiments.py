"""Compare two experiments at patient level, with a paired bootstrap over their test patients."""

import contextlib
from argparse import ArgumentParser, Namespace
from pathlib import Path

from voiceqa.errors import VoiceqaError
from voiceqa.experiments.experiment import RECORD_FILENAME, read_record
from voiceqa.scoring.comparison import compare_results, get_reported_metrics
from voiceqa.scoring.results import ExperimentResult, load_result


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "first", type=Path, help="an experiment directory, such as exp/proposal_speech"
    )
    parser.add_argument("second", type=Path, help="the experiment directory to compare it with")
    parser.add_argument(
        "--recipe", type=Path, help="the recipe directory (default: the parent of exp/)"
    )


def run(options: Namespace) -> None:
    first = _load_experiment(options.first, options.recipe)
    second = _load_experiment(options.second, options.recipe)
    scales = [scale for scale in first.config.scales if scale in second.config.scales]
    if not scales:
        raise VoiceqaError(
            f"the experiments have no scale in common: {options.first} predicts "
            f"{', '.join(first.config.scales)}; {options.second} predicts "
            f"{', '.join(second.config.scales)}"
        )
    comparisons = {
        (scale, metric): compare_results(first, second, scale, metric)
        for scale in scales
        for metric in get_reported_metrics(first)
    }
    patient_count = next(iter(comparisons.values())).patient_count
    print(f"{options.first} against {options.second}, on {patient_count} test patients")
    print(f"{'':28}{'first':>8}{'second':>8}  first minus second [95% interval]")
    for (scale, metric), scores in comparisons.items():
        line = f"{scale:16} {metric:11}{scores.first:8.3f}{scores.second:8.3f}  {scores.difference}"
        print(line if scores.is_significant else f"{line}  not significant")
    if first.omits_seed_variance or second.omits_seed_variance:
        print("These intervals omit the seed variance. Train with --seeds 3 to include it.")


def _load_experiment(directory: Path, recipe_directory: Path | None) -> ExperimentResult:
    directory = directory.absolute()
    if not (directory / RECORD_FILENAME).exists():
        raise VoiceqaError(
            f"{directory} is not an experiment directory (exp/<config>_<subset>): it has no "
            f"{RECORD_FILENAME}"
        )
    record = read_record(directory)
    # Paths in a data directory are relative to its recipe.
    with contextlib.chdir(recipe_directory or directory.parents[1]):
        return load_result(record, Path(record.experiment.options.get("datadir", "data")))
