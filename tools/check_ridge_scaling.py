"""Measure the CPU time and peak memory of the default model's fit, on synthetic cached features.

The defaults have the shape of one PVQD fold. The cache takes 0.3 MB of TMPDIR for each row.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from voiceqa.audio.degradation import Degradation
from voiceqa.config.ridge import RidgeConfig
from voiceqa.data.feature_cache import ArkCache
from voiceqa.systems.ridge.augmented_views import MAX_CONTROL_VIEWS
from voiceqa.systems.ridge.cache import LazyBlocks
from voiceqa.systems.ridge.features import PooledFeatures, TaskFeatures, TrainingExample
from voiceqa.systems.ridge.fit import fit_ridge_model
from voiceqa.systems.ridge.training_data import subsample_views

FEATURE_COUNTS = {"speech": 53_844, "vowel": 18_004}  # of the bundled model
SCALES = {f"scale{index}": (0.0, 3.0) for index in range(11)}
LATENT_SIZE = 32


def write_examples(directory: Path, options: argparse.Namespace) -> list[TrainingExample]:
    """Cache low-rank features with noise. The ratings depend on the first latent variables."""
    rng = np.random.default_rng(0)
    ark_cache = ArkCache(directory / "features", {}, compress=False)
    latent_std = 1 / np.sqrt(np.arange(1, LATENT_SIZE + 1))
    loadings = {
        task: rng.standard_normal((LATENT_SIZE, round(count * options.width)), np.float32)
        for task, count in FEATURE_COUNTS.items()
    }
    examples = []
    for index in range(options.patients + options.controls):
        is_control = index >= options.patients
        copy_count = min(options.copies, MAX_CONTROL_VIEWS) if is_control else options.copies
        crop_count = min(options.excerpts, MAX_CONTROL_VIEWS) if is_control else options.excerpts
        views: list[PooledFeatures] = [{} for _ in range(1 + copy_count + crop_count)]
        latent = rng.normal(size=LATENT_SIZE)
        view_latents = latent_std * rng.normal(latent, 0.5, (len(views), LATENT_SIZE))
        shard = {}
        for task in ["speech"] if is_control else FEATURE_COUNTS:
            vectors = view_latents.astype(np.float32) @ loadings[task]
            vectors += 3 * rng.random(vectors.shape, np.float32)
            for view_index, vector in enumerate(vectors):
                key_prefix = f"{index}-{view_index}-{task}"
                shard[f"{key_prefix}-activations"] = vector
                blocks = LazyBlocks(ark_cache, key_prefix, ["activations"])
                seconds = 10 if view_index <= copy_count else rng.uniform(1, 5)
                views[view_index][task] = TaskFeatures(
                    blocks,
                    seconds,
                    snr_db=rng.uniform(15, 40),
                    degradation=Degradation(reverberation=rng.random() if view_index else 0),
                )
        ark_cache.write_shard(shard)
        ratings = rng.normal(1 + 0.7 * latent[0] + 0.2 * latent[1 : len(SCALES) + 1], 0.3)
        examples.append(
            TrainingExample(
                patient=str(index),
                ratings=None if is_control else ratings.clip(0, 3),
                clean=views[0],
                augmentations=views[1 : 1 + copy_count],
                crops=views[1 + copy_count :],
            )
        )
    return examples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=187)
    parser.add_argument("--controls", type=int, default=99)
    parser.add_argument("--copies", type=int, default=8)
    parser.add_argument("--excerpts", type=int, default=4)
    parser.add_argument("--width", type=float, default=1, help="scales the number of features")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        examples = subsample_views(write_examples(Path(directory), options))
        start_seconds = time.process_time()
        fit_ridge_model(examples, SCALES, RidgeConfig())
        cpu_seconds = time.process_time() - start_seconds
    row_count = sum(len(example.views) for example in examples)
    peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux: KiB
    print(f"{row_count} rows: {cpu_seconds:.1f} s of CPU time, {peak_gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
