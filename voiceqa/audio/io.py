"""Read any recording, from a file or an array, as 16 kHz mono waveforms."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import ArrayLike, NDArray

from voiceqa.audio.decoding import open_tracks
from voiceqa.audio.discovery import AUDIO_SUFFIXES as AUDIO_SUFFIXES  # for recipes' local/*.py
from voiceqa.audio.tracks import BLOCK_FRAMES, SampleBlock, Track
from voiceqa.errors import UnusableAudio, VoiceqaError
from voiceqa.files import write_bytes

SAMPLE_RATE = 16_000
MIN_SAMPLE_RATE = 8_000
MAX_SAMPLE_RATE = 384_000
MAX_SECONDS = 3600  # of mono or stereo; further channels shorten it, to bound the memory
MAX_CHANNELS = 64
_MAX_SAMPLE = 2.0**32  # floats scaled as 32-bit integers stay below it
_COMPRESSED_BYTES_PER_SECOND = 16_000  # 128 kbit/s

Waveform = NDArray[np.float32]
type TimeRange = tuple[float, float]  # start and end, in seconds


@dataclass(frozen=True)
class Recording:
    """One channel of a recording."""

    waveform: Waveform  # at 16 kHz
    source_rate: int
    channel: int  # 0-based, across all of the file's tracks
    clipped_seconds: float  # time at the peak value, measured before resampling hides it


class _EmptyTrackError(UnusableAudio):
    """A track with no samples."""


def read_channels(path: Path) -> Iterator[Recording]:
    """Read every channel of every track. Only one track is held in memory at a time."""
    with open_tracks(path) as tracks:
        first_channel = 0
        errors = []
        for track in tracks:
            try:
                yield from _resample(track, first_channel)
            except _EmptyTrackError as error:  # another track may have samples
                errors.append(error)
            first_channel += track.channel_count
        if len(errors) == len(tracks):
            raise errors[0]


def read_array_channels(samples: ArrayLike, sample_rate: float | None) -> Iterator[Recording]:
    """Resample every channel of an array to 16 kHz.

    Args:
        samples: Floats or PCM integers, as [frames], [frames, channels] or [channels, frames].
        sample_rate: The sample rate of `samples`, in Hz.

    Raises:
        VoiceqaError: If `samples` is not such an array, or `sample_rate` is not a number.
        UnusableAudio: If the audio is empty, too long or not finite, or its rate is unsupported.
    """
    return _resample(_make_array_track(samples, sample_rate), 0)


def _make_array_track(samples: ArrayLike, sample_rate: float | None) -> Track:
    try:
        array = np.asarray(samples)
    except ValueError:  # rows of unequal length
        array = np.asarray(None)
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiu":
        raise VoiceqaError("audio must be an array of numbers: [frames], or [frames, channels]")
    if not isinstance(sample_rate, Real):
        raise VoiceqaError("an array needs its sample rate: assess(samples, sample_rate)")
    _check_sample_rate(sample_rate)
    if array.ndim == 1:
        array = array[:, None]
    if 0 < len(array) < array.shape[1] or not array.shape[1]:
        array = array.T
    starts = range(0, len(array), BLOCK_FRAMES)
    bits = 16 if array.itemsize == 8 else 8 * array.itemsize  # a list of ints becomes int64
    gain = np.float32(1 if array.dtype.kind == "f" else 2.0 ** (1 - bits))
    blocks = (
        gain * np.ascontiguousarray(array[start : start + BLOCK_FRAMES], np.float32)
        for start in starts
    )
    return Track(round(sample_rate), max(1, array.shape[1]), len(array) / sample_rate, blocks)


def read_audio(path: Path) -> Waveform:
    """Read a file's first channel. `segmentation.channel_selection` finds a voice's channel."""
    with add_path_to_errors(path):
        return next(read_channels(path)).waveform


def check_audio_header(path: Path) -> None:
    """Check a file's header, without decoding it. An error names the file."""
    with add_path_to_errors(path), open_tracks(path) as tracks:
        _check_track_limits(tracks[0], tracks[0].declared_seconds or 0)


def measure_duration(path: Path) -> float:
    """Return the duration in seconds by decoding, since a header may include video or gaps."""
    return len(read_audio(path)) / SAMPLE_RATE


def estimate_duration(path: Path) -> float:
    """Estimate the duration in seconds without decoding. An unusable file gives 0."""
    try:
        with open_tracks(path) as tracks:
            return tracks[0].declared_seconds or path.stat().st_size / _COMPRESSED_BYTES_PER_SECOND
    except UnusableAudio:
        return 0


