"""Validate the user's changes to records. The page displays these error messages verbatim."""

from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from typing import Any

from pydantic import ValidationError

from voiceqa.config.loading import Settings
from voiceqa.data.scales import title_of
from voiceqa.errors import VoiceqaError
from voiceqa.text import normalise_id
from voiceqa.web.errors import ConflictError
from voiceqa.web.models import EXAMINER_SCALES, READ_ONLY_FIELDS, Visit

# New values by field name. An update also has `expected`: the values that they replace.
type Changes = Mapping[str, Any]

MIN_YEAR = 1900
MAX_FUTURE_DAYS = 366


def set_fields[R: Settings](record: R, values: Mapping[str, Any]) -> R:
    """Return a validated copy of `record`. A dictionary is merged, and None removes its key."""
    content = record.model_dump()
    for name, value in values.items():
        if isinstance(content.get(name), dict) and isinstance(value, dict):
            merged = content[name] | value
            value = {key: item for key, item in merged.items() if item is not None}
        content[name] = value
    try:
        return type(record).model_validate(content)
    except ValidationError as error:
        details = error.errors()[0]
        field_label = str(details["loc"][0]).replace("_", " ")
        reason = "is too long" if details["type"] == "string_too_long" else "is not valid"
        raise VoiceqaError(f"the {field_label} {reason}") from error


def select_editable_fields(record: Settings, changes: Changes) -> dict[str, Any]:
    """Return the items of `changes` that are fields of `record`, except the read-only ones."""
    editable_fields = type(record).model_fields.keys() - READ_ONLY_FIELDS
    return {name: value for name, value in changes.items() if name in editable_fields}


def compare_and_swap[R: Settings](record: R, values: Mapping[str, Any], expected: object) -> R:
    """Return a copy of `record` with `values`, unless that overwrites a concurrent update.

    Each field, and each key of a dictionary, is compared by itself. One that has the new value
    already is no conflict, so a repeated request succeeds.

    Args:
        record: The stored record.
        values: The new values, by field name.
        expected: For each of `values`, the value that the user edited.

    Raises:
        ConflictError: A stored value is neither the expected nor the new one.
    """
    updated = set_fields(record, values)
    for name, value in values.items():
        if not isinstance(expected, dict) or name not in expected:
            raise VoiceqaError(f"the request has no expected value for {name}")
        stored, new = getattr(record, name), getattr(updated, name)
        base = getattr(set_fields(record, {name: expected[name]}), name)
        if isinstance(stored, dict):
            if missing_keys := value.keys() - expected[name].keys():
                raise VoiceqaError(f"the request has no expected value for {min(missing_keys)}")
            is_conflict = any(stored.get(key) not in (base.get(key), new.get(key)) for key in value)
        else:
            is_conflict = stored not in (base, new)
        if is_conflict:
            raise ConflictError(
                "this was changed in another tab, so your last change was not saved"
            )
    return updated


def check_unique_name(name: str, existing_names: Iterable[str], record_label: str) -> None:
    """Require a name that differs from `existing_names` after normalisation.

    The CSV tables identify patients and visits by name only, and a spreadsheet reads 007 as 7.
    """
    if not name:
        raise VoiceqaError("a name is required")
    for existing_name in existing_names:
        if normalise_id(existing_name) == normalise_id(name):
            raise VoiceqaError(f"there is a {record_label} named {existing_name} already")


def validate_visit(visit: Visit, previous: Visit | None) -> None:
    """Require examiner ratings within their scales' ranges, and a plausible date.

    The date of `previous` is accepted as it is, so that an old typo blocks no other update.
    """
    if previous is None or visit.date != previous.date:
        _validate_date(visit.date)
    for scale, value in visit.own_ratings.items():
        if scale not in EXAMINER_SCALES:
            raise VoiceqaError(f"{scale} is not a GRBAS or CAPE-V scale")
        minimum, maximum = EXAMINER_SCALES[scale]
        if not minimum <= value <= maximum:
            raise VoiceqaError(
                f"{title_of(scale)} must be between {minimum:g} and {maximum:g}, got {value:g}"
            )


def _validate_date(text: str) -> None:
    try:
        visit_date = date.fromisoformat(text)
    except ValueError as error:
        raise VoiceqaError(f"{text} is not a valid date") from error
    if visit_date.year < MIN_YEAR or visit_date > date.today() + timedelta(MAX_FUTURE_DAYS):
        raise VoiceqaError(f"the date must be between {MIN_YEAR} and a year from today, got {text}")
