"""The frame grid that all features share: 25 ms windows, 50 a second, without centring."""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor

HOP_LENGTH = 320
WINDOW_LENGTH = 400
MAX_FRAMES = 1499  # the most that fit in Whisper's 30 s


def count_frames(sample_count: int) -> int:
    """Count the complete windows in `sample_count` samples."""
    return (sample_count - WINDOW_LENGTH) // HOP_LENGTH + 1


def encode_in_chunks(encode: Callable[[Tensor], list[Tensor]], waveforms: Tensor) -> list[Tensor]:
    """Run an encoder over audio of any duration, in equal chunks of at most 30 s.

    Args:
        encode: Maps [batch, samples] to one [batch, frames, size] per layer. It may return
            surplus frames, which are dropped.
        waveforms: [batch, samples] at 16 kHz.
    """
    sample_count = waveforms.shape[1]
    frame_count = count_frames(sample_count)
    chunk_count = math.ceil(frame_count / MAX_FRAMES)
    boundaries = [frame_count * index // chunk_count for index in range(chunk_count + 1)]
    chunks = []
    for first, last in pairwise(boundaries):
        end = sample_count if last == frame_count else (last - 1) * HOP_LENGTH + WINDOW_LENGTH
        samples = waveforms[:, first * HOP_LENGTH : end][:, : (MAX_FRAMES + 1) * HOP_LENGTH]
        chunks.append([layer[:, : last - first] for layer in encode(samples)])
    return [torch.cat(layer, dim=1) for layer in zip(*chunks, strict=True)]
