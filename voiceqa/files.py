"""Atomic writes, content hashes and versioned JSON."""

import errno
import hashlib
import json
import logging
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from voiceqa.errors import VoiceqaError

log = logging.getLogger(__name__)

LOCK_FILENAME = ".lock"  # held by the process that writes to its directory

# A virus scanner, an indexer or another thread holds a file open for a moment.
BACKOFF_SECONDS = (0.02, 0.04, 0.08, 0.16)

type Migration = Callable[[dict[str, Any]], dict[str, Any]]


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once the block has written and closed it.

    The temporary file is neither open nor locked here: Windows denies a second writer, and CIFS
    makes locks mandatory. A separate lock file tells `remove_stale_temp_files` that the writer is
    alive.
    """
    from filelock import FileLock  # imported here, so that --help starts quickly

    path.parent.mkdir(parents=True, exist_ok=True)
    # Independent of path.name, which may already have the maximum length.
    temp_path = path.with_name(f".part.{os.urandom(4).hex()}.tmp")
    lock_path = _get_lock_path(temp_path)
    try:
        with ExitStack() as stack:
            # Where locking fails, `remove_stale_temp_files` can't lock either, and removes nothing.
            with suppress(OSError):
                stack.enter_context(FileLock(lock_path))
            yield temp_path
            with temp_path.open("rb+") as file:
                os.fsync(file.fileno())
            move_path(temp_path, path)
    finally:
        for cleanup_path in (temp_path, lock_path):
            with suppress(OSError):
                cleanup_path.unlink()


def remove_stale_temp_files(directory: Path) -> None:
    """Remove the temporary files that killed processes have left in `directory`, at any depth."""
    from filelock import FileLock

    for temp_path in directory.rglob(".*.tmp"):
        if re.fullmatch(r".+\.[0-9a-f]{8}\.tmp", temp_path.name):
            lock_path = _get_lock_path(temp_path)
            with suppress(OSError):  # includes filelock's Timeout, if the writer is alive
                with FileLock(lock_path, timeout=0):
                    if temp_path != lock_path:
                        temp_path.unlink(missing_ok=True)
                lock_path.unlink()


def _get_lock_path(temp_path: Path) -> Path:
    return temp_path.with_name(f".lock{''.join(temp_path.suffixes[-2:])}")


def is_sharing_violation(error: OSError) -> bool:
    """Whether `error` is how Windows (EACCES) or CIFS refuses a file that is open elsewhere."""
    return error.errno in (errno.EACCES, errno.EBUSY, errno.ETXTBSY)


def move_path(source: Path, destination: Path) -> None:
    """Rename `source` over `destination` atomically, retrying briefly while either is open."""
    for delay_seconds in BACKOFF_SECONDS:
        try:
            source.replace(destination)
            return
        except OSError as error:
            if not is_sharing_violation(error):
                raise
        time.sleep(delay_seconds)
    source.replace(destination)


@contextmanager
def atomic_write_directory(path: Path) -> Iterator[Path]:
    """Yield a temporary directory whose content then moves to `path`, which is new or empty."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.resolve().parent) as parent:
        temp_directory = Path(parent) / "new"
        temp_directory.mkdir()
        yield temp_directory
        if not path.exists():
            move_path(temp_directory, path)
            return
        for child in temp_directory.iterdir():  # `path` itself may be the cwd of a shell
            move_path(child, path / child.name)


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file atomically. A file that already has this content keeps its mtime."""
    if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
        return
    with atomic_write(path) as temp_path:
        temp_path.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text, as `write_bytes` does."""
    write_bytes(path, text.encode(errors="surrogateescape"))  # file names may be invalid UTF-8


def write_preserving_edits(path: Path, text: str) -> None:
    """Write `text` and its checksum. A file edited since the last write is first renamed."""
    back_up_edited_file(path)
    content = text.encode(errors="surrogateescape")
    checksum = hashlib.sha256(content).hexdigest()
    checksum_path = _get_checksum_path(path)
    if path.exists() and (old_checksum := file_sha256(path)) != checksum:
        # Both are valid meanwhile, so that a kill can't make either version look edited.
        write_text(checksum_path, f"{old_checksum} {checksum}")
    else:
        write_text(checksum_path, checksum)
    write_bytes(path, content)
    write_text(checksum_path, checksum)


def back_up_edited_file(path: Path) -> None:
    """Rename `path` if it has changed since `write_preserving_edits` wrote it."""
    checksum_path = _get_checksum_path(path)
    if path.exists() and checksum_path.exists():
        actual_checksum = file_sha256(path)
        if actual_checksum not in read_text(checksum_path).split():
            backup_path = path.with_stem(f"{path.stem}.edited-{actual_checksum[:6]}")
            move_path(path, backup_path)
            log.warning("%s was edited; it is kept as %s", path, backup_path.name)


def _get_checksum_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def read_text(path: Path) -> str:
    """Read UTF-8 text, with or without a byte order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise VoiceqaError(
            f"{path} is not UTF-8 text; save it again as UTF-8 (in Excel, CSV UTF-8)"
        ) from error


def write_versioned_json(path: Path, version: int, content: dict[str, Any]) -> None:
    """Write `content` as JSON, with `version` under the key `format_version`."""
    versioned = {"format_version": version, **content}
    write_text(path, json.dumps(versioned, indent=2, ensure_ascii=False) + "\n")


def read_versioned_json(
    path: Path, version: int, migrations: Mapping[int, Migration] | None = None
) -> dict[str, Any]:
    """Read a file from `write_versioned_json`, and return its content without `format_version`.

    Args:
        path: The JSON file.
        version: The expected format version, after any migrations.
        migrations: `migrations[n]` converts the content of version n to version n + 1.

    Raises:
        VoiceqaError: If the file is malformed, or can't be migrated to `version`.
    """
    try:
        content: dict[str, Any] = json.loads(read_text(path))
        actual_version = content.pop("format_version", None) if isinstance(content, dict) else None
        while migrations and actual_version in migrations:
            content = migrations[actual_version](content)
            actual_version += 1
    except (json.JSONDecodeError, KeyError, TypeError, RecursionError) as error:
        raise VoiceqaError(f"{path} is damaged: {error}") from error
    if actual_version != version:
        raise VoiceqaError(
            f"{path} has format {actual_version}, but this voiceqa reads format {version}"
        )
    return content


def file_sha256(path: Path) -> str:
    """Return the SHA-256 of a file's content, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_values(*values: object) -> str:
    """Return a 20-digit hexadecimal hash of JSON-serialisable values, independent of key order."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:20]
