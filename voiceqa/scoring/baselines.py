"""Baselines and reference scores on an experiment's own folds and test patients.

The baselines are fitted on age, sex, acoustic measures or a user's table of features. The
references are a constant prediction, a single rater and the noise floor of the labels. All are
returned as the samples that `bootstrap` scores.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from voiceqa.config.data import ACOUSTICS_BASELINE
from voiceqa.config.reporting import BaselineConfig, FeatureTableConfig
from voiceqa.data.class_labels import compute_majority_vote, to_classes
from voiceqa.data.datadir import DataDir
from voiceqa.data.feature_table import read_feature_table
from voiceqa.errors import VoiceqaError
from voiceqa.scoring.agreement import compute_label_variance, make_leave_one_rater_out_samples
from voiceqa.scoring.feature_selection import MIN_PATIENT_COUNT, predict_with_nested_selection
from voiceqa.scoring.metrics import FloatArray
from voiceqa.scoring.results import ExperimentResult
from voiceqa.systems.predictions import compute_targets
from voiceqa.systems.registry import extract_acoustic_features, list_acoustic_blocks

RIDGE_ALPHAS = np.geomspace(1, 1e4, 13)


def predict_constant_baseline(result: ExperimentResult, scale: str) -> pd.DataFrame:
    """Predict the mean rating, or the majority class, of each fold's training visits."""
    fold_predictions = []
    for fold in result.unique_folds:
        labels = compute_targets(fold.splits["train"], result.config)[scale].dropna()
        constant = compute_majority_vote(labels) if result.config.classes else labels.mean()
        test_visits = fold.splits["test"].visits[["visit"]]
        fold_predictions.append(test_visits.assign(repeat=fold.repeat, predicted=constant))
    return _attach_labels(pd.concat(fold_predictions), result, scale)


def make_single_rater_samples(result: ExperimentResult, scale: str) -> pd.DataFrame:
    """Treat each rater's single trial as a prediction of the other raters' mean."""
    samples = make_leave_one_rater_out_samples(_get_test_ratings(result, scale))
    if classes := result.config.classes:
        for column in ("label", "predicted"):
            samples[column] = to_classes(samples[column], classes.bin_edges)
    return _attach_patients(samples, result)


def make_noise_floor_samples(result: ExperimentResult, scale: str) -> pd.DataFrame:
    """Make samples whose error is the label's standard error, so their MSE is the noise floor."""
    errors = np.sqrt(compute_label_variance(_get_test_ratings(result, scale))).rename("predicted")
    return _attach_patients(pd.DataFrame(errors).reset_index().assign(label=0.0), result)


def _get_test_ratings(result: ExperimentResult, scale: str) -> pd.DataFrame:
    ratings = result.test_data.ratings
    return ratings[ratings["scale"] == scale]


def _attach_patients(samples: pd.DataFrame, result: ExperimentResult) -> pd.DataFrame:
    patients = {utterance.visit: utterance.patient for utterance in result.test_data.utterances}
    return samples.assign(patient=samples["visit"].map(patients), repeat=1)


def _attach_labels(predictions: pd.DataFrame, result: ExperimentResult, scale: str) -> pd.DataFrame:
    """Join `predictions`, by `visit` and `repeat`, with the visits that the model rated."""
    samples = result.get_samples("patient", scale).query("seed == 1")
    return samples[["visit", "patient", "repeat", "label"]].merge(predictions)


@dataclass(frozen=True)
class FeatureTableResult:
    """The held-out predictions of a table of features, and what its folds selected."""

    title: str
    samples: pd.DataFrame
    feature_count: int  # in the table
    selections: list[list[str]]  # each fold's features, from the best-correlated on

    def count_selections(self) -> Counter[str]:
        """Count the folds that selected each feature."""
        return Counter(name for names in self.selections for name in names)


@dataclass
class Baselines:
    """The `baselines` of conf/data.yaml.

    Attributes:
        groups: Each baseline's features: columns of the visits table, `acoustics`, or a table.
        dumpdir: The directory that caches the acoustic measures.
    """

    groups: Sequence[BaselineConfig]
    dumpdir: Path
    _acoustics_cache: dict[tuple[str, ...], pd.DataFrame] = field(default_factory=dict)
    _table_cache: dict[tuple[FeatureTableConfig, ExperimentResult, str], FeatureTableResult] = (
        field(default_factory=dict)
    )

    def iter_predictions(
        self, result: ExperimentResult, scale: str
    ) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield each baseline's title and its held-out samples."""
        data = result.folds[0].all_data
        visits = data.visits.set_index("visit")
        for group in self.groups:
            if isinstance(group, FeatureTableConfig):
                continue
            titles = [name for name in group if name in visits]
            # A categorical column, such as sex, is one-hot encoded.
            columns = [pd.get_dummies(visits[[name]]).astype(float) for name in titles]
            has_acoustics = ACOUSTICS_BASELINE in group and ACOUSTICS_BASELINE not in visits
            if has_acoustics:
                columns.append(self._get_acoustic_features(data))
                titles.append(f"acoustic measures ({', '.join(list_acoustic_blocks())})")
            features = pd.concat(columns, axis=1)
            samples = _predict_held_out(result, scale, features, use_ridge=has_acoustics)
            yield f"{' and '.join(titles).capitalize()} alone", samples
        for table_result in self.iter_table_results(result, scale):
            yield table_result.title, table_result.samples

    def iter_table_results(
        self, result: ExperimentResult, scale: str
    ) -> Iterator[FeatureTableResult]:
        """Yield the result of each table of features."""
        for group in self.groups:
            if isinstance(group, FeatureTableConfig):
                key = (group, result, scale)
                if key not in self._table_cache:
                    self._table_cache[key] = _evaluate_feature_table(*key)
                yield self._table_cache[key]

    def _get_acoustic_features(self, data: DataDir) -> pd.DataFrame:
        key = tuple(utterance.id for utterance in data.utterances)
        if key not in self._acoustics_cache:
            self._acoustics_cache[key] = extract_acoustic_features(data.utterances, self.dumpdir)
        return self._acoustics_cache[key]