def read_time_ranges(
    path: Path, channel: int, time_ranges: list[TimeRange]
) -> list[tuple[Waveform, int]]:
    """Read parts of one channel at the file's native sample rate, without loading the whole file.

    Args:
        path: The audio file.
        channel: The channel index, as in `Recording.channel`.
        time_ranges: (start, end) pairs, in seconds.

    Returns:
        A waveform and its sample rate for each time range.
    """
    with open_tracks(path) as tracks:
        channels = [(track, column) for track in tracks for column in range(track.channel_count)]
        track, column = channels[channel]
        return _extract_time_ranges(track, column, time_ranges)


def slice_time_ranges(
    samples: ArrayLike,
    sample_rate: float | None,
    channel: int,
    time_ranges: list[TimeRange],
) -> list[tuple[Waveform, int]]:
    """Like `read_time_ranges`, for an array that `read_array_channels` accepts."""
    return _extract_time_ranges(_make_array_track(samples, sample_rate), channel, time_ranges)


def _extract_time_ranges(
    track: Track, column: int, time_ranges: list[TimeRange]
) -> list[tuple[Waveform, int]]:
    parts_by_range: list[list[Waveform]] = [[] for _ in time_ranges]
    frame_offset = 0
    for block in track.blocks:
        for parts, time_range in zip(parts_by_range, time_ranges, strict=True):
            start, end = (
                max(0, round(time * track.sample_rate) - frame_offset) for time in time_range
            )
            parts.append(block[start:end, column].copy())
        frame_offset += len(block)
    return [(np.concatenate(parts), track.sample_rate) for parts in parts_by_range]


def write_audio(path: Path, waveform: Waveform) -> None:
    """Write a waveform as a 24-bit WAV file at 16 kHz."""
    # PCM, since a float WAV contains a timestamp, which would change its hash on every write.
    # Encoded in memory, since libsndfile reports a full disk as only "System error".
    buffer = io.BytesIO()
    soundfile.write(buffer, waveform.clip(-1, 1), SAMPLE_RATE, "PCM_24", format="WAV")
    write_bytes(path, buffer.getvalue())


def slice_waveform(waveform: Waveform, start_seconds: float, end_seconds: float) -> Waveform:
    """Return the part of a 16 kHz waveform between two times, without a copy."""
    return waveform[round(start_seconds * SAMPLE_RATE) : round(end_seconds * SAMPLE_RATE)]


def _resample(track: Track, first_channel: int) -> Iterator[Recording]:
    _check_track_limits(track, track.declared_seconds or 0)
    resampler = soxr.ResampleStream(track.sample_rate, SAMPLE_RATE, track.channel_count)
    parts = []
    block_peaks = []
    seconds = 0.0
    for block in track.blocks:
        seconds += len(block) / track.sample_rate
        _check_track_limits(track, seconds)
        block_peaks.append(_measure_peaks(block))
        if not np.less(block_peaks[-1], _MAX_SAMPLE).all():
            raise UnusableAudio("some samples are not numbers; export the recording again")
        parts.append(resampler.resample_chunk(block))
    if seconds * SAMPLE_RATE < 1:
        raise _EmptyTrackError("the recording has no samples; record or export it again")
    parts.append(
        resampler.resample_chunk(np.zeros((0, track.channel_count), np.float32), last=True)
    )

    for channel in range(track.channel_count):
        peaks, counts = np.array(block_peaks)[:, channel].transpose(2, 0, 1)  # each [blocks, signs]
        clipped = counts[peaks >= 0.999 * peaks.max(axis=0)].sum() / track.sample_rate
        waveform = np.concatenate([part[:, channel] for part in parts])
        yield Recording(waveform, track.sample_rate, first_channel + channel, clipped)


def _measure_peaks(block: SampleBlock) -> list[list[tuple[float, int]]]:
    """Return the peak and the number of samples within 1% of it, as [channels][signs]."""

    def measure_peak(samples: Waveform) -> tuple[float, int]:
        peak = float(samples.max())
        return peak, int((samples >= 0.99 * peak).sum())

    channels = np.ascontiguousarray(block.T)
    return [[measure_peak(samples), measure_peak(-samples)] for samples in channels]


def _check_sample_rate(sample_rate: float) -> None:
    if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
        raise UnusableAudio(
            f"the sample rate is {sample_rate} Hz; "
            f"record at {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz"
        )


def _check_track_limits(track: Track, seconds: float) -> None:
    _check_sample_rate(track.sample_rate)
    if track.channel_count > MAX_CHANNELS:
        raise UnusableAudio(f"the recording has over {MAX_CHANNELS} channels; export the voice's")
    max_seconds = MAX_SECONDS * min(1, 2 / track.channel_count)
    if seconds > max_seconds + 1:
        raise UnusableAudio(
            f"the recording is longer than {max_seconds / 60:.3g} minutes; split it"
        )


@contextmanager
def add_path_to_errors(path: Path) -> Iterator[None]:
    """Convert `UnusableAudio` to a `VoiceqaError` whose message starts with `path`."""
    try:
        yield
    except UnusableAudio as error:
        raise VoiceqaError(f"{path}: {error}") from error
