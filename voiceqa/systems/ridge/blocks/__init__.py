"""Feature blocks, whose vectors make up the pooled features. A module's name is its block's name.

A block's module defines `open_extractor(encoders, use_gpu)`, which returns an `Extractor`. Packed
models depend on a block's exact output, so a changed block needs a new name.
"""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from voiceqa.acoustics.periodicity import compute_periodicity_features
from voiceqa.audio.dsp import FrameArray
from voiceqa.audio.io import Waveform
from voiceqa.config.encoders import EncoderConfig
from voiceqa.config.loading import format_suggestion
from voiceqa.errors import VoiceqaError
from voiceqa.plugins import PLUGIN_SPEC_FORMAT, RECIPE_ROOT, is_plugin_spec, load_plugin


@dataclass
class TaskAudio:
    """The audio of one task of a visit. Plugins receive it, so the field names are public."""

    pieces: list[Waveform]  # chunks of at most 4 s at 16 kHz
    threads: Executor  # for processing the chunks in parallel

    @cached_property
    def frame_measures(self) -> list[tuple[FrameArray, FrameArray]]:
        """For each chunk, its level in dB as [frames] and its periodicity as [frames, measures]."""
        return list(self.threads.map(compute_periodicity_features, self.pieces))


Extractor = Callable[[TaskAudio], NDArray[np.floating]]  # returns a vector of a fixed size
OpenExtractor = Callable[[Sequence[EncoderConfig], bool], Extractor]


def load_feature_block(name: str, code_root: Path | None = RECIPE_ROOT) -> OpenExtractor:
    """Return the `open_extractor` of a built-in block, or of a plugin in `code_root`/local."""
    if is_plugin_spec(name):
        return load_plugin(name, code_root)
    valid_names = [module.name for module in pkgutil.iter_modules(__path__)]
    if name not in valid_names:
        raise VoiceqaError(
            f"there is no feature block {format_suggestion(name, valid_names)}; name a plugin as "
            f"{PLUGIN_SPEC_FORMAT}"
        )
    return importlib.import_module("." + name, __name__).open_extractor