def _evaluate_feature_table(
    config: FeatureTableConfig, result: ExperimentResult, scale: str
) -> FeatureTableResult:
    """Per fold, select features and fit on the train and dev visits, and predict the test set.

    A visit without a row in the table is neither fitted nor scored.
    """
    data = result.folds[0].all_data
    labels = compute_targets(data, result.config)[scale].dropna()
    features = read_feature_table(config, data)
    features = features[features.index.isin(labels.index)]
    patient_by_visit = {utterance.visit: utterance.patient for utterance in data.utterances}
    patients = features.index.map(patient_by_visit)
    classes = result.config.classes
    targets = labels[features.index].to_numpy()[:, None]
    if classes:
        targets = (targets == np.arange(len(classes.names))).astype(float)
    x = features.to_numpy()
    fold_predictions = []
    selections = []
    for fold in result.unique_folds:
        is_test = patients.isin(fold.splits["test"].patients)
        if not is_test.any():
            continue
        if (patient_count := patients[~is_test].nunique()) < MIN_PATIENT_COUNT:
            raise VoiceqaError(
                f"{config.table} must have rows for >= {MIN_PATIENT_COUNT} training patients of "
                f"{fold.directory} with a {scale} rating, got {patient_count}"
            )
        groups = patients[~is_test].to_numpy(str)
        selection = predict_with_nested_selection(
            x[~is_test], targets[~is_test], groups, x[is_test], config.max_features
        )
        scores = selection.predictions
        table = pd.DataFrame({"visit": features.index[is_test], "repeat": fold.repeat})
        if classes:
            table = table.assign(predicted=scores.argmax(axis=1), probability=scores[:, -1])
        else:
            table = table.assign(predicted=scores[:, 0])
        fold_predictions.append(table)
        selections.append(list(features.columns[selection.feature_indices]))
    samples = _attach_labels(pd.concat(fold_predictions), result, scale) if selections else None
    if samples is None or samples.empty:
        raise VoiceqaError(
            f"{config.table} has no row for any test visit of {result.experiment.name} with a "
            f"{scale} rating"
        )
    title = config.title or Path(config.table).name
    return FeatureTableResult(title, samples, features.shape[1], selections)


def _predict_held_out(
    result: ExperimentResult, scale: str, features: pd.DataFrame, *, use_ridge: bool
) -> pd.DataFrame:
    """Per fold, fit a linear model of `features` (indexed by visit) and predict the test set."""
    fold_predictions = []
    for fold in result.unique_folds:
        labels = compute_targets(fold.splits["train"], result.config)[scale].dropna()
        predictions = fold.splits["test"].visits[["visit"]].assign(repeat=fold.repeat)
        train_features = features.loc[labels.index]
        standardised = (features - train_features.mean()) / (train_features.std() + 1e-9)
        x_train = standardised.loc[labels.index].fillna(0).to_numpy()
        x_test = standardised.loc[predictions["visit"]].fillna(0).to_numpy()
        y_train = labels.to_numpy()
        if result.config.classes:
            classes, scores = _predict_class_scores(x_train, y_train, x_test, use_ridge=use_ridge)
            predictions["predicted"] = classes[scores.argmax(axis=1)]
            predictions["probability"] = scores[:, -1]
        else:
            predictions["predicted"] = _predict_linear(
                x_train, y_train, x_test, use_ridge=use_ridge
            )
        fold_predictions.append(predictions)
    return _attach_labels(pd.concat(fold_predictions), result, scale)


def _predict_linear(
    x_train: FloatArray, y_train: FloatArray, x_test: FloatArray, *, use_ridge: bool
) -> FloatArray:
    """Predict by least squares or, for many features, by ridge with arcsinh against outliers."""
    from sklearn.linear_model import LinearRegression, RidgeCV  # a slow import, often unused

    if not use_ridge or len(x_train) < 2:
        return LinearRegression().fit(x_train, y_train).predict(x_test)
    model = RidgeCV(RIDGE_ALPHAS).fit(np.arcsinh(x_train), y_train)
    return model.predict(np.arcsinh(x_test)).clip(y_train.min(), y_train.max())


def _predict_class_scores(
    x_train: FloatArray, y_train: FloatArray, x_test: FloatArray, *, use_ridge: bool
) -> tuple[FloatArray, FloatArray]:
    """Return the classes in `y_train`, and their scores with shape [test visits, classes]."""
    from sklearn.linear_model import LogisticRegression

    classes = np.unique(y_train)
    if use_ridge or len(classes) == 1:
        one_hot = (y_train[:, None] == classes).astype(float)
        scores = _predict_linear(x_train, one_hot, x_test, use_ridge=use_ridge)
        return classes, scores.reshape(len(x_test), -1)
    return classes, LogisticRegression().fit(x_train, y_train).predict_proba(x_test)
