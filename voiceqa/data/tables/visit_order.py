"""Sort each patient's visits chronologically: by date, or else by name, or else in input order."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime, time
from itertools import combinations, groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from voiceqa.data.spreadsheets import parse_number
from voiceqa.data.tables.column_roles import TIMEPOINTS, find_timepoints, match_header
from voiceqa.data.tables.dates import (
    DATE_FORMATS,
    check_swapped_dates,
    find_month,
    is_date,
    parse_date,
    parse_time_of_day,
)
from voiceqa.data.tables.records import collect_errors
from voiceqa.data.tables.visit_names import have_implied_order, must_precede, order_visits_by_name
from voiceqa.data.tables.visits import Visit
from voiceqa.errors import VoiceqaError, raise_problems
from voiceqa.text import normalise, replace_control_characters

log = logging.getLogger(__name__)

MAX_COMPARED_VISITS = 100  # of one patient, since they are compared in pairs
MAX_LISTED_ORDERS = 5
_BY_INPUT_ORDER = "the order of the rows, for lack of dates"
_BY_DATE_NOT_NUMBER = "date, against the visits' numbers"
_ELAPSED_PATTERN = "(day|week|month|year)s? (since|after|post|from|before)( .+)?|year|age"


class VisitTiming(NamedTuple):
    """The evidence on when a visit took place."""

    patient: str
    name: str
    date: str  # as written
    time_of_day: time | None  # of a separate column
    hints: tuple[float | time | None, ...]  # alternative sort keys, each None if unknown


class _Order(NamedTuple):
    indices: list[int]  # of one patient's visits, from the first to the last
    sort_criterion: str  # such as `date`, or `_BY_INPUT_ORDER`


def make_visit_timing(visit: Visit, metadata: dict[str, str], cells: dict[str, str]) -> VisitTiming:
    """Collect the evidence in a visit's name and files, `metadata` by role and `cells` by title."""
    date = metadata.get("date") or (visit.visit if is_date(visit.visit) else "")
    time_of_day = parse_time_of_day(metadata.get("time", "").partition("; ")[0])
    file = "/".join(Path(visit.files[0]).parts[-2:]) if visit.files else ""
    timepoints = find_timepoints(Path(file).name) or find_timepoints(file)
    file_date = re.search(r"(?<!\d)(20\d\d)[-_]?([01]\d)[-_]?([0-3]\d)(?!\d)", file)
    hints = (
        TIMEPOINTS.index(timepoints.pop()) if len(timepoints) == 1 else None,
        int("".join(file_date.groups())) if file_date else None,
        parse_time_of_day(visit.visit),
        *(_parse_elapsed_time(title, cell) for title, cell in cells.items()),
    )
    return VisitTiming(visit.patient, visit.visit, date, time_of_day, hints)


def order_visits(
    visits: Sequence[VisitTiming], date_format: str = ""
) -> tuple[dict[str, list[int]], list[datetime | None]]:
    """Sort and log each patient's visits, with one of `DATE_FORMATS` for all: any, by default.

    Returns:
        Each patient's indices into `visits`, from the first visit to the last, and each visit's
        date. That is None also if the formats that fit give different dates.

    Raises:
        VoiceqaError: If the order depends on the format, or if dates and names contradict.
    """
    indices_by_patient = defaultdict(list)
    for index, visit in enumerate(visits):
        indices_by_patient[visit.patient].append(index)
    cells = list(dict.fromkeys(visit.date for visit in visits if is_date(visit.date)))
    if not date_format:
        check_swapped_dates(cells)
    formats = [date_format] if date_format else DATE_FORMATS
    valid_formats = [name for name in formats if all(parse_date(cell, name) for cell in cells)]
    orders_by_format: dict[str, dict[str, _Order]] = {}
    failures = []
    for name in valid_formats or [""]:  # "" if no format fits, which leaves only the names
        orders = {}
        errors: list[str] = []
        for patient, indices in indices_by_patient.items():
            with collect_errors(errors, f"patient {patient}: "):
                orders[patient] = _order_patient({index: visits[index] for index in indices}, name)
        if errors:
            failures.append(errors)
        else:
            orders_by_format[name] = orders
    if not orders_by_format:
        raise_problems("the order of visits is unclear", min(failures, key=len))
    (first_format, orders), *alternatives = orders_by_format.items()
    for name, other_orders in alternatives:
        for patient, (indices, _) in orders.items():
            if indices != other_orders[patient].indices:
                raise VoiceqaError(
                    f"the order of patient {patient}'s visits depends on the format of their dates "
                    f"({', '.join(visits[index].date for index in indices)}); add --date_format "
                    f"{first_format} or --date_format {name}"
                )
    _require_consistent_input_order(visits, orders)
    formats = list(filter(None, orders_by_format))
    if cells and formats:
        _log_date_formats(cells[0], formats)
    _log_orders(visits, orders)
    readings = [{parse_date(visit.date, name) for name in formats} for visit in visits]
    dates = [reading.pop() if len(reading) == 1 else None for reading in readings]
    return {patient: order.indices for patient, order in orders.items()}, dates


