"""Read the .nsp files of KayPENTAX's Computerized Speech Lab (CSL).

FFmpeg misreads those with a second channel or a padded note, and the nspfile package rejects
those with a marker or with a note that isn't UTF-8.
"""

import os
import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from voiceqa.audio.headers import RiffChunk, iter_riff_chunks
from voiceqa.audio.tracks import BLOCK_FRAMES, TRUNCATED_MESSAGE, SampleBlock, Track
from voiceqa.errors import UnusableAudio

SIGNATURE = b"FORMDS16"


def read_csl(file: BinaryIO) -> list[Track]:
    """Return a track for each chunk of samples, such as channel A, B, or both interleaved."""
    chunks = list(iter_riff_chunks(file, 12, "little"))
    header = next((chunk for chunk in chunks if chunk.name in (b"HEDR", b"HDR8")), None)
    data_chunks = [chunk for chunk in chunks if re.fullmatch(rb"SD(A_|AB|_B|_[2-8])", chunk.name)]
    file_size = file.seek(0, os.SEEK_END)
    if not (header and data_chunks) or data_chunks[-1].start + data_chunks[-1].size > file_size:
        raise UnusableAudio(TRUNCATED_MESSAGE)
    file.seek(header.start + 20)  # skip the date field
    sample_rate = int.from_bytes(file.read(4), "little")
    return [_make_track(file, chunk, sample_rate) for chunk in data_chunks]


def _make_track(file: BinaryIO, chunk: RiffChunk, sample_rate: int) -> Track:
    channel_count = 2 if chunk.name == b"SDAB" else 1
    frame_bytes = 2 * channel_count  # 16-bit PCM
    frame_count = chunk.size // frame_bytes

    def iter_blocks() -> Iterator[SampleBlock]:
        for start in range(0, frame_count, BLOCK_FRAMES):
            file.seek(chunk.start + frame_bytes * start)
            content = file.read(frame_bytes * min(BLOCK_FRAMES, frame_count - start))
            yield np.frombuffer(content, "<i2").reshape(-1, channel_count) / np.float32(2**15)

    return Track(sample_rate, channel_count, frame_count / max(1, sample_rate), iter_blocks())
