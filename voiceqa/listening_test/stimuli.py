"""Render the audio that raters hear: mono FLAC at one rate and loudness, without metadata."""

import io
import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import soundfile
import soxr

from voiceqa.audio.io import SAMPLE_RATE, TimeRange, Waveform, read_time_ranges
from voiceqa.data.segment_io import SegmentAnnotations
from voiceqa.errors import UnusableAudio
from voiceqa.inference.error_isolation import isolate_errors
from voiceqa.inference.inputs import AudioInput, VisitInput, read_segmentation_inputs
from voiceqa.inference.task_selection import segment_with_tasks
from voiceqa.listening_test.loudness import measure_loudness
from voiceqa.segmentation.types import UNKNOWN_TASK
from voiceqa.text import describe_tasks

STIMULUS_RATE = 44_100
TARGET_LOUDNESS_LUFS = -26  # leaves headroom for the peaks of speech
MAX_PEAK = 0.99
MAX_UNREPORTED_SHORTFALL_DB = 1
MAX_STIMULUS_SECONDS = 600
GAP_SECONDS = 0.4  # between two segments or recordings
FADE_SECONDS = 0.01
MAX_PADDING_FRACTION = 0.25

_FLAC_MARKER = b"fLaC"
_BLOCK_HEADER_SIZE = 4
_LAST_BLOCK_FLAG = 0x80
_PADDING_BLOCK_TYPE = 1
_MAX_BLOCK_SIZE = 2**24 - 1
_MD5_RANGE = slice(26, 42)  # of the samples; it ends STREAMINFO, the only mandatory block


@dataclass(frozen=True)
class StimulusOptions:
    cut: str | None  # a task, `all` for every task of the patient, or None for whole recordings
    channel: int | None  # 1-based, or None to select the one with the voice
    segments: SegmentAnnotations
    named_vowels: dict[str, str]  # the result of `find_named_vowels`


@dataclass(frozen=True)
class _Selection:
    audio_input: AudioInput
    channel: int
    time_ranges: list[TimeRange]


@isolate_errors()
def render_stimulus(visit: VisitInput, options: StimulusOptions) -> tuple[bytes, list[str]]:
    """Join a visit's recordings, each at the target loudness.

    Returns:
        A FLAC file, and a warning for each recording that is silent or below the target.

    Raises:
        UnusableAudio: If a recording can't be read, or there is nothing or too much to play.
    """
    selections = _select_audio(visit, options)
    seconds = sum(end - start for selection in selections for start, end in selection.time_ranges)
    if seconds > MAX_STIMULUS_SECONDS:
        raise UnusableAudio(f"it is longer than {MAX_STIMULUS_SECONDS // 60} minutes; split it")
    waveforms = []
    warnings = []
    for selection in selections:
        name, path = selection.audio_input.display_name, Path(selection.audio_input.path)
        excerpts = read_time_ranges(path, selection.channel, selection.time_ranges)
        waveform = _join_waveforms([_prepare_excerpt(*excerpt) for excerpt in excerpts])
        loudness = measure_loudness(waveform, STIMULUS_RATE)
        if loudness == -math.inf:
            warnings.append(f"{name}: silent, so its visit is played without it")
            continue
        target_gain = 10 ** ((TARGET_LOUDNESS_LUFS - loudness) / 20)
        gain = min(target_gain, MAX_PEAK / float(np.abs(waveform).max()))
        if (shortfall_db := 20 * math.log10(target_gain / gain)) > MAX_UNREPORTED_SHORTFALL_DB:
            warnings.append(
                f"{name}: {shortfall_db:.0f} dB quieter than the others, or a peak would clip"
            )
        waveforms.append(gain * waveform)
    if not waveforms:
        raise UnusableAudio("it is silent")
    buffer = io.BytesIO()
    soundfile.write(buffer, _join_waveforms(waveforms), STIMULUS_RATE, "PCM_16", format="FLAC")
    return buffer.getvalue(), warnings


def anonymise_flac(content: bytes) -> bytes:
    """Replace a FLAC file's metadata by padding of a random size.

    Two copies of one stimulus then differ in size and checksum.
    """
    offset = len(_FLAC_MARKER)
    is_last_block = False
    while not is_last_block:
        is_last_block = bool(content[offset] & _LAST_BLOCK_FLAG)
        size = int.from_bytes(content[offset + 1 : offset + _BLOCK_HEADER_SIZE])
        offset += _BLOCK_HEADER_SIZE + size
    header = bytearray(content[: _MD5_RANGE.stop])
    header[len(_FLAC_MARKER)] &= ~_LAST_BLOCK_FLAG
    header[_MD5_RANGE] = bytes(len(header[_MD5_RANGE]))  # zeros mean unknown
    size = secrets.randbelow(min(_MAX_BLOCK_SIZE, math.ceil(MAX_PADDING_FRACTION * len(content))))
    padding = bytes([_LAST_BLOCK_FLAG | _PADDING_BLOCK_TYPE]) + size.to_bytes(3) + bytes(size)
    return b"".join([header, padding, content[offset:]])


def _select_audio(visit: VisitInput, options: StimulusOptions) -> list[_Selection]:
    inputs = list(read_segmentation_inputs(visit, None, options.channel, options.segments))
    selections = [
        _Selection(
            audio_input,
            source.channel.recording.channel,
            [(0, len(source.channel.recording.waveform) / SAMPLE_RATE)],
        )
        for audio_input, source in inputs
    ]
    if options.cut is None:
        return selections
    segmentation = segment_with_tasks(inputs, UNKNOWN_TASK, options.named_vowels)
    segmentation.raise_if_rejected()
    cuts = []
    for selection, recording in zip(selections, segmentation.recordings, strict=True):
        time_ranges = [
            segment.time_range
            for segment in recording.segments
            if options.cut in (segment.task, "all")
        ]
        if time_ranges:
            cuts.append(replace(selection, time_ranges=time_ranges))
    if not cuts:
        task = "voice" if options.cut == "all" else describe_tasks([options.cut])
        raise UnusableAudio(f"no {task} was found")
    return cuts


def _prepare_excerpt(samples: Waveform, sample_rate: int) -> Waveform:
    """Remove the DC offset, resample, and fade both ends so that a cut doesn't click."""
    waveform: Waveform = soxr.resample(samples - samples.mean(), sample_rate, STIMULUS_RATE)
    fade = np.linspace(0, 1, min(len(waveform), round(FADE_SECONDS * STIMULUS_RATE)))
    waveform[: len(fade)] *= fade
    waveform[len(waveform) - len(fade) :] *= fade[::-1]
    return waveform


def _join_waveforms(waveforms: Sequence[Waveform]) -> Waveform:
    gap = np.zeros(round(GAP_SECONDS * STIMULUS_RATE), np.float32)
    return np.concatenate([part for waveform in waveforms for part in (gap, waveform)][1:])
