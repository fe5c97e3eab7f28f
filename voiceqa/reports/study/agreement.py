"""Compare the model's ratings with people's. A patient's visits share the weight of one."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from voiceqa.data.class_labels import to_classes
from voiceqa.data.scales import CAPEV, GRBAS
from voiceqa.inference.results import STATUS_OK
from voiceqa.reports.study.design import VisitRecord
from voiceqa.statistics.bland_altman import LimitsOfAgreement, compute_limits_of_agreement
from voiceqa.statistics.estimates import Estimate
from voiceqa.statistics.icc import compute_two_way_icc
from voiceqa.statistics.kappa import compute_weighted_kappa
from voiceqa.systems.model_package import ModelMetadata
from voiceqa.text import normalise

ALL_RATERS = "(mean)"
MAX_KAPPA_STEPS = 10  # a scale with a wider range counts as continuous

type RaterLimits = Mapping[str, tuple[float, float]]  # the range of people's ratings, by scale
type _Pair = tuple[float, float]  # the model's rating or class index, and people's


@dataclass(frozen=True)
class AgreementRow:
    """The model against one rater, or against the raters' mean, on one scale."""

    scale: str
    rater: str
    status: str = STATUS_OK  # or why nothing was compared
    patient_count: int = 0
    pairs: Sequence[_Pair] = ()  # one for each visit that was compared
    no_rating_count: int = 0  # visits that people didn't rate
    no_model_count: int = 0  # of the others, those that this model didn't rate
    in_training_count: int = 0  # of the rest, those whose patient this model was trained on
    icc: Estimate = Estimate()  # noqa: RUF009 (immutable)
    kappa: float = math.nan
    same_fraction: float = math.nan  # with the same class, or the same rounded rating
    limits: LimitsOfAgreement | None = None  # of the model minus people; None for classes


def compute_agreement(
    records_by_patient: Sequence[Sequence[VisitRecord]],
    rater_limits: RaterLimits,
    model: ModelMetadata,
    is_training_visit: Callable[[VisitRecord], bool],
) -> Iterator[AgreementRow]:
    """Yield, for each scale of `model` that people rated, their mean's row and each rater's."""
    records = [record for records in records_by_patient for record in records]
    training_patients = {
        patient_records[0].result.patient
        for patient_records in records_by_patient
        if any(record.ratings or _get_class(record, model) for record in patient_records)
        if any(map(is_training_visit, patient_records))
    }
    for scale, (low, high) in model.ranges.items():
        values_by_rater = _collect_ratings(records, scale, model)
        if not values_by_rater:
            continue
        # The range of a lab's own scale is only inferred from a table, so its values decide.
        if scale in GRBAS | CAPEV:
            is_same_scale = rater_limits.get(scale, (low, high)) == (low, high)
        else:
            values = (value for item in records for value in item.ratings.get(scale, {}).values())
            is_same_scale = all(low <= value <= high for value in values)
        if not (is_same_scale or model.classes):
            status = f"not compared, since people's range is not the model's, {low:g} to {high:g}"
            yield AgreementRow(scale, ALL_RATERS, status)
            continue
        for rater, values_by_index in values_by_rater.items():
            rated = [(records[index], value) for index, value in values_by_index.items()]
            row = AgreementRow(scale, rater, no_rating_count=len(records) - len(rated))
            yield _compare_ratings(row, rated, model, training_patients)


def _collect_ratings(
    records: Sequence[VisitRecord], scale: str, model: ModelMetadata
) -> dict[str, dict[int, float]]:
    """Return people's ratings, or class indices, by rater and then by index into `records`."""
    values_by_rater: dict[str, dict[int, float]] = defaultdict(dict)
    for index, record in enumerate(records):
        if (not model.classes or model.edges) and (ratings := record.ratings.get(scale)):
            for rater, value in {ALL_RATERS: fmean(ratings.values()), **ratings}.items():
                label = float(to_classes(value, model.edges)) if model.classes else value
                values_by_rater[rater][index] = label
        elif class_name := _get_class(record, model):
            values_by_rater[ALL_RATERS][index] = model.classes.index(class_name)
    if len(values_by_rater) == 2:  # the mean is that of the only rater
        return {ALL_RATERS: values_by_rater[ALL_RATERS]}
    return values_by_rater


def _get_class(record: VisitRecord, model: ModelMetadata) -> str:
    """Return the class of `model` that the table's column of its scale names, or ""."""
    column = normalise(f"table_{model.scales[0]}")
    cells = {normalise(cell) for name, cell in record.cells.items() if normalise(name) == column}
    return next((name for name in model.classes if normalise(name) in cells), "")


def _compare_ratings(
    row: AgreementRow,
    rated: Sequence[tuple[VisitRecord, float]],
    model: ModelMetadata,
    training_patients: set[str],
) -> AgreementRow:
    """Fill in `row` from the visits that people `rated`, each with their rating."""
    results = [(record.result, value) for record, value in rated]
    results = [pair for pair in results if pair[0].assessment.model == model.label]
    pairs_by_patient: dict[str, list[_Pair]] = defaultdict(list)
    for result, value in results:
        if result.patient in training_patients:
            continue
        if model.classes:
            predicted = float(model.classes.index(result.assessment.predicted_class))
        else:
            predicted = result.assessment.ratings[row.scale].value
        pairs_by_patient[result.patient].append((predicted, value))
    patients = list(pairs_by_patient.values())
    pairs = [pair for patient_pairs in patients for pair in patient_pairs]
    row = replace(
        row,
        patient_count=len(patients),
        pairs=pairs,
        no_model_count=len(rated) - len(results),
        in_training_count=len(results) - len(pairs),
    )
    if not pairs:
        return row
    weights = [1 / len(patient_pairs) for patient_pairs in patients for _ in patient_pairs]
    low, high = model.ranges[row.scale]
    if model.classes or high - low <= MAX_KAPPA_STEPS:
        # As in the GRBAS string, the model's rating is rounded from the decimal that is displayed.
        categories = np.floor(np.array([(round(x, 1), y) for x, y in pairs]) + 0.5).T
        is_nominal = model.classes and not model.edges
        kappa = compute_weighted_kappa(
            categories[0], categories[1], "nominal" if is_nominal else "quadratic", weights
        )
        same_fraction = float(np.average(categories[0] == categories[1], weights=weights))
        row = replace(row, kappa=kappa, same_fraction=same_fraction)
    if model.classes:
        return row
    errors = [[predicted - value for predicted, value in visits] for visits in patients]
    icc = compute_two_way_icc(pairs, weights).single
    return replace(row, icc=icc, limits=compute_limits_of_agreement(errors))
