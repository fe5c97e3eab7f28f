"""Validate the sizes in a file's header, for formats whose decoders don't.

libsndfile and FFmpeg both decode a truncated WAV, W64, CAF or Ogg file without an error,
and both stop at a WAV size that a crashed recorder never updated.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, Literal

from voiceqa.audio.tracks import TRUNCATED_MESSAGE
from voiceqa.errors import UnusableAudio

_UNKNOWN_SIZE = 0x7F000000  # a recorder that can't seek back writes at least this size
_MAX_PADDING_BYTES = 1024
_MAX_OGG_PAGE_BYTES = 65_307
_MAX_CHUNKS = 10_000
_FLAC_HEADER = b"fLaC\0\0\0\x22"


@dataclass(frozen=True)
class RiffChunk:
    name: bytes
    start: int  # of its content, in bytes from the start of the file
    size: int


def iter_riff_chunks(
    file: BinaryIO, offset: int, byte_order: Literal["little", "big"], size_bytes: int = 4
) -> Iterator[RiffChunk]:
    """Yield the chunks from `offset`. Each is a 4-byte name, a size field and that many bytes."""
    end = file.seek(0, os.SEEK_END)
    for _ in range(_MAX_CHUNKS):
        if offset + 4 + size_bytes > end:
            return
        file.seek(offset)
        name = file.read(4)
        size = int.from_bytes(file.read(size_bytes), byte_order)
        offset += 4 + size_bytes
        yield RiffChunk(name, offset, size)
        offset += size + (size % 2 if size_bytes == 4 else 0)  # CAF alone doesn't pad its chunks


def check_not_truncated(file: BinaryIO, header: bytes) -> None:
    """Raise `UnusableAudio` if the file is shorter than `header`, its first 28 bytes, declares."""
    size = file.seek(0, os.SEEK_END)
    declared_size = 0
    if (data_chunk := _find_wav_data_chunk(file, header)) and data_chunk.size < _UNKNOWN_SIZE:
        declared_size = data_chunk.size - 8  # some writers count the header among the samples
    elif header.startswith(b"RF64"):
        declared_size = int.from_bytes(header[20:28], "little")
    elif header.startswith(b"riff"):  # W64
        declared_size = int.from_bytes(header[16:24], "little")
    elif header.startswith(b"caff"):
        chunks = iter_riff_chunks(file, 8, "big", 8)
        declared_size = next(
            (chunk.start + chunk.size for chunk in chunks if chunk.name == b"data"), 0
        )
    elif header.startswith(b"OggS"):
        file.seek(max(0, size - _MAX_OGG_PAGE_BYTES))
        page = file.read().rpartition(b"OggS")[2]
        segment_count = page[22] if len(page) > 22 else 0
        declared_size = size - len(page) + 23 + segment_count + sum(page[23 : 23 + segment_count])
    if size < declared_size < 2**62:  # a larger size means "unknown"
        raise UnusableAudio(TRUNCATED_MESSAGE)


def has_stale_size(file: BinaryIO, header: bytes) -> bool:
    """Whether audio continues past the size in the header of a WAV, or of concatenated FLACs."""
    if header.startswith(b"fLaC"):
        file.seek(len(header))
        return any(_FLAC_HEADER in block for block in iter(lambda: file.read(1 << 20), b""))
    if not (data_chunk := _find_wav_data_chunk(file, header)):
        return False
    end = data_chunk.start + data_chunk.size
    remaining_bytes = file.seek(0, os.SEEK_END) - end
    if remaining_bytes <= _MAX_PADDING_BYTES:
        return False
    file.seek(end)
    trailer = re.match(rb"\0?(?:ID3|TAG|APETAGEX|[\w ]{4}(.{4}))", file.read(9), re.DOTALL)
    is_tag_or_chunk = (
        trailer and int.from_bytes(trailer[1] or b"", _get_byte_order(header)) <= remaining_bytes
    )
    return not is_tag_or_chunk


def _find_wav_data_chunk(file: BinaryIO, header: bytes) -> RiffChunk | None:
    if header[:4] not in (b"RIFF", b"RIFX") or header[8:12] != b"WAVE":
        return None
    chunks = iter_riff_chunks(file, 12, _get_byte_order(header))
    return next((chunk for chunk in chunks if chunk.name == b"data"), None)


def _get_byte_order(header: bytes) -> Literal["little", "big"]:
    return "big" if header.startswith(b"RIFX") else "little"
