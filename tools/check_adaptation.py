"""Simulate a new clinic with each PVQD site: adapt to it a model fitted on the other sites.

Run `egs/pvqd/run.sh --conf conf/default_sites.yaml --stop_stage 4` first.
"""

import argparse
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

from voiceqa.data.fold import Fold
from voiceqa.data.splits import build_stratification_table, split_patients
from voiceqa.experiments.experiment import ExperimentRecord, read_record
from voiceqa.experiments.provenance import load_trained_folds
from voiceqa.scoring.bootstrap import bootstrap_paired_difference, compute_metric
from voiceqa.scoring.tables.rendering import Cell, Table, render_markdown
from voiceqa.systems.predictions import get_target_ranges
from voiceqa.systems.ridge.fit import fit_ridge_model
from voiceqa.systems.ridge.serialisation import load_ridge_model
from voiceqa.systems.ridge.training_data import read_training_examples

RECIPE = Path(__file__).parents[1] / "egs" / "pvqd"
FOLD_COUNT = 5
MAX_PATIENTS = 32  # the training set of each fold in a clinic of 40 patients


def rate_site(record: ExperimentRecord, fold: Fold) -> pd.DataFrame:
    """Rate Grade in each of a site's patients, by cross-validation within the site."""
    config = record.config
    site = fold.splits["test"]
    base_model = load_ridge_model(fold.model_path)
    examples = read_training_examples(site, [], config, Path("dump"))
    ranges = get_target_ranges(config, site.corpus)
    rng = np.random.default_rng(0)
    rows = []
    for held_out in split_patients(
        build_stratification_table(site, "grade"), [1] * FOLD_COUNT, [0]
    ):
        candidates = [example for example in examples if example.patient not in held_out]
        train = [candidates[index] for index in rng.permutation(len(candidates))[:MAX_PATIENTS]]
        models = {
            "untouched": base_model,
            "adapted": fit_ridge_model(train, ranges, config.ridge, base_model),
            "alone": fit_ridge_model(train, ranges, config.ridge),
        }
        test = [example for example in examples if example.patient in held_out]
        for example in test:
            assert example.ratings is not None
            grades = {
                name: model.predict(
                    example.clean, model.select_regressors(example.clean)[0]
                ).get_ratings(["grade"])[0, 0]
                for name, model in models.items()
            }
            rows.append({"patient": example.patient, "label": example.ratings[0], **grades})
    return pd.DataFrame(rows).assign(repeat=1, site=site.visits["site"].iloc[0])


def build_row(name: str, predictions: pd.DataFrame) -> list[Cell]:
    untouched, adapted, alone = (
        predictions.assign(predicted=predictions[model])
        for model in ("untouched", "adapted", "alone")
    )
    scores = [compute_metric(samples, "mse") for samples in (untouched, adapted, alone)]
    return [name, len(predictions), *scores, bootstrap_paired_difference(adapted, untouched, "mse")]


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    with chdir(RECIPE):
        record = read_record(Path("exp/default_sites_recording"))
        predictions = pd.concat(
            rate_site(record, fold) for fold in load_trained_folds(record, Path("data"))
        )
    rows = [
        build_row(site, site_rows)
        for site, site_rows in (*predictions.groupby("site"), ("All", predictions))
    ]
    header = ["Site", "Patients", "Untouched", "Adapted", "Fitted alone", "Adapted minus untouched"]
    print(render_markdown(Table(header, rows)))
