"""Write a command's results to stdout or to a file, without losing an existing file.

A file is replaced without `--overwrite` only if its SHA-256 is the one that the same command
recorded for that path, in the user's cache directory.
"""

import logging
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Self, TextIO

from platformdirs import user_cache_path

from voiceqa.audio.discovery import AUDIO_SUFFIXES, is_audio_file
from voiceqa.errors import VoiceqaError
from voiceqa.files import file_sha256, hash_values, write_bytes, write_text
from voiceqa.inference.inputs import VisitInput

log = logging.getLogger(__name__)

_DOCUMENT_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers", ".pdf", ".doc", ".docx")
_ATOMIC_SUFFIXES = (".xlsx", ".npz")  # written at the end of a run, through a temporary file


def require_replaceable(
    path: Path | None, command: str, *, overwrite: bool, is_workbook: bool = False
) -> None:
    """Raise `VoiceqaError` if `command` can't write `path`, or must not replace the file there."""
    if path is None:
        return
    if path.is_dir() or not path.parent.is_dir():
        raise VoiceqaError(f"can't write {path}; name a file in a directory that exists")
    _require_writable(path)
    if path.suffix.lower() in _DOCUMENT_SUFFIXES and not is_workbook:
        raise VoiceqaError(
            f"this command writes no {path.suffix} file there; give --output a .csv, .json or .txt "
            "(or, in `assess`, an .xlsx), and --report an .html"
        )
    has_content = _has_content(path)
    if has_content and _is_unmodified_output(path, command):
        return
    if path.suffix.lower() in AUDIO_SUFFIXES or (has_content and is_audio_file(path)):
        raise VoiceqaError(f"{path} names a recording, which is never written over")
    if has_content and not overwrite:
        raise VoiceqaError(
            f"{path} exists, and is not this command's own unedited output; "
            "name another file, or add --overwrite"
        )


def _require_writable(path: Path) -> None:
    """Fail before the run if `path` can't be written after it, or can't be read to check it."""
    if sys.platform == "win32" and os.path.isreserved(path) and str(path).lower() != os.devnull:
        raise VoiceqaError(f"can't write {path}: Windows reserves this name or a character in it")
    if path.exists() and not os.access(path, os.W_OK):
        raise VoiceqaError(f"can't write {path}: permission denied")
    try:
        # os.access sees neither Windows' access control lists nor a network share's naming rules.
        if not path.exists() or path.suffix.lower() in _ATOMIC_SUFFIXES:
            probe_path = _find_unused_path(path) if os.path.lexists(path) else path
            probe_path.touch(exist_ok=False)
            probe_path.unlink()
        if path.is_file():
            with path.open("rb") as file:
                file.read(1)
    except OSError as error:
        advice = "; if another program has it open, close it there" if os.path.lexists(path) else ""
        raise VoiceqaError(f"can't write {path}: {error.strerror}{advice}") from error


def require_not_input(
    path: Path | None, visits: Iterable[VisitInput], segments_path: str | None = None
) -> None:
    """Raise `VoiceqaError` if `path` is `segments_path`, or a recording, even a corrupt one."""
    if path is None:
        return
    if segments_path and is_same_path(path, Path(segments_path)):
        raise VoiceqaError(f"{path} holds the segments of this run; name another file")
    if not path.exists() or path.is_dir():
        return
    for visit in visits:
        for audio_input in visit.inputs:
            with suppress(OSError, ValueError):
                if path.samefile(audio_input.path):
                    raise VoiceqaError(f"{path} names a recording, which is never written over")


def is_same_path(first: Path, second: Path) -> bool:
    """Case is ignored for paths that don't exist yet, as macOS, Windows and CIFS ignore it."""
    if first.exists() and second.exists():
        return first.samefile(second)
    return str(first.resolve()).casefold() == str(second.resolve()).casefold()


def write_output_with_checksum(path: Path, content: bytes | str, command: str) -> Path:
    """Write a file atomically, record its checksum, and return `path` or its fallback."""
    encoded = content.encode() if isinstance(content, str) else content
    path, _ = _write_with_fallback(path, partial(write_bytes, content=encoded))
    _record_checksum(path, command)
    return path


def log_unchanged_output(path: Path | None) -> None:
    log.warning("Nothing was rated, so %s is left as it was.", path)


class OutputWriter:
    """Streams text to a file or to stdout, so that an interruption loses no finished result.

    An existing file is not truncated until there is a result to write.

    Args:
        path: The file, or None for stdout.
        command: The name under which the file's checksum is recorded.
        bom: A byte order mark, which starts a file, but not the output to a pipe or a terminal.
        trailer: Text that ends the output, even after an interruption.
    """

    def __init__(self, path: Path | None, command: str, bom: str = "", trailer: str = "") -> None:
        self._path = path
        self._command = command
        self._bom = bom
        self._trailer = trailer
        self._buffer = ""
        self._stream: TextIO | None = None

    def __enter__(self) -> Self:
        return self

    def write(self, text: str, *, is_result: bool = True) -> None:
        """Write `text`, or buffer it while it and all before it would only replace a file."""
        self._buffer += text
        if self._stream is None:
            if not is_result and self._path and _has_content(self._path):
                return
            self._stream = self._open_stream()
        text, self._buffer = self._buffer, ""
        self._stream.write(text)
        self._stream.flush()

    def __exit__(self, *_: object) -> None:
        if self._stream is None:
            if self._buffer:
                log_unchanged_output(self._path)
            return
        self.write(self._trailer)
        if self._path:
            self._stream.close()
            if self._path.is_file():
                _record_checksum(self._path, self._command)

    def _open_stream(self) -> TextIO:
        stream = sys.stdout
        if self._path:
            self._path, stream = _write_with_fallback(
                self._path,
                lambda path: path.open(
                    "w", encoding="utf-8", errors="backslashreplace", newline=""
                ),
            )
        if self._bom and _is_empty_file(stream):
            stream.write(self._bom)
        return stream


def _write_with_fallback[T](path: Path, write: Callable[[Path], T]) -> tuple[Path, T]:
    """Call `write` on `path`, or on an unused name beside it if `path` can't be replaced."""
    try:
        return path, write(path)
    except OSError as error:
        if not os.path.lexists(path):
            raise
        fallback_path = _find_unused_path(path)
        result = write(fallback_path)
        log.warning(
            "%s can't be replaced (%s); another program may have it open. The results are in %s.",
            path,
            error.strerror,
            fallback_path,
        )
        return fallback_path, result


def _find_unused_path(path: Path) -> Path:
    candidates = (path.with_stem(f"{path.stem}-{index}") for index in count(2))
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _is_empty_file(stream: TextIO) -> bool:
    try:
        descriptor = stream.fileno()
    except OSError:  # an in-memory stream
        return False
    return os.path.isfile(descriptor) and not os.fstat(descriptor).st_size  # noqa: PTH113


def _get_checksum_path(path: Path) -> Path:
    return user_cache_path("voiceqa") / "outputs" / hash_values(str(path.resolve()))


def _record_checksum(path: Path, command: str) -> None:
    with suppress(OSError):  # without a writable cache, the next run needs --overwrite
        write_text(_get_checksum_path(path), f"{file_sha256(path)} {command}")


def _is_unmodified_output(path: Path, command: str) -> bool:
    try:
        return _get_checksum_path(path).read_bytes() == f"{file_sha256(path)} {command}".encode()
    except OSError:
        return False
