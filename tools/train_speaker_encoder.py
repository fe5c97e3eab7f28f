"""Train the speaker encoder of voiceqa/segmentation, without ratings.

It uses only the train split; check_segmentation.py evaluates on the others.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from segmentation.corpora import read_clips, read_trimmed_vowels
from segmentation.models import EMBEDDING_SIZE, SpeakerEncoder
from segmentation.simulation import SceneSimulator
from segmentation.speaker_examples import (
    CROP_FRAMES,
    CROP_LABELS,
    SESSION_SPEAKERS,
    Session,
    simulate_session,
)
from segmentation.training import augment_features, export_onnx, sample_ripple, train_model
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, one_hot
from tqdm import trange

from voiceqa.encoders.devices import use_precision
from voiceqa.segmentation.models import SPEAKER_ENCODER_PATH

SESSION_COUNT = 400
STEP_COUNT = 1600
BATCH_SESSIONS = 2
EXCERPT_FRAME_COUNTS = (40, 56, 72)


def compute_margin_loss(embeddings: Tensor, centres: Tensor, speaker_labels: Tensor) -> Tensor:
    """Compute the additive margin softmax loss (Wang et al. 2018) over all training speakers.

    Args:
        embeddings: [crops, EMBEDDING_SIZE].
        centres: [speakers, EMBEDDING_SIZE].
        speaker_labels: [crops].
    """
    margins = 0.15 * one_hot(speaker_labels, len(centres))
    return cross_entropy(20 * (embeddings @ normalize(centres).T - margins), speaker_labels)


def compute_prototypical_loss(embeddings: Tensor) -> Tensor:
    """Classify each crop among its session's speakers, by their mean embeddings (Wan et al. 2018).

    Args:
        embeddings: [sessions, speakers, crops, EMBEDDING_SIZE].
    """
    sums = embeddings.sum(dim=2)
    cosines = torch.einsum("bscd,btd->bsct", embeddings, normalize(sums, dim=-1))
    leave_one_out_means = normalize(sums[:, :, None] - embeddings, dim=-1)
    target_cosines = (embeddings * leave_one_out_means).sum(dim=-1, keepdim=True)
    is_target = torch.eye(SESSION_SPEAKERS, dtype=torch.bool)[:, None]
    logits = 12 * torch.where(is_target, target_cosines - 0.1, cosines)
    targets = torch.arange(SESSION_SPEAKERS)[:, None].expand(logits.shape[:-1])
    return cross_entropy(logits.flatten(0, 2), targets.flatten())


def train_speaker_encoder(sessions: Sequence[Session]) -> nn.Module:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    model = SpeakerEncoder().to(memory_format=torch.channels_last)
    speaker_count = max(session.speaker_labels.max() for session in sessions) + 1
    centres = nn.Parameter(0.1 * torch.randn(speaker_count, EMBEDDING_SIZE))

    def sample_excerpts(session: Session, frame_count: int) -> Tensor:
        """Return [speakers * crops, frame_count, FEATURE_SIZE], with one shared ripple."""
        starts = rng.integers(CROP_FRAMES - frame_count + 1, size=len(CROP_LABELS))
        excerpts = [
            session.features[:, crop_index, start : start + frame_count]
            for crop_index, start in enumerate(starts)
        ]
        features = torch.from_numpy(np.stack(excerpts, axis=1)).flatten(0, 1).float()
        return features.add_(sample_ripple(1, std=0.1))

    def compute_batch_loss() -> Tensor:
        indices = rng.integers(len(sessions), size=BATCH_SESSIONS)
        batch = [sessions[int(index)] for index in indices]
        frame_count = rng.choice(EXCERPT_FRAME_COUNTS)
        features = torch.cat([sample_excerpts(session, frame_count) for session in batch])
        features = augment_features(features, ripple_std=0.05)
        with use_precision("auto", torch.device("cpu")):
            embeddings = model(features)
        labels = np.repeat([session.speaker_labels for session in batch], len(CROP_LABELS))
        margin_loss = compute_margin_loss(embeddings, centres, torch.from_numpy(labels))
        by_session = embeddings.unflatten(0, (BATCH_SESSIONS, SESSION_SPEAKERS, -1))
        return margin_loss + compute_prototypical_loss(by_session)

    return train_model(model, STEP_COUNT, compute_batch_loss, [centres])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "corpora", type=Path, help="the directory that docs/development.md describes"
    )
    options = parser.parse_args()
    clips = [
        clip
        for clip in read_clips(options.corpora) + read_trimmed_vowels(options.corpora)
        if clip.split == "train" and clip.corpus != "Minsk2020"
    ]
    simulator = SceneSimulator(clips, np.random.default_rng(0))
    sessions = [simulate_session(simulator) for _ in trange(SESSION_COUNT, desc="Sessions")]
    export_onnx(train_speaker_encoder(sessions), SPEAKER_ENCODER_PATH)


if __name__ == "__main__":
    main()
