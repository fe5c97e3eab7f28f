"""Decide which records are one person. An id is one person only if nothing says otherwise."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence

from voiceqa.config.corpus import SharedIdPolicy
from voiceqa.data.tables.column_roles import (
    CONTROL_PATTERN,
    ROLE_PATTERNS,
    are_conditions,
    match_header,
)
from voiceqa.data.tables.records import Record
from voiceqa.errors import list_problems, raise_problems
from voiceqa.text import normalise, normalise_id, replace_control_characters

log = logging.getLogger(__name__)

UNKNOWN_PERSON = (
    "several people have this id, and the row lacks the site, class or sex that tells them apart; "
    "fill that in, or give them distinct ids"
)


def unify_spellings(records: Sequence[Record], errors: list[str]) -> None:
    """Give each `patient` its first spelling. Ids such as 007 and 7 extend `errors`."""
    spellings: dict[str, str] = {}
    for record in records:
        first = spellings.setdefault(normalise_id(record.patient), record.patient)
        if normalise(first) != normalise(record.patient):
            errors.append(
                f"{record.location}: patient {record.patient} may or may not be {first}; use one "
                "spelling, or distinct ids"
            )
        record.patient = first


def separate_patients(
    records: Sequence[Record], policy: SharedIdPolicy, names: Collection[str] = ()
) -> None:
    """Apply `policy` to the results of `find_conflicts`. `error` raises `VoiceqaError`."""
    if policy == "merge":
        return
    conflicts = find_conflicts(records, names, split=policy == "split")
    if conflicts and policy == "split":
        log.info("%s", list_problems("Kept apart, as different people", conflicts))
    elif conflicts and policy == "warn":
        heading = "Taken for one person each; if they aren't, set shared_ids: split"
        log.warning("%s", list_problems(heading, conflicts))
    else:
        raise_problems(
            "an id may stand for several people. If so, add --shared_ids split; if each id is one "
            "person, correct the rows or add --shared_ids merge",
            conflicts,
        )


def separate_directory_classes(records: Sequence[Record], policy: SharedIdPolicy) -> None:
    """Make each record's top directory its trait `class`, and split the ids that must differ."""
    classes_by_patient: dict[str, set[str]] = defaultdict(set)
    classified = []
    for record in records:
        classes = {normalise(entry.top_directory) for entry in record.recordings}
        if len(classes) == 1:
            classes_by_patient[normalise_id(record.patient)] |= classes
            record.traits = {"class": classes.pop(), **record.traits}
            classified.append(record)
    # Where most ids are in several classes, each person may have been recorded in each.
    shared = [classes for classes in classes_by_patient.values() if len(classes) > 1]
    has_controls = any(match_header(name, CONTROL_PATTERN) for name in set().union(*shared))
    if policy != "merge" and (has_controls or len(shared) < len(classes_by_patient) / 4):
        separate_patients(classified, "split", ["class"])


def find_conflicts(
    records: Sequence[Record], names: Collection[str] = (), *, split: bool = False
) -> list[str]:
    """Describe each id whose records differ in a trait, or within a visit in a state.

    `names` restricts the traits and states. `split` appends the value to each such `patient`, in
    place, or sets it to "" where that value is unknown.
    """
    conflicts = []
    all_names = dict.fromkeys(name for record in records for name in record.traits | record.states)
    for name in names or all_names:
        records_by_patient = defaultdict(list)
        for record in records:
            records_by_patient[normalise_id(record.patient)].append(record)
        records_by_patient.pop("", None)
        for group in records_by_patient.values():
            if conflict := _describe_conflict(group, name):
                conflicts.append(replace_control_characters(conflict))
            if conflict and split:
                for record in group:
                    value = _get_attribute(record, name)
                    record.patient = f"{record.patient} {value}" if value else ""
    return conflicts


def _get_attribute(record: Record, name: str) -> str:
    return record.traits.get(name) or record.states.get(name, "")


def _describe_conflict(records: Sequence[Record], name: str) -> str:
    first_by_visit: dict[str, Record] = {}
    for record in records:
        if not (value := _get_attribute(record, name)):
            continue
        # A file column headed `session` names the visits too.
        has_sessions = match_header(record.table.columns.file or "", ROLE_PATTERNS["visit"])
        visit = normalise(record.first_file if has_sessions else record.visit)
        first = first_by_visit.setdefault(visit if name in record.states else "", record)
        first_value = _get_attribute(first, name)
        if value != first_value and not are_conditions({value, first_value}):
            return (
                f"patient {record.patient} has the {name} '{first_value}' in {first.location}, "
                f"but '{value}' in {record.location}"
            )
    return ""