def _parse_elapsed_time(title: str, cell: str) -> float | None:
    """Parse a cell of `days since surgery` or `year`, or a date that has lost its format."""
    if (number := parse_number(cell)) is None:
        return None
    if match_header(title, _ELAPSED_PATTERN):
        return -number if "before" in normalise(title) else number
    return number if title != "patient" and is_date(cell) else None


def _order_patient(visits: dict[int, VisitTiming], date_format: str) -> _Order:
    """Order one patient's `visits`, which are keyed by their indices."""
    dates = {
        index: parsed
        for index, visit in visits.items()
        if date_format and (parsed := parse_date(visit.date, date_format))
    }
    if any(parsed.time() == time() for parsed in dates.values()):  # no time of day, not midnight
        dates = {index: datetime.combine(parsed, time()) for index, parsed in dates.items()}
    sort_criterion = "date"
    chronological = sorted(dates, key=dates.__getitem__)
    for first, second in combinations(chronological[:MAX_COMPARED_VISITS], 2):
        earlier, later = visits[first], visits[second]
        if dates[first] == dates[second] or not must_precede(later.name, earlier.name):
            continue
        if not (_is_from_local_page(earlier) and _is_from_local_page(later)):
            raise VoiceqaError(
                f"'{earlier.name}' ({earlier.date}) is dated before '{later.name}' ({later.date}); "
                "check the dates and any --date_format, or add --column date= to go by the names, "
                "or --column visit= to go by the dates"
            )
        sort_criterion = _BY_DATE_NOT_NUMBER
    if len(dates) == len(visits):
        indices = []
        for _, tied in groupby(chronological, dates.get):
            order = _order_undated({index: visits[index] for index in tied}, is_same_day=True)
            indices += order.indices
            sort_criterion = (
                order.sort_criterion if order.sort_criterion == _BY_INPUT_ORDER else sort_criterion
            )
        return _Order(indices, sort_criterion)
    order = _order_undated(visits, is_same_day=False)
    known_dates = [dates[index] for index in order.indices if index in dates]
    is_unproven = order.sort_criterion == _BY_INPUT_ORDER
    date_count = sum(1 for visit in visits.values() if visit.date)
    if (is_unproven and date_count > 1) or known_dates != sorted(known_dates):
        cells = ", ".join(visit.date or f"{visit.name}: no date" for visit in visits.values())
        raise VoiceqaError(
            "a date is missing, invalid, or in another format than the others or --date_format "
            f"({cells}); write every date as 2026-01-31, in a column `date`"
        )
    if is_unproven:
        _require_plausible_order([visits[index] for index in order.indices])
    return order


def _is_from_local_page(visit: VisitTiming) -> bool:
    """The local page numbers visits as they are entered, and writes ISO dates."""
    return bool(re.fullmatch(r"Visit \d+ \d{4}-\d\d-\d\d", f"{visit.name} {visit.date}"))


