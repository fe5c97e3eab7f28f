"""Load the audio of an utterance, and compute the cache keys that identify it."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

import soxr

from voiceqa.audio.fingerprints import compute_audio_fingerprint
from voiceqa.audio.io import (
    SAMPLE_RATE,
    Recording,
    Waveform,
    add_path_to_errors,
    read_channels,
    slice_waveform,
)
from voiceqa.data.datadir import Utterance
from voiceqa.errors import VoiceqaError
from voiceqa.files import file_sha256, hash_values
from voiceqa.segmentation.channel_selection import select_channel

type FileSignature = tuple[int, int, int]  # inode, size and ctime


def load_recording(utterance: Utterance) -> Recording:
    """Read the whole channel that contains `utterance`, with its clipping at the source rate."""
    return _read_cached(utterance.path, utterance.channel, _get_signature(utterance.path))


def load_waveform(utterance: Utterance) -> Waveform:
    """Read an utterance's audio at 16 kHz."""
    return cut_utterance(load_recording(utterance).waveform, utterance)


def cut_utterance(recording: Waveform, utterance: Utterance) -> Waveform:
    """Return the utterance's span of its whole `recording`, at its speed."""
    waveform = slice_waveform(recording, *utterance.span) if utterance.span else recording
    if utterance.speed == 1:
        return waveform
    return soxr.resample(waveform, SAMPLE_RATE * utterance.speed, SAMPLE_RATE)


def compute_audio_key(utterance: Utterance) -> str:
    """Compute a cache key that changes whenever an utterance's audio does."""
    file_hash = _hash_file_cached(utterance.path, _get_signature(utterance.path))
    channel = [] if utterance.channel is None else [utterance.channel]
    speed = [] if utterance.speed == 1 else [{"speed": utterance.speed}]
    return hash_values(file_hash, utterance.span, *channel, *speed)


def compute_visit_key(visit: Sequence[Utterance]) -> str:
    """Compute a cache key that changes whenever the audio or the tasks of a visit do."""
    return hash_values([(compute_audio_key(utterance), utterance.task) for utterance in visit])


def compute_visit_fingerprints(utterances: Iterable[Utterance]) -> list[tuple[str, str]]:
    """List the visit and the audio fingerprint of each recording that `utterances` come from."""
    visits = {(utterance.path, utterance.channel): utterance.visit for utterance in utterances}
    return [
        (visit, _compute_fingerprint_cached(path, channel, _get_signature(path)))
        for (path, channel), visit in visits.items()
    ]


def _get_signature(path: Path) -> FileSignature:
    """Return the argument that invalidates the caches below when the file changes."""
    try:
        status = path.stat()
    except FileNotFoundError as error:
        raise VoiceqaError(
            f"{path} no longer exists; if the corpus has moved, run from stage 1"
        ) from error
    return status.st_ino, status.st_size, status.st_ctime_ns


@lru_cache(maxsize=1)  # the utterances of a recording are mostly consecutive
def _read_cached(path: Path, channel: int | None, _signature: FileSignature) -> Recording:
    with add_path_to_errors(path):
        return select_channel(read_channels(path), channel).recording


@lru_cache(maxsize=100_000)
def _hash_file_cached(path: Path, _signature: FileSignature) -> str:
    return file_sha256(path)


@lru_cache(maxsize=100_000)  # the experiments of a table share their recordings
def _compute_fingerprint_cached(path: Path, channel: int | None, signature: FileSignature) -> str:
    return compute_audio_fingerprint(_read_cached(path, channel, signature).waveform)
