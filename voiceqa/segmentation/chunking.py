"""Chunking: split a visit's segments into the short, level-normalised inputs of the encoders."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from voiceqa.audio.dsp import (
    FRAMES_PER_SECOND,
    compute_band_power,
    smooth_frames,
    split_into_frames,
    to_frames,
)
from voiceqa.audio.io import SAMPLE_RATE, Waveform
from voiceqa.segmentation.config import DEFAULT_CONFIG, SegmentationConfig
from voiceqa.segmentation.types import SPEECH, AnnotatedAudio, Segment
from voiceqa.segmentation.vad import detect_activity_by_energy

type FrameIndices = NDArray[np.intp]


@dataclass(frozen=True)
class Chunk:
    """One input of a model. Its waveform can be shorter than `end - start`, as pauses are cut."""

    waveform: Waveform
    tasks: tuple[str, ...]  # `speech`, or the name of each vowel in it
    recording_index: int  # within the visit
    start: float  # seconds, in that recording
    end: float


ChunksByTask = dict[str, list[Chunk]]  # keys: `speech` and `vowel`, each only if it has chunks


def split_into_chunks(
    recordings: Sequence[AnnotatedAudio],
    vowels: Collection[str] = ("a",),
    config: SegmentationConfig = DEFAULT_CONFIG,
) -> ChunksByTask:
    """Split a visit into chunks with short pauses and a fixed RMS, as neither reflects the voice.

    Args:
        recordings: The visit's recordings, with their segments.
        vowels: The vowel tasks to include beside speech.
        config: The chunking thresholds.
    """
    chunks: ChunksByTask = {SPEECH: [], "vowel": []}
    for recording_index, recording in enumerate(recordings):
        frames = split_into_frames(recording.waveform)
        for task, indices in _iter_repetitions(frames, recording.segments, config):
            if task in (SPEECH, *vowels) and len(indices) >= to_frames(config.min_chunk_seconds):
                key = SPEECH if task == SPEECH else "vowel"
                chunks[key] += _split_repetition(frames, indices, task, recording_index, config)
    return {task: task_chunks for task, task_chunks in chunks.items() if task_chunks}


def sum_chunk_seconds(chunks: Sequence[Chunk]) -> float:
    """Return the total duration of the chunks' waveforms."""
    return sum(len(chunk.waveform) for chunk in chunks) / SAMPLE_RATE


def _iter_repetitions(
    frames: Waveform, segments: Sequence[Segment], config: SegmentationConfig
) -> Iterator[tuple[str, FrameIndices]]:
    """Yield the task and frame indices of each vowel, then of all speech with shortened pauses."""
    indices = np.arange(len(frames))
    is_speech = np.zeros(len(frames), bool)
    for segment in segments:
        frame_slice = slice(to_frames(segment.start), to_frames(segment.end))
        if segment.task == SPEECH:
            is_speech[frame_slice] = True
        else:
            yield segment.task, indices[frame_slice]
    if is_speech.any():
        is_active = detect_activity_by_energy(compute_band_power(frames[is_speech].ravel()), config)
        dilation_frames = to_frames(config.retained_pause_seconds)
        is_retained = smooth_frames(is_active.astype(float), dilation_frames) > 0
        yield SPEECH, indices[is_speech][is_retained]


def _split_repetition(
    frames: Waveform,
    indices: FrameIndices,
    task: str,
    recording_index: int,
    config: SegmentationConfig,
) -> list[Chunk]:
    """Split `frames[indices]` into chunks of equal length, and scale them by one common gain."""
    chunk_count = math.ceil(len(indices) / to_frames(config.max_chunk_seconds))
    chunks = []
    for chunk_indices in np.array_split(indices, chunk_count):
        waveform = frames[chunk_indices].ravel()
        waveform -= waveform.mean()  # some sound cards add a DC offset
        start = chunk_indices[0] / FRAMES_PER_SECOND
        end = (chunk_indices[-1] + 1) / FRAMES_PER_SECOND
        chunks.append(Chunk(waveform, (task,), recording_index, start, end))
    power = np.mean([np.square(chunk.waveform, dtype=float).mean() for chunk in chunks])
    gain = np.float32(config.chunk_rms / np.sqrt(power or 1))
    return [replace(chunk, waveform=chunk.waveform * gain) for chunk in chunks]
