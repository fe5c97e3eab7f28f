"""Find the recordings in a directory, by file suffix or else by content."""

import os
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from voiceqa.audio.decoding import UnreadableFileError, open_tracks
from voiceqa.errors import UnusableAudio

# A file with one of these suffixes counts as a recording even if it is corrupt.
AUDIO_SUFFIXES = (
    *(".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".aif", ".aiff", ".aifc", ".caf", ".au"),
    *(".nsp", ".sph", ".mp3", ".mp2", ".aac", ".m4a", ".m4b", ".wma", ".amr", ".3gp", ".3ga"),
    *(".ogg", ".oga", ".opus", ".weba", ".mka", ".webm", ".mkv", ".mp4", ".m4v", ".mov", ".avi"),
    *(".wmv", ".mpg", ".mpeg", ".mts", ".dss", ".ds2"),
)


@dataclass
class DirectoryScan:
    # Includes unreadable files and directories, so that opening them reports the error.
    recordings: list[Path] = field(default_factory=list)
    not_audio: list[Path] = field(default_factory=list)
    hidden: list[Path] = field(default_factory=list)  # such as macOS's AppleDouble `._` files


def scan_directory(directory: Path, *, recursive: bool = True) -> DirectoryScan:
    """Classify the files that `walk_directory` yields as recordings, other files or hidden."""
    scan = DirectoryScan()
    for path in walk_directory(directory, recursive=recursive):
        if path != directory and path.name.startswith("."):
            scan.hidden.append(path)
        elif is_directory(path) or path == directory or is_audio_file(path):
            scan.recordings.append(path)
        else:
            scan.not_audio.append(path)
    scan.recordings.sort()
    return scan


def walk_directory(root: Path, *, recursive: bool = True) -> Iterator[Path]:
    """Yield the files under `root`, and the directories that are hidden or can't be listed.

    Follows symbolic links, and lists each real directory once, so a link cycle terminates.
    """
    queue = deque([root])
    visited = set()
    while queue:
        directory = queue.popleft()
        if (real_path := os.path.realpath(directory)) in visited:
            continue
        visited.add(real_path)
        try:
            paths = sorted(directory.iterdir())
        except OSError:
            yield directory
            continue
        for path in paths:
            if path.name.startswith(".") or not is_directory(path):
                yield path
            elif recursive and path.is_symlink():
                queue.append(path)  # last, so that a directory is found under its real name
            elif recursive:
                queue.appendleft(path)


def find_audio_files(directory: Path, *, recursive: bool = True) -> list[Path]:
    """List a directory's recordings, sorted by path."""
    return scan_directory(directory, recursive=recursive).recordings


def is_audio_file(path: Path) -> bool:
    """Whether a file has an audio suffix, contains audio, or is unreadable."""
    if path.suffix.lower() in AUDIO_SUFFIXES:
        return True
    try:
        with open_tracks(path):
            return True
    except UnusableAudio as error:
        return isinstance(error, UnreadableFileError)
    except Exception:  # a decoder bug, which is reported when this file is opened again
        return True


def is_directory(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a directory. Unlike pathlib, it never raises."""
    return os.path.isdir(path)  # noqa: PTH112 (pathlib takes "" for ".", and raises on long names)
