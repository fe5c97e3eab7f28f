"""The user's directories of measured room impulse responses (RIRs) and recorded noise."""

import math
import os
from functools import cache
from pathlib import Path

import numpy as np

from voiceqa.audio.discovery import find_audio_files
from voiceqa.audio.io import SAMPLE_RATE, Waveform, read_audio
from voiceqa.errors import VoiceqaError
from voiceqa.files import file_sha256, hash_values

MAX_FILE_COUNT = 500  # a larger directory is subsampled with a constant stride
MAX_SECONDS = 20  # read from each file


def expand_path_variable(source: str) -> str:
    """Replace a whole `$NAME` by that variable of db.sh, which may be empty."""
    return os.environ.get(source[1:], "") if source.startswith("$") else source


def hash_audio_corpus(source: str) -> str:
    """Compute the cache key of a directory's audio. It is empty if `source` expands to nothing."""
    files = _list_files(expand_path_variable(source))
    return hash_values([*map(file_sha256, files)])[:8] if files else ""


@cache
def read_audio_corpus(source: str) -> tuple[Waveform, ...]:
    """Read a directory's audio files, except silent ones."""
    files = _list_files(expand_path_variable(source))
    waveforms = (read_audio(file)[: MAX_SECONDS * SAMPLE_RATE].copy() for file in files)
    return tuple(waveform for waveform in waveforms if waveform.any())


def trim_rir(rir: Waveform) -> Waveform:
    """Trim a measured RIR to 2 s from just before its peak, so that it adds no delay."""
    return rir[max(0, int(np.abs(rir).argmax()) - 16) :][: 2 * SAMPLE_RATE]


@cache
def _list_files(directory: str) -> list[Path]:
    if not directory:
        return []
    files = find_audio_files(Path(directory)) if Path(directory).is_dir() else []
    if not files:
        raise VoiceqaError(f"{directory} is not a directory of audio files")
    return files[:: math.ceil(len(files) / MAX_FILE_COUNT)]