def _require_plausible_order(visits: Sequence[VisitTiming]) -> None:
    """Reject an order of rows that times without dates, months or other names contradict."""
    times = [visit.time_of_day for visit in visits if visit.time_of_day]
    months = [month for visit in visits if (month := find_month(visit.name))]
    pairs = combinations(visits[:MAX_COMPARED_VISITS], 2)
    if (
        times != sorted(times)
        or any((second - first) % 12 > 6 for first, second in pairwise(months))
        or any(must_precede(later.name, earlier.name) for earlier, later in pairs)
    ):
        raise VoiceqaError(
            f"the rows' order ({', '.join(visit.name for visit in visits)}) seems not to be the "
            "visits'; sort the rows, or write every date as 2026-01-31, in a column `date`"
        )


def _order_undated(visits: dict[int, VisitTiming], *, is_same_day: bool) -> _Order:
    indices = list(visits)
    names = [visit.name for visit in visits.values()]
    by_name = [indices[position] for position in order_visits_by_name(names)]
    if len(visits) == 1 or have_implied_order(names):
        return _Order(by_name, "name")
    hints = [
        (visit.time_of_day if is_same_day else None, *visit.hints) for visit in visits.values()
    ]
    for keys in zip(*hints, strict=True):
        if None not in keys and len(set(keys)) == len(keys):
            by_hint = [index for _, index in sorted(zip(keys, indices, strict=True))]
            return _Order(by_hint, "file name or another column")
    return _Order(by_name, _BY_INPUT_ORDER)


def _require_consistent_input_order(
    visits: Sequence[VisitTiming], orders: dict[str, _Order]
) -> None:
    """Reject an order of rows that another patient's visits of the same names contradict."""
    patient_by_pair = {
        pair: patient
        for patient, (indices, _) in orders.items()
        for pair in combinations(
            [normalise(visits[index].name) for index in indices[:MAX_COMPARED_VISITS]], 2
        )
    }
    for (first, second), patient in patient_by_pair.items():
        other = patient_by_pair.get((second, first))
        if other and orders[patient].sort_criterion == _BY_INPUT_ORDER:
            raise VoiceqaError(
                f"patient {patient} has '{first}' before '{second}', but patient {other} has them "
                "in the opposite order; add a column `date`, or name the visits 1, 2 and so on"
            )


def _log_date_formats(example: str, formats: list[str]) -> None:
    readings = {f"{parse_date(example, name):%Y-%m-%d}": name for name in formats}
    texts = [f"{day} (--date_format {name})" for day, name in readings.items()]
    is_unambiguous = len(formats) == len(DATE_FORMATS) and len(readings) == 1
    log.info(
        "Dates: '%s' is read as %s.", example, " or ".join(readings if is_unambiguous else texts)
    )


def _log_orders(visits: Sequence[VisitTiming], orders: dict[str, _Order]) -> None:
    patient_counts: Counter[tuple[str, str]] = Counter()
    for patient, (indices, sort_criterion) in orders.items():
        if sort_criterion == _BY_DATE_NOT_NUMBER:
            name = replace_control_characters(patient)
            log.warning("Patient %s's visits are ordered by %s.", name, sort_criterion)
        if len(indices) > 1:
            names = replace_control_characters(", ".join(visits[index].name for index in indices))
            patient_counts[sort_criterion, names] += 1
    # An order without evidence is listed first.
    counts = sorted(patient_counts.most_common(), key=lambda item: item[0][0] != _BY_INPUT_ORDER)
    for (sort_criterion, names), count in counts[:MAX_LISTED_ORDERS]:
        patients = "1 patient" if count == 1 else f"{count} patients"
        log.info("Order of visits, by %s: %s (%s)", sort_criterion, names, patients)
    if len(counts) > MAX_LISTED_ORDERS:
        log.info("  and %d more", len(counts) - MAX_LISTED_ORDERS)
