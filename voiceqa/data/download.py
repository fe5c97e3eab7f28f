"""Resumable downloads of a corpus's files, verified against the publisher's checksums."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from voiceqa.downloading import DownloadError, stream_bytes
from voiceqa.files import file_sha256

MAX_ATTEMPTS = 2  # for a complete download whose checksum is wrong


@dataclass(frozen=True)
class RemoteFile:
    """A file to download to `path`, with its expected size in bytes and SHA-256 hex digest."""

    url: str
    path: Path
    size: int
    sha256: str


def fetch_json(url: str, accept: str = "application/json") -> Any:
    """Fetch and parse a JSON document, of any of the media types in `accept`."""
    return json.loads(b"".join(stream_bytes(url, headers={"accept": accept})))


def download(file: RemoteFile) -> None:
    """Download to `<path>.part`, resuming if it exists, and rename it once the checksum matches."""
    if file.path.exists() and file_sha256(file.path) == file.sha256:
        return
    partial_path = file.path.with_name(file.path.name + ".part")
    partial_path.parent.mkdir(parents=True, exist_ok=True)
    for _ in range(MAX_ATTEMPTS):
        with partial_path.open("ab") as output:
            if output.tell() < file.size:
                output.writelines(stream_bytes(file.url, output.tell(), file.size))
        if file_sha256(partial_path) == file.sha256:
            partial_path.replace(file.path)
            return
        partial_path.unlink()
    raise DownloadError(f"{file.path.name} doesn't match the publisher's checksum")
