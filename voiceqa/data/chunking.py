"""Cut segments into the utterances of a subset, in recipes and in `assess`."""

from collections.abc import Iterator, Sequence

import numpy as np

from voiceqa.audio.io import TimeRange
from voiceqa.config.data import SubsetConfig
from voiceqa.segmentation.types import SPEECH


def compute_utterance_spans(
    subset: SubsetConfig, task: str, span: TimeRange, seed: int
) -> list[TimeRange]:
    """List the time ranges that `subset` uses of one segment: chunks, all of it, or none."""
    if subset.utterances == "speech_chunks":
        if task != SPEECH:
            return []
        return list(iter_random_length_chunks(span, subset.chunk_seconds, seed))
    is_included = task in subset.vowels if subset.utterances == "vowel_takes" else task != SPEECH
    return [span] if is_included else []


def iter_random_length_chunks(
    speech_range: TimeRange, lengths_seconds: Sequence[float], seed: int
) -> Iterator[TimeRange]:
    """Yield consecutive chunks, each with a length sampled from `lengths_seconds`.

    The last chunk is truncated at the end of `speech_range`. A remainder below the minimum length
    is dropped.
    """
    start_ms, end_ms = (round(1000 * seconds) for seconds in speech_range)
    # Seeded by the duration, so that the chunks don't depend on the recording's name.
    rng = np.random.default_rng([seed, end_ms - start_ms])
    lengths_ms = [max(1, round(1000 * seconds)) for seconds in lengths_seconds]
    while end_ms - start_ms >= min(lengths_ms):
        chunk_end_ms = min(start_ms + int(rng.choice(lengths_ms)), end_ms)
        yield start_ms / 1000, chunk_end_ms / 1000
        start_ms = chunk_end_ms
