"""Infer from the names of a directory's recordings which of them are one patient's."""

import logging
import re
from collections import Counter
from collections.abc import Sequence

from voiceqa.data.tables.recording_index import RecordingEntry, extract_patient_key
from voiceqa.text import replace_control_characters

log = logging.getLogger(__name__)

_YEAR = r"(19|20)\d\d"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_UNIT = "(day|week|wk|month|mth|mo|year|yr)s?"
_DATE_PATTERN = rf"(?<!\d)({_YEAR}[-_.]?[01]\d[-_.]?[0-3]\d|\d\d[-.]\d\d[-.]{_YEAR})(?!\d)"
# Each is matched between separators.
_TIME_PATTERNS = (
    rf"(\d\d?)?{_MONTH}{_YEAR}",
    rf"\d\d?-{_MONTH}-{_YEAR}",
    rf"{_UNIT}[-_ ]?\d{{1,3}}",
    rf"\d{{1,3}}({_UNIT}|[dwy])",
    rf"\d{{1,3}}[-_ ]{_UNIT}(?![-_ ]?\d)",  # not the id of `p_12_week_6`
    r"(?<=\d[-_ ])\d{1,2}m",  # only after an id, since `p_12m` may be a male
)
_TIME_REGEX = re.compile(
    rf"{_DATE_PATTERN}|(?<![^\W_])({'|'.join(_TIME_PATTERNS)})(?![^\W_])", re.IGNORECASE
)


def infer_patients(entries: Sequence[RecordingEntry]) -> list[str]:
    """Return each entry's name without its task and time, or only "" if all of those differ."""
    patients = [
        extract_patient_key(_TIME_REGEX.sub(" ", entry.name)).replace(" ", "_") or entry.stem
        for entry in entries
    ]
    ((example, count),) = Counter(patients).most_common(1)
    if count == 1:
        log.warning("Each recording counts as a patient. If not, list the visits in a table.")
        return [""] * len(entries)
    names = [entry.name for entry, key in zip(entries, patients, strict=True) if key == example]
    log.warning(
        "%d patients are inferred from the file names; a study's table can state them. One has %s.",
        len(set(patients)),
        replace_control_characters(", ".join(names)),
    )
    return patients
