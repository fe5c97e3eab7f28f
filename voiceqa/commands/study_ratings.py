"""Collect people's ratings of a study's visits, from its own table or from `--ratings`."""

import logging
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from voiceqa.data.scales import CAPEV, GRBAS
from voiceqa.data.tables.recording_index import RecordingDirectory
from voiceqa.data.tables.records import read_records
from voiceqa.data.tables.schema import SchemaOverrides
from voiceqa.data.tables.study import Study, StudyVisit
from voiceqa.data.tables.study_schema import add_study_ratings, infer_study_schema
from voiceqa.errors import VoiceqaError, list_problems, raise_problems
from voiceqa.text import normalise, normalise_id, replace_control_characters

log = logging.getLogger(__name__)


def join_ratings(study: Study, path: Path, model_scales: Collection[str]) -> Study:
    """Return `study` with the ratings of the table at `path` in place of its own.

    Rows are matched by patient and visit name, as `listening-test merge` writes them.
    """
    schema = infer_study_schema(path, SchemaOverrides(), RecordingDirectory(path.parent))
    scales = add_study_ratings(schema, {*GRBAS, *CAPEV, *model_scales})
    schema.log_columns(scales)
    visits = [replace(visit, ratings={}) for visit in study.visits]
    visits_by_key = {(normalise_id(item.patient), normalise(item.visit)): item for item in visits}
    for patient, indices in study.visit_indices_by_patient.items():
        if len(indices) == 1:  # an only visit needs no name
            visits_by_key[normalise_id(patient), ""] = visits[indices[0]]
    errors: list[str] = []
    unmatched = []
    table = schema.to_table_config()
    for record in read_records(table, schema.sheet.rows, [*schema.cells.items()], scales, errors):
        errors += record.rating_errors
        visit = visits_by_key.get((normalise_id(record.patient), normalise(record.visit)))
        for key, value in record.ratings:
            if visit:
                visit.ratings[key._replace(trial=f"row {record.row.number} {key.trial}")] = value
            else:
                description = f"patient {record.patient}, visit '{record.visit}'"
                unmatched.append(replace_control_characters(description))
    raise_problems(f"{path} can't be used", errors)
    if unmatched:
        heading = f"These visits of {path} are not in the study, so their ratings are not used"
        log.warning("%s", list_problems(heading, list(dict.fromkeys(unmatched))))
    if not any(visit.ratings for visit in visits):
        raise VoiceqaError(
            f"{path} rates no visit of the study on GRBAS, CAPE-V or a scale of the model; its "
            "columns patient and visit must have the same names as the study's table"
        )
    return replace(study, visits=visits, scales=scales)


def get_rater_limits(study: Study) -> dict[str, tuple[float, float]]:
    """Return the range of each scale that people rated in numbers."""
    return {
        name: scale.limits
        for name, scale in study.scales.items()
        if scale.classes in (None, ("0", "1"))  # a column of only 0 and 1 is read as classes
    }


def average_trials(visit: StudyVisit, scales: Collection[str]) -> dict[str, dict[str, float]]:
    """Return each rater's mean rating of `visit`, by scale and then by rater."""
    trials: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for key, value in visit.ratings.items():
        if key.scale in scales:
            trials[key.scale][key.rater].append(value)
    return {
        scale: {rater: fmean(values) for rater, values in by_rater.items()}
        for scale, by_rater in trials.items()
    }
