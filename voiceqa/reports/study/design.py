"""A study's design: which visits of different patients correspond, and each patient's group."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from voiceqa.config.loading import format_suggestion
from voiceqa.data.spreadsheets import is_missing_value
from voiceqa.data.tables.dates import is_date
from voiceqa.data.tables.study import Study
from voiceqa.data.tables.visit_names import order_visits_by_name
from voiceqa.errors import VoiceqaError, raise_problems
from voiceqa.inference.longitudinal import VisitResult
from voiceqa.text import normalise, replace_control_characters

MAX_GROUP_COUNT = 12
_CONTROL_PATTERN = r"(controls?|ctrl|placebo|sham|wait(ing)?[ -]?list|usual care|none|hc)( group)?"


@dataclass(frozen=True)
class VisitRecord:
    """A visit's result, with what people recorded about it."""

    result: VisitResult
    cells: Mapping[str, str]  # of the user's columns
    ratings: Mapping[str, Mapping[str, float]]  # by scale and then by rater: their trials' mean


@dataclass(frozen=True)
class Groups:
    """The arms of a study. The default is that of a study without any."""

    column: str = ""
    names: Sequence[str] = ()  # the reference group first
    by_patient: Mapping[str, str] = field(default_factory=dict)  # of those who have a group


@dataclass(frozen=True)
class Timepoints:
    """The visits that correspond between patients."""

    names: list[str]  # in chronological order
    baseline: str
    names_by_patient: list[list[str]]  # for each of a patient's visits, one of `names`
    has_unnamed_visits: bool  # which are matched by their position


def read_groups(study: Study, option: str) -> Groups:
    """Return the groups that `option`, `COLUMN` or `COLUMN=REFERENCE`, selects.

    Raises:
        VoiceqaError: If a name is unknown, a patient has two groups, or there are none or too many.
    """
    columns = {normalise(name).removeprefix("table_"): name for name in study.columns}
    columns |= {normalise(name): name for name in study.columns}
    key, _, reference = (option, "", "") if normalise(option) in columns else option.partition("=")
    if (column := columns.get(normalise(key))) is None:
        suggestion = format_suggestion(key, [*map(normalise, study.columns)])
        raise VoiceqaError(f"--group: the table has no column {suggestion}")
    spellings: dict[str, str] = {}
    names_by_patient: dict[str, set[str]] = defaultdict(set)
    for visit in study.visits:
        for cell in visit.cells.get(column, "").split("; "):
            if not is_missing_value(cell) or normalise(cell) == "none":  # as in `therapy: none`
                names_by_patient[visit.patient].add(spellings.setdefault(normalise(cell), cell))
    raise_problems(
        f"--group {column} must have one value for each patient; correct these rows, or in a "
        "crossover trial name a column that holds each patient's sequence",
        [
            replace_control_characters(f"patient {patient}: {', '.join(sorted(names))}")
            for patient, names in names_by_patient.items()
            if len(names) > 1
        ],
    )
    if not 1 <= len(spellings) <= MAX_GROUP_COUNT:
        raise VoiceqaError(
            f"--group {column} must have 1 to {MAX_GROUP_COUNT} values, got {len(spellings)}"
        )
    if reference and normalise(reference) not in spellings:
        suggestion = format_suggestion(reference, [*spellings])
        raise VoiceqaError(f"--group: {column} has no value {suggestion}")
    pattern = re.escape(normalise(reference)) or _CONTROL_PATTERN
    ordered_keys = sorted(spellings, key=lambda name: not re.fullmatch(pattern, name))
    by_patient = {patient: names.pop() for patient, names in names_by_patient.items()}
    return Groups(column, [spellings[name] for name in ordered_keys], by_patient)


def match_visits(labels_by_patient: Sequence[Sequence[str]]) -> Timepoints:
    """Match visits by name, or by position if they have only dates or no name is shared.

    Args:
        labels_by_patient: The names of each patient's visits, in chronological order.
    """
    patient_counts = Counter(
        key for labels in labels_by_patient for key in set(map(normalise, labels))
    )
    names = {key for key in patient_counts if not (re.fullmatch(r"row \d+", key) or is_date(key))}
    if len(labels_by_patient) > 1 and all(patient_counts[key] == 1 for key in names):
        names = set()
    spellings: dict[str, str] = {}
    names_by_patient = [
        [spellings.setdefault(normalise(name), name) for name in _name_visits(labels, names)]
        for labels in labels_by_patient
    ]
    ordered = _order_names(names_by_patient)
    # A patient with one visit may have missed the baseline, so those with more decide first.
    first_counts = Counter(visits[0] for visits in names_by_patient if len(visits) > 1)
    only_counts = Counter(visits[0] for visits in names_by_patient if len(visits) == 1)
    starts = [name for name in ordered if name in first_counts] or ordered[:1]
    baseline = max(starts, key=lambda name: (first_counts[name], only_counts[name]), default="")
    return Timepoints(ordered, baseline, names_by_patient, len(names) < len(patient_counts))


def _name_visits(labels: Sequence[str], shared_names: Collection[str]) -> list[str]:
    """Return a distinct name for each of one patient's visits."""
    # The local page numbers visits as they are entered, which may not be their order in time.
    numbered = [label for label in labels if re.fullmatch(r"Visit \d+", label)]
    sorted_numbered = iter(sorted(numbered, key=lambda label: (len(label), label)))
    counts: Counter[str] = Counter()
    names = []
    for position, label in enumerate(labels, 1):
        name = next(sorted_numbered) if label in numbered else label
        key = normalise(name)
        counts[key] += 1
        if key not in shared_names:
            name = f"visit {position} (by order)"
        elif counts[key] > 1:
            name = f"{name} ({counts[key]})"
        names.append(name)
    return names


def _order_names(names_by_patient: Sequence[Sequence[str]]) -> list[str]:
    """Sort all names as every patient has them, or else by their own meaning."""
    names = list(dict.fromkeys(name for visits in names_by_patient for name in visits))
    names = [names[index] for index in order_visits_by_name(names)]
    sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(names, ()))
    for visits in names_by_patient:
        for earlier, later in pairwise(visits):
            sorter.add(later, earlier)
    try:
        sorter.prepare()
    except CycleError:  # patients have them in different orders, as in a crossover trial
        return names
    ranks = {name: rank for rank, name in enumerate(names)}
    ordered = []
    ready: set[str] = set()
    while sorter.is_active():
        ready.update(sorter.get_ready())
        ordered.append(min(ready, key=ranks.__getitem__))
        ready.remove(ordered[-1])
        sorter.done(ordered[-1])
    return ordered
