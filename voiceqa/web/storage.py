"""File operations on a clinic directory: its layout, locking, record files and staged changes.

A change of a visit's recordings is committed by the write of its visit.json. Until then, the files
that it adds or removes are staged in the temp directory. After a kill, `_recover_staged_recordings`
moves those that the record lists into the visit's directory, and the others are erased.
"""

import logging
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from voiceqa.config.loading import Settings, validate_settings
from voiceqa.errors import VoiceqaError
from voiceqa.files import (
    LOCK_FILENAME,
    atomic_write,
    move_path,
    read_versioned_json,
    remove_stale_temp_files,
    write_versioned_json,
)
from voiceqa.web.models import (
    FORMAT_VERSION,
    ID_PATTERN,
    VISIT_FORMAT_VERSION,
    Preferences,
    Recording,
    Visit,
    generate_id,
    migrate_visit_from_version_1,
)

log = logging.getLogger(__name__)

CLINIC_FILENAME = "clinic.json"
PATIENT_FILENAME = "patient.json"
VISIT_FILENAME = "visit.json"
RATING_FILENAME = "rating.json"
VISITS_FILENAME = "visits.csv"
SEGMENTS_FILENAME = "segments.csv"
RATINGS_FILENAME = "ratings.csv"
TABLE_FILENAMES = (VISITS_FILENAME, SEGMENTS_FILENAME, RATINGS_FILENAME)
PATIENTS_DIRECTORY_NAME = "patients"
TEMP_DIRECTORY_NAME = ".passing"  # holds uploads and deletions in progress; cleared at startup
_STAGED_RECORDING_NAME = re.compile(rf"\.({ID_PATTERN})\.({ID_PATTERN})\.({ID_PATTERN}.*)")


def is_clinic_directory(directory: Path) -> bool:
    """Whether `directory` has a clinic's settings or, if those were lost, a patient's record."""
    patient_paths = directory.glob(f"{PATIENTS_DIRECTORY_NAME}/*/{PATIENT_FILENAME}")
    return (directory / CLINIC_FILENAME).exists() or any(patient_paths)


@contextmanager
def lock_clinic_directory(directory: Path) -> Iterator[None]:
    """Create a clinic directory if necessary, lock it, and clean up after a killed server."""
    if not is_clinic_directory(directory):
        _create_clinic_directory(directory)
    try:
        lock = FileLock(directory / LOCK_FILENAME).acquire(timeout=0)
    except Timeout:
        raise VoiceqaError(
            f"{directory} is being served already; use that page, or stop its server"
        ) from None
    with lock:
        remove_stale_temp_files(directory)
        temp_directory = directory / TEMP_DIRECTORY_NAME
        temp_directory.mkdir(exist_ok=True)
        _recover_staged_recordings(directory)
        for path in list(temp_directory.iterdir()):
            if not erase_path(path):
                log.warning("%s is in use, and will be erased at the next start.", path)
        yield


def _create_clinic_directory(directory: Path) -> None:
    if directory.is_file() or any(directory.glob("[!.]*")):
        raise VoiceqaError(f"{directory} holds other files; name a new or empty directory")
    directory.mkdir(parents=True, exist_ok=True)
    try:
        directory.chmod(0o700)  # patient data must not be readable by other local users
    except OSError as error:  # a network share may not support POSIX modes
        log.warning(
            "%s can't be made private (%s); check its permissions.", directory, error.strerror
        )
    write_record(directory / CLINIC_FILENAME, Preferences())


def get_format_version(record_type: type[Settings]) -> int:
    return VISIT_FORMAT_VERSION if issubclass(record_type, Visit) else FORMAT_VERSION


def read_record[R: Settings](record_type: type[R], path: Path) -> R:
    migrations = {1: migrate_visit_from_version_1} if issubclass(record_type, Visit) else None
    content = read_versioned_json(path, get_format_version(record_type), migrations)
    return validate_settings(record_type, content, path)


def write_record(path: Path, record: Settings) -> None:
    write_versioned_json(path, get_format_version(type(record)), record.model_dump())


def make_temp_path(temp_directory: Path, suffix: str = "") -> Path:
    return temp_directory / f".{generate_id()}{suffix}"


def get_staged_path(temp_directory: Path, visit: Visit, recording: Recording) -> Path:
    return temp_directory / f".{visit.patient}.{visit.id}.{recording.filename}"


def _recover_staged_recordings(directory: Path) -> None:
    for staged_path in list((directory / TEMP_DIRECTORY_NAME).iterdir()):
        if not (match := _STAGED_RECORDING_NAME.fullmatch(staged_path.name)):
            continue
        patient_id, visit_id, filename = match.groups()
        visit_directory = directory / PATIENTS_DIRECTORY_NAME / patient_id / visit_id
        try:
            visit = read_record(Visit, visit_directory / VISIT_FILENAME)
            is_listed = any(recording.filename == filename for recording in visit.recordings)
        except (OSError, VoiceqaError):  # a damaged record may list it
            is_listed = visit_directory.is_dir()
        if is_listed:
            move_path(staged_path, visit_directory / filename)


@contextmanager
def receive_upload(stream: IO[bytes], temp_directory: Path, suffix: str) -> Iterator[Path]:
    """Copy `stream` to a temporary file, which is erased after the block unless it was moved."""
    upload_path = make_temp_path(temp_directory, suffix)
    try:
        with atomic_write(upload_path) as temp_path, temp_path.open("wb") as file:
            shutil.copyfileobj(stream, file)
        yield upload_path
    finally:
        erase_path(upload_path)


@contextmanager
def stage_paths(staged_paths: Mapping[Path, Path]) -> Iterator[None]:
    """Move each existing key to its value, and move them back if that or the block fails.

    A move is atomic. It also fails, before the block changes any record, if another process has one
    of the files open on Windows or on a network share.
    """
    moved_paths = []
    try:
        for path, staged_path in staged_paths.items():
            if path.exists(follow_symlinks=False):
                move_path(path, staged_path)
                moved_paths.append(path)
        yield
    except Exception:
        for path in moved_paths:
            move_path(staged_paths[path], path)
        raise


def erase_path(path: Path) -> bool:
    """Erase a file or a directory tree if it exists, and return whether it is gone."""
    with suppress(OSError):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()
    return not path.exists(follow_symlinks=False)
