"""Train the SNR estimator for vowels without a pause, and cross-validate it by corpus.

The weights use neither the test split nor Minsk2020; check_segmentation.py evaluates on those.
"""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from segmentation.corpora import Clip, read_clips, read_trimmed_vowels
from segmentation.mlp import fit_mlp_ensemble
from segmentation.simulation import SceneSimulator
from segmentation.vowel_evaluation import Row, evaluate_noisy_vowels, evaluate_vowel_files
from segmentation.vowel_examples import Example, generate_snr_examples
from sklearn.neural_network import MLPRegressor

from voiceqa.parallel import limit_blas_threads
from voiceqa.segmentation.config import DEFAULT_CONFIG
from voiceqa.segmentation.sustained_voice import SNR_UNIT_DB

VOWEL_CORPORA = ("PVQD", "Saarbrücken", "telephone")


def fit_estimator(examples: Sequence[Example]) -> bytes:
    features = np.array([example.features for example in examples])
    snr_db = np.array([example.snr_db for example in examples], np.float32)
    return fit_mlp_ensemble(MLPRegressor, features, snr_db / SNR_UNIT_DB)


def cross_validate(examples: Sequence[Example], clips: Sequence[Clip]) -> Iterator[Row]:
    """Segment each corpus's /a/ clips, as they are and in noise, with that corpus left out."""
    simulator = SceneSimulator(list(clips), np.random.default_rng(1))
    with tempfile.TemporaryDirectory() as directory:
        for corpus in VOWEL_CORPORA:
            weights_path = Path(directory, f"{corpus}.safetensors")
            training = [example for example in examples if example.corpus != corpus]
            weights_path.write_bytes(fit_estimator(training))
            config = replace(DEFAULT_CONFIG, vowel_snr_weights_path=weights_path)
            held_out = [clip for clip in clips if (clip.corpus, clip.label) == (corpus, "a")]
            yield from evaluate_vowel_files(corpus, held_out, config)
            yield evaluate_noisy_vowels(corpus, held_out, simulator.sample_noise, config)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "corpora", type=Path, help="the directory that docs/development.md describes"
    )
    options = parser.parse_args()
    clips = read_clips(options.corpora) + read_trimmed_vowels(options.corpora)
    with limit_blas_threads():
        examples = list(generate_snr_examples([clip for clip in clips if clip.split != "test"]))
        DEFAULT_CONFIG.vowel_snr_weights_path.write_bytes(fit_estimator(examples))
        print("| Test | Result |\n|---|---|")
        for title, result in cross_validate(examples, clips):
            print(f"| {title} | {result} |", flush=True)


if __name__ == "__main__":
    main()
