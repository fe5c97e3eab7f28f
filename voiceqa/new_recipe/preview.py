"""Format a preview of the parsed ratings, for the user to check."""

import math
from collections import defaultdict

from voiceqa.config.corpus import CorpusConfig
from voiceqa.data.tables.visits import RatedVisit
from voiceqa.text import replace_control_characters

MAX_EXAMPLE_VISITS = 3
MAX_RATING_LINES = 3  # for each example visit
MIN_TRAINING_PATIENTS = 12  # so that each fold has enough training data


def format_corpus_preview(config: CorpusConfig, all_visits: dict[str, RatedVisit]) -> str:
    """Format the counts of patients, visits, recordings and raters, and a few example visits."""
    visits = [visit for visit in all_visits.values() if visit.recordings]
    patient_count = len({visit.patient for visit in visits})
    recording_count = sum(len(visit.recordings) for visit in visits)
    rater_count = len({key.rater for visit in visits for key in visit.ratings})
    lines = [
        f"{patient_count} patients, {len(visits)} visits, {recording_count} recordings, "
        f"{rater_count} {'raters' if rater_count > 1 else 'rater'}. For example:"
    ]
    for visit in visits[:: math.ceil(len(visits) / MAX_EXAMPLE_VISITS)]:
        lines += _format_visit(config, visit)
    if missing_count := len(all_visits) - len(visits):
        lines.append(f"Left out, with ratings but no recording: {missing_count} visits.")
    if patient_count < MIN_TRAINING_PATIENTS:
        lines.append(
            f"That is too few to train on: at least {MIN_TRAINING_PATIENTS} patients are needed."
        )
    return "\n".join(map(replace_control_characters, lines))


def _format_visit(config: CorpusConfig, visit: RatedVisit) -> list[str]:
    """Return a line for the visit, followed by one for each rater and trial."""
    names = " + ".join(entry.name for entry in visit.recordings)
    metadata = "".join(
        f", {name} {_format_value(value)}"
        for name, value in visit.metadata.items()
        if value is not None
    )
    ratings_by_label = defaultdict(list)
    for key, value in visit.ratings.items():
        classes = config.scales[key.scale].classes
        rating = classes[int(value)] if classes else _format_value(value)
        label = f"rater {key.rater}, trial {key.trial}" if key.trial else f"rater {key.rater}"
        ratings_by_label[label].append(f"{key.scale} {rating}")
    lines = [f"    {label}: {', '.join(ratings)}" for label, ratings in ratings_by_label.items()]
    return [f"  {names}: patient {visit.patient}{metadata}", *lines[:MAX_RATING_LINES]]


def _format_value(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
