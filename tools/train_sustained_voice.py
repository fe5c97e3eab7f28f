"""Train the sustained voice classifier of voiceqa/segmentation, and cross-validate it by corpus.

The weights use neither the test split nor Minsk2020; check_segmentation.py evaluates on those.
"""

import argparse
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from segmentation.corpora import Clip, read_clips, read_trimmed_vowels
from segmentation.mlp import fit_mlp_ensemble
from segmentation.vowel_evaluation import (
    Row,
    evaluate_vowel_files,
    format_rate,
    list_rated_outcomes,
)
from segmentation.vowel_examples import Example, generate_examples
from sklearn.neural_network import MLPClassifier

from voiceqa.parallel import limit_blas_threads
from voiceqa.segmentation.config import DEFAULT_CONFIG
from voiceqa.segmentation.sustained_voice import WINDOW_CLASSES

VOWEL_CORPORA = ("PVQD", "Saarbrücken", "telephone")
CLASS_BY_LABEL = {"a": "a", "i": "i"} | dict.fromkeys("ueo", "vowel")  # the rest are "other"


def fit_classifier(examples: Sequence[Example]) -> bytes:
    features = np.array([example.features for example in examples])
    classes = [
        WINDOW_CLASSES.index(CLASS_BY_LABEL.get(example.label, "other")) for example in examples
    ]
    return fit_mlp_ensemble(MLPClassifier, features, classes)


def get_held_out_corpus(item: Clip | Example) -> str:
    """Return the vowel corpus of the fold that holds `item` out. Sounds are assigned by source."""
    if item.corpus == "ESC-10":
        return VOWEL_CORPORA[zlib.crc32(item.speaker.encode()) % len(VOWEL_CORPORA)]
    return item.corpus


def cross_validate(examples: Sequence[Example], clips: Sequence[Clip]) -> Iterator[Row]:
    """Evaluate segmentation with each vowel corpus, and a third of the sounds, left out in turn."""
    sound_outcomes = []
    with tempfile.TemporaryDirectory() as directory:
        for corpus in VOWEL_CORPORA:
            weights_path = Path(directory, f"{corpus}.safetensors")
            training = [example for example in examples if get_held_out_corpus(example) != corpus]
            weights_path.write_bytes(fit_classifier(training))
            config = replace(DEFAULT_CONFIG, sustained_voice_weights_path=weights_path)
            held_out = [clip for clip in clips if get_held_out_corpus(clip) == corpus]
            yield from evaluate_vowel_files(corpus, held_out, config)
            sounds = (clip for clip in held_out if clip.label == "other")
            sound_outcomes += list_rated_outcomes(sounds, config)
    yield "Other sounds rated", format_rate(sound_outcomes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "corpora", type=Path, help="the directory that docs/development.md describes"
    )
    options = parser.parse_args()
    clips = read_clips(options.corpora) + read_trimmed_vowels(options.corpora)
    with limit_blas_threads():
        examples = list(generate_examples([clip for clip in clips if clip.split != "test"]))
        DEFAULT_CONFIG.sustained_voice_weights_path.write_bytes(fit_classifier(examples))
        print("| Test | Result |\n|---|---|")
        for title, result in cross_validate(examples, clips):
            print(f"| {title} | {result} |", flush=True)


if __name__ == "__main__":
    main()
