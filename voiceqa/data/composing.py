"""Concatenate a visit's vowels into one utterance per repetition of the first vowel (STN-DBS)."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from voiceqa.audio.io import Waveform, write_audio
from voiceqa.data.datadir import Utterance, group_by_visit
from voiceqa.data.waveforms import load_waveform
from voiceqa.errors import UnusableAudio, raise_problems
from voiceqa.text import normalise

# Relative to a visit's loudest vowel. A file below it contains only background noise.
SILENCE_THRESHOLD_DB = -35


def vowel_in_name(path: Path) -> str | None:
    """Return the vowel that a file is named after, as in a_1.wav or i.wav."""
    match = re.fullmatch(r"([aiueo])[ _-]?\d*", normalise(path.stem))
    return match[1] if match else None


def concatenate_vowels(
    repetitions: Sequence[tuple[str, Waveform]], vowels: Sequence[str]
) -> dict[int, Waveform]:
    """Concatenate the middle half of each vowel, once for each repetition of `vowels[0]`.

    Args:
        repetitions: The task and the waveform of each of a visit's segments.
        vowels: The vowels in order. Each after the first contributes its first repetition.

    Returns:
        The concatenations, keyed by the index in `repetitions` of their first vowel.

    Raises:
        UnusableAudio: A vowel is missing or silent.
    """
    centres = {
        index: waveform[len(waveform) // 4 : len(waveform) * 3 // 4]
        for index, (task, waveform) in enumerate(repetitions)
        if task in vowels
    }
    max_rms = max((float(centre.std()) for centre in centres.values()), default=0)
    min_rms = max_rms * 10 ** (SILENCE_THRESHOLD_DB / 20)
    audible = [index for index, centre in centres.items() if centre.std() > min_rms]
    indices_by_vowel = {
        vowel: [index for index in audible if repetitions[index][0] == vowel] for vowel in vowels
    }
    if missing := [vowel for vowel in vowels if not indices_by_vowel[vowel]]:
        raise UnusableAudio(f"no /{'/ or /'.join(missing)}/")
    suffix = [centres[indices_by_vowel[vowel][0]] for vowel in vowels[1:]]
    return {
        index: np.concatenate([centres[index], *suffix]) for index in indices_by_vowel[vowels[0]]
    }


def compose_vowels(
    repetitions: Iterable[Utterance], visits: Iterable[str], vowels: Sequence[str], directory: Path
) -> list[Utterance]:
    """Write each visit's concatenated vowels to `directory` as WAV files, and list them."""
    by_visit = group_by_visit(repetitions)
    composed = []
    errors = []
    for visit in tqdm(sorted(visits), "Composing vowels", unit="case"):
        utterances = by_visit.get(visit, [])
        try:
            concatenations = concatenate_vowels(
                [(utterance.task, load_waveform(utterance)) for utterance in utterances], vowels
            )
        except UnusableAudio as error:
            errors.append(f"case {visit} has {error} (its file is missing or silent)")
            continue
        for index, waveform in concatenations.items():
            first = utterances[index]
            path = directory / f"{first.id}.wav"
            write_audio(path, waveform)
            composed.append(replace(first, recording=first.id, path=path, task="vowel", span=None))
    raise_problems(f"every case needs the vowels {' '.join(vowels)}", errors)
    return composed
