"""Profile a corpus for a new recipe's configs, partly by segmenting a sample of its visits."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from voiceqa.audio.fingerprints import compute_audio_fingerprint, has_matching_fingerprint
from voiceqa.data.datadir import Corpus
from voiceqa.errors import VoiceqaError
from voiceqa.parallel import limit_blas_threads
from voiceqa.segmentation.channel_selection import read_voice_channel
from voiceqa.segmentation.pipeline import segment_waveform
from voiceqa.segmentation.types import SPEECH
from voiceqa.systems.model_package import ModelMetadata

log = logging.getLogger(__name__)

MAX_SAMPLED_VISITS = 40
MIN_VOWEL_FRACTION = 0.7  # of the most frequent vowel's visit count, to use another vowel too
MIN_SUBSET_FRACTION = 0.9  # of the visits must have a task, to train the paper's model on it
MIN_CHUNK_SECONDS = 2  # the paper's shortest speech chunk
_VOWELS = ("a", "i", "u")
_SPEECH_CHUNK = "chunk"  # a pseudo-task: speech of at least `MIN_CHUNK_SECONDS`


@dataclass(frozen=True)
class CorpusProfile:
    """The properties of a corpus that the templates read, as `profile`."""

    corpus: Corpus
    visit_count: int
    metadata_columns: set[str]  # of visits.csv
    vowels: list[str]  # that most visits with a vowel have
    subsets: list[str]  # of `speech` and `vowel`, those that nearly all visits have
    shared_scales: list[str]  # that the bundled model rates too
    bundled_rejection_reason: str  # why the bundled model can't be scored, or ""
    has_bundled_leakage: bool  # whether sampled audio is in the bundled model's training data


def build_corpus_profile(
    corpus: Corpus,
    visits: Sequence[Sequence[Path]],
    metadata_columns: set[str],
    bundled_metadata: ModelMetadata,
) -> CorpusProfile:
    """Profile a corpus from an evenly spaced sample of its visits.

    Args:
        corpus: The corpus's name and scales.
        visits: The audio paths of each visit.
        metadata_columns: The columns of visits.csv.
        bundled_metadata: The bundled model's ranges and training fingerprints.
    """
    sample = visits[:: math.ceil(len(visits) / MAX_SAMPLED_VISITS)]
    visit_counts: Counter[str] = Counter()  # by task
    has_leakage = False
    for paths in sample:
        tasks, fingerprints = _analyse_visit(paths)
        visit_counts.update(tasks)
        has_leakage |= any(
            has_matching_fingerprint(fingerprint, bundled_metadata.audio_fingerprints)
            for fingerprint in fingerprints
        )
    labels = {SPEECH: SPEECH} | {vowel: f"/{vowel}/" for vowel in _VOWELS}
    detected = [f"{labels[task]} in {visit_counts[task]}" for task in labels if visit_counts[task]]
    log.info("Tasks in %d sampled visits: %s.", len(sample), ", ".join(detected) or "no voice")

    max_vowel_count = max(visit_counts[vowel] for vowel in _VOWELS)
    vowel_threshold = max(1, MIN_VOWEL_FRACTION * max_vowel_count)
    subset_counts = {"speech": visit_counts[_SPEECH_CHUNK], "vowel": max_vowel_count}
    subset_threshold = MIN_SUBSET_FRACTION * len(sample)
    shared_scales = [
        name
        for name, limits in corpus.scales.items()
        if name not in corpus.classes and bundled_metadata.ranges.get(name) == limits
    ]
    rejection_reason = ""
    if not shared_scales:
        rejection_reason = (
            "it rates GRBAS from 0 to 3 and CAPE-V from 0 to 100, and you have neither"
        )
    elif has_leakage:
        rejection_reason = "some of these recordings are in its training data (data leakage)"
    elif visit_counts and not (visit_counts[SPEECH] or visit_counts["a"]):
        rejection_reason = "it rates speech and /a/, and these recordings have neither"
    return CorpusProfile(
        corpus=corpus,
        visit_count=len(visits),
        metadata_columns=metadata_columns,
        vowels=[vowel for vowel in _VOWELS if visit_counts[vowel] >= vowel_threshold] or ["a"],
        subsets=[name for name, count in subset_counts.items() if count >= subset_threshold],
        shared_scales=shared_scales,
        bundled_rejection_reason=rejection_reason,
        has_bundled_leakage=has_leakage,
    )


def _analyse_visit(paths: Sequence[Path]) -> tuple[set[str], list[str]]:
    """Return a visit's detected tasks, including `_SPEECH_CHUNK`, and its audio fingerprints."""
    tasks = set()
    fingerprints = []
    for path in paths:
        try:
            waveform = read_voice_channel(path)
        except VoiceqaError:  # stage 1 has yet to extract the file, or will report the error
            continue
        with limit_blas_threads():
            segments = segment_waveform(waveform).segments
        for segment in segments:
            tasks.add(segment.task)
            if segment.task == SPEECH and segment.seconds >= MIN_CHUNK_SECONDS:
                tasks.add(_SPEECH_CHUNK)
        fingerprints.append(compute_audio_fingerprint(waveform))
    return tasks, fingerprints
