"""The files of a clinic directory that are damaged, missing or stray, described for the page."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from voiceqa.config.loading import Settings
from voiceqa.files import hash_values, read_text
from voiceqa.web.storage import get_format_version

type ProblemKind = Literal["damaged", "missing", "stray", "outdated"]


@dataclass(frozen=True)
class Problem:
    kind: ProblemKind
    path: str  # relative to the clinic directory, with forward slashes
    message: str  # whole sentences, which the page displays verbatim
    patient: str | None = None  # the id of the patient whose data it is
    visit: str | None = None
    can_delete: bool = False  # whether the page offers to erase `path`

    @property
    def id(self) -> str:
        return hash_values(self.kind, self.path)


@dataclass(frozen=True)
class ReadFailure:
    """Why a record's file can't be used."""

    kind: ProblemKind
    explanation: str  # sentences that follow the file's description, as in "is missing. ..."
    is_permanent: bool  # False if the file may be intact


def diagnose_read_error(record_type: type[Settings], path: Path, error: Exception) -> ReadFailure:
    """Classify the `error` that `read_record(record_type, path)` raised."""
    if isinstance(error, FileNotFoundError):
        explanation = "is missing. Wait for the folder to sync, or restore it from a backup."
        return ReadFailure("missing", explanation, is_permanent=True)
    if isinstance(error, OSError):
        explanation = f"can't be read ({error.strerror}). Close it in other programs."
        return ReadFailure("damaged", explanation, is_permanent=False)
    if has_newer_format(record_type, path):
        explanation = "was written by a newer voiceqa. Upgrade this one."
        return ReadFailure("damaged", explanation, is_permanent=False)
    return ReadFailure("damaged", "is damaged. Restore it from a backup.", is_permanent=True)


def has_newer_format(record_type: type[Settings], path: Path) -> bool:
    with suppress(Exception):  # whatever is wrong with the file, it has no version to compare
        return bool(json.loads(read_text(path))["format_version"] > get_format_version(record_type))
    return False
