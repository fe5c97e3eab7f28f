"""Decode any audio or video file that FFmpeg can, through PyAV."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from types import SimpleNamespace
from typing import Any, BinaryIO

import av
import numpy as np
from av.container import InputContainer

from voiceqa.audio.tracks import (
    BLOCK_FRAMES,
    NOT_AUDIO_MESSAGE,
    TRUNCATED_MESSAGE,
    SampleBlock,
    Track,
)
from voiceqa.errors import UnusableAudio

MAX_MISSING_SECONDS = 0.25  # encoders' padding and rounding stay below it
_PLACEHOLDER_SECONDS = 20_000  # a recorder that can't seek back declares at least this duration
# What PyAV raises on a corrupt header, besides its own errors.
_DECODER_ERRORS = (av.FFmpegError, ValueError, OSError, OverflowError, IndexError)


def read_tracks(file: BinaryIO, *, ignore_wav_size: bool = False) -> list[Track]:
    """List the audio tracks that can be decoded. Their blocks must be read one track at a time."""
    options = {"ignore_length": "1"} if ignore_wav_size else {}
    with _open_container(file, options, NOT_AUDIO_MESSAGE) as container:
        stream_formats = [
            (stream.index, stream.cctx.sample_rate, stream.cctx.channels)
            for stream in container.streams.audio
            if stream.cctx and stream.cctx.sample_rate and stream.cctx.channels
        ]
        if not stream_formats:
            raise UnusableAudio(NOT_AUDIO_MESSAGE)
        seconds = _read_declared_seconds(file, container)
    return [
        Track(rate, channel_count, seconds, _iter_blocks(file, options, index, seconds))
        for index, rate, channel_count in stream_formats
    ]


@contextmanager
def _open_container(
    file: BinaryIO, options: dict[str, str], error_message: str, *, hide_size: bool = False
) -> Iterator[InputContainer]:
    """Open a file from its start, and convert FFmpeg's errors to `UnusableAudio`."""

    def seek(offset: int, whence: int) -> int:
        with suppress(OSError, OverflowError):  # a corrupt header may point anywhere
            return -1 if hide_size and whence == os.SEEK_END else file.seek(offset, whence)
        return -1

    file.seek(0)
    # Without a file name, FFmpeg probes the content alone. Without protocols, a playlist can open
    # neither another file nor the network.
    unnamed_file: Any = SimpleNamespace(read=file.read, seek=seek, tell=file.tell)
    options = options | {"protocol_whitelist": "none"}
    try:
        with av.open(unnamed_file, "r", container_options=options) as container:
            yield container
    except _DECODER_ERRORS as error:
        raise UnusableAudio(error_message) from error


def _read_declared_seconds(file: BinaryIO, container: InputContainer) -> float | None:
    """Return the duration in the header. FFmpeg's own may be estimated from the file size."""
    if container.format.name == "wav":  # its sizes in bytes have been checked
        return None
    is_mp3 = container.format.name == "mp3"
    if is_mp3:
        # FFmpeg trusts an MP3's header only if the file is no longer than the header declares.
        first_packet = next(container.demux())
        file.seek(0)
        file = io.BytesIO(file.read((first_packet.pos or 0) + 2048))
    with (
        suppress(UnusableAudio),
        _open_container(file, {}, NOT_AUDIO_MESSAGE, hide_size=not is_mp3) as header,
    ):
        seconds = (header.duration or 0) / av.time_base
        is_estimate = is_mp3 and not header.streams.audio[0].start_time
        return seconds if 0 < seconds < _PLACEHOLDER_SECONDS and not is_estimate else None
    return None


def _iter_blocks(
    file: BinaryIO, options: dict[str, str], index: int, declared_seconds: float | None
) -> Iterator[SampleBlock]:
    with _open_container(file, options, TRUNCATED_MESSAGE) as container:
        stream = container.streams[index]
        assert isinstance(stream, av.AudioStream)
        layout = stream.cctx.layout
        rate = stream.cctx.sample_rate
        # The parts of a concatenated file may differ in sample rate or channel layout.
        frames = _decode_frames(container, stream, declared_seconds)
        for _, frame_group in groupby(frames, lambda f: (f.format.name, f.layout.name, f.rate)):
            resampler = av.AudioResampler("flt", layout, rate, frame_size=BLOCK_FRAMES)
            for frame in frame_group:
                frame.pts = None  # concatenate the audio on both sides of a timestamp gap
                yield from map(_to_block, resampler.resample(frame))
            yield from map(_to_block, resampler.resample(None))


def _decode_frames(
    container: InputContainer, stream: av.AudioStream, declared_seconds: float | None
) -> Iterator[av.AudioFrame]:
    """Decode one stream, and raise `UnusableAudio` at its end if part of the file is missing."""
    starts: dict[int, float] = {}  # of each stream's latest packet
    end_seconds = lost_seconds = 0.0
    for packet in container.demux():
        seconds = float((packet.duration or 0) * (packet.time_base or 0))
        if (timestamp := packet.dts if packet.pts is None else packet.pts) is not None:
            # The declared duration is that of the longest stream, which may be the video.
            start = float(timestamp * packet.time_base)
            seconds = seconds or abs(start - starts.get(packet.stream_index, start))
            starts[packet.stream_index] = start
            end_seconds = max(end_seconds, start + seconds)
        if packet.stream is stream:
            try:
                yield from stream.decode(packet)
            except av.InvalidDataError:  # such as a tag between two concatenated MP3s
                lost_seconds += seconds
    missing_seconds = (declared_seconds or 0) - end_seconds
    if max(missing_seconds, lost_seconds - end_seconds / 100) > MAX_MISSING_SECONDS:
        raise UnusableAudio(TRUNCATED_MESSAGE)


def _to_block(frame: av.AudioFrame) -> SampleBlock:
    return np.asarray(frame.to_ndarray(), np.float32).reshape(frame.samples, -1)
