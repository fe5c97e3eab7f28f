"""Train the frame classifier of voiceqa/segmentation, without ratings.

It uses only the train split; check_segmentation.py evaluates on the others.
A GPU is used if there is one.
"""

import argparse
import multiprocessing
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from segmentation.corpora import read_clips
from segmentation.models import FrameClassifier
from segmentation.simulation import IGNORE_INDEX, SCENE_FRAMES, SceneSimulator
from segmentation.training import augment_features, export_onnx, train_model
from threadpoolctl import threadpool_limits
from torch import Tensor, nn
from torch.nn.functional import nll_loss
from tqdm import tqdm

from voiceqa.parallel import get_cpu_count
from voiceqa.segmentation.features import (
    compute_segmentation_features,
)
from voiceqa.segmentation.models import FRAME_CLASSIFIER_PATH, MAX_SNR_DB

SCENE_COUNT = 9000
CLASSIFIER_STEPS = 3000
DEVICE = "cuda" if torch.cuda.device_count() else "cpu"

simulator: SceneSimulator  # set before the workers are forked


def make_scene(index: int) -> np.ndarray:
    """Simulate a scene as [frames, features + 2], with the class and SNR in the last columns."""
    simulator.rng = np.random.default_rng([0, index])
    scene = simulator.sample_scene()
    columns = [compute_segmentation_features(scene.waveform), scene.classes, scene.snr_db]
    return np.column_stack(columns).astype(np.float16)


def train_classifier(scenes: list[np.ndarray], effort: float) -> nn.Module:
    by_length = defaultdict(list)
    for scene in scenes:
        if length := len(scene) // 25 * 25:
            by_length[length].append(scene[:length])
    groups = [torch.from_numpy(np.stack(bucket)).to(DEVICE) for bucket in by_length.values()]
    weights = np.array([len(group) * group.shape[1] ** 0.5 for group in groups])
    model = FrameClassifier()
    rng = np.random.default_rng(0)

    def compute_batch_loss() -> Tensor:
        group = groups[rng.choice(len(groups), p=weights / weights.sum())]
        size = round(effort**0.5 * 32 * min(3, SCENE_FRAMES / group.shape[1]))
        batch = group[torch.randint(len(group), (size,))]
        classes = batch[..., -2].long()
        snr_db = batch[..., -1].float().clamp(max=MAX_SNR_DB)
        log_probabilities, estimated_db = model(
            augment_features(batch[..., :-2].float(), ripple_std=0.12)
        )
        is_known = ~snr_db.isnan()
        errors_db = (estimated_db - snr_db.nan_to_num()).abs() * is_known
        classification_loss = nll_loss(log_probabilities.mT, classes, ignore_index=IGNORE_INDEX)
        return classification_loss + 0.04 * errors_db.sum() / (is_known.sum() + 1)

    return train_model(model, round(effort * CLASSIFIER_STEPS), compute_batch_loss)


def main() -> None:
    global simulator
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "corpora", type=Path, help="the directory that docs/development.md describes"
    )
    parser.add_argument("--effort", type=float, default=1, help="scales the data and the steps")
    options = parser.parse_args()
    effort = options.effort
    scene_count = round(effort * SCENE_COUNT)
    clips = [clip for clip in read_clips(options.corpora) if clip.split == "train"]
    simulator = SceneSimulator(clips, np.random.default_rng(0))

    with threadpool_limits(1), multiprocessing.get_context("fork").Pool(get_cpu_count()) as pool:
        scenes = [
            *tqdm(
                pool.imap(make_scene, range(scene_count), 16), "Scenes", scene_count, mininterval=20
            )
        ]
    torch.manual_seed(0)
    with torch.device(DEVICE):
        classifier = train_classifier(scenes, effort)
    export_onnx(classifier, FRAME_CLASSIFIER_PATH)


if __name__ == "__main__":
    main()
