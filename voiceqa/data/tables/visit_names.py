"""Infer the order of visits from their names, such as `pre`, `week 6` and `second`."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from voiceqa.data.spreadsheets import parse_number
from voiceqa.data.tables.column_roles import TIMEPOINT_WORDS, TIMEPOINTS, find_timepoints
from voiceqa.data.tables.dates import is_date
from voiceqa.text import normalise, tokenize_name

_DAYS_PER_UNIT: dict[str, float] = {"day": 1, "week": 7, "month": 30, "year": 365}
_DAYS_PER_UNIT |= {unit[0]: days for unit, days in _DAYS_PER_UNIT.items()}  # as in 6m
_DAYS_PER_UNIT |= {"tag": 1, "tage": 1, "woche": 7, "wochen": 7, "monat": 30, "monate": 30}
_DAYS_PER_UNIT |= {"jahr": 365, "jahre": 365, "hour": 1 / 24, "h": 1 / 24}
_DAYS_PER_UNIT |= {"wk": 7, "mo": 30, "yr": 365, "minute": 1 / 1440, "min": 1 / 1440}
_PRE, _POST, _FOLLOW, _NO_TIMEPOINT = range(4)
# The number is signed in `day -7`, but not in `day-7`.
_NUMBER_PATTERN = r"(?:(?<!\w)[-\N{MINUS SIGN}])?\d+(?:[.,]\d+)?"
_ORDINALS = ("first|i", "second|ii", "third|iii", "fourth|iv", "fifth", "sixth")
_TIMEPOINT_SYNONYMS = {
    "pre": "start|initial|intake|admission|bl|vor|prima",
    "post": "end|nach|dopo",
    "follow": "fu",
}


class _SortKey(NamedTuple):
    """A parsed visit name, which sorts `pre` before `post`, and `week 2` before `week 10`."""

    timepoint: int  # an index into `TIMEPOINTS`, or `_NO_TIMEPOINT`
    words: tuple[str, ...]  # the name's other words, with any unit of time replaced by `day`
    numbers: tuple[float, ...]  # in days, if the name has a unit of time


def order_visits_by_name(names: Sequence[str]) -> list[int]:
    """Return the indices of one patient's visits, reordered only as far as `names` imply."""
    keys = [_parse_visit_name(name) for name in names]
    indices = list(range(len(names)))
    if _is_totally_ordered(keys):
        indices.sort(key=lambda index: keys[index])
    elif _has_single_event(keys):
        indices.sort(key=lambda index: keys[index].timepoint != _PRE)  # the baseline comes first
    return indices


def have_implied_order(names: Sequence[str]) -> bool:
    """Return whether `names` determine the whole order of their visits."""
    return _is_totally_ordered([_parse_visit_name(name) for name in names])


def must_precede(first_name: str, second_name: str) -> bool:
    """Return whether two names leave no doubt of their order. `pre 2` may follow `post 1`."""
    first, second = _parse_visit_name(first_name), _parse_visit_name(second_name)
    if not (_is_totally_ordered([first, second]) and first < second):
        return False
    if first.timepoint == second.timepoint:
        return True
    if second.timepoint == _NO_TIMEPOINT:  # `week 6` follows a baseline, but `visit 1` may not
        return "day" in second.words and second.numbers > (0,)
    are_cycles = first.numbers > second.numbers and "day" not in first.words
    return first.timepoint == _PRE and not are_cycles


@lru_cache
def _parse_visit_name(name: str) -> _SortKey:
    name = " ".join(find_timepoints(name)) if is_date(name) else normalise(name)
    for timepoint_word, synonyms in _TIMEPOINT_SYNONYMS.items():
        name = re.sub(rf"^({synonyms})(?=$| visit| ?\d)", timepoint_word, name)
    for number, ordinal in enumerate(_ORDINALS, 1):
        name = re.sub(rf"\b({ordinal}|{number}(st|nd|rd|th))\b", str(number), name)
    timepoint = max(map(TIMEPOINTS.index, find_timepoints(name)), default=_NO_TIMEPOINT)
    stems = [
        word.removesuffix("s")
        for word in tokenize_name(name)
        if word not in (*TIMEPOINT_WORDS, "up", "visit") and not word.isdigit()
    ]
    multiplier = 1.0
    if unit_days := [_DAYS_PER_UNIT[stem] for stem in stems if stem in _DAYS_PER_UNIT]:
        # Negated, so that `2 weeks pre` sorts before `1 week pre`.
        multiplier = -max(unit_days) if timepoint == _PRE else max(unit_days)
    numbers = [parse_number(text) or 0 for text in re.findall(_NUMBER_PATTERN, name)]
    return _SortKey(
        timepoint,
        words=tuple("day" if stem in _DAYS_PER_UNIT else stem for stem in stems),
        numbers=tuple(multiplier * number for number in numbers),
    )


def _is_totally_ordered(keys: Sequence[_SortKey]) -> bool:
    """Return whether names imply an order. `week 6` and `post` don't, nor do `6` and `end`."""
    timepoints = {key.timepoint for key in keys}
    has_consistent_words = len({(key.timepoint, key.words) for key in keys}) == len(timepoints)
    are_unique = len(set(keys)) == len(keys)
    # A name without a time point needs one number, and is comparable only with a baseline.
    # `row N` is the default name of an unnamed visit, and implies no order.
    numbered_keys = [key for key in keys if key.timepoint == _NO_TIMEPOINT]
    has_valid_numbers = all(
        len(key.numbers) == 1 and key.words != ("row",) for key in numbered_keys
    )
    are_comparable = not numbered_keys or timepoints <= {_PRE, _NO_TIMEPOINT}
    return (
        has_consistent_words
        and are_unique
        and has_valid_numbers
        and are_comparable
        and _has_single_event(keys)
    )


def _has_single_event(keys: Sequence[_SortKey]) -> bool:
    """Accept `pre-op` with `post-op`; reject `pre-discharge` with `post-op`."""
    events = {frozenset(key.words) - {"day"} for key in keys if key.timepoint in (_PRE, _POST)}
    return len(events - {frozenset()}) < 2
