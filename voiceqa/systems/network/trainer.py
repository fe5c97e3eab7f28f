"""The training loop, with its learning-rate schedule, early stopping and weight averaging (EMA).

It serves both cached features and fine-tuning. The learning-rate schedule, `compute_lr_factor`, is
a pure function of the loss history. Averaged weights vary less between seeds than a single
checkpoint.
"""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW, Optimizer
from tqdm import tqdm

from voiceqa.config.experiment import ExperimentConfig
from voiceqa.config.network import TrainingConfig
from voiceqa.data.datadir import Utterance
from voiceqa.errors import VoiceqaError
from voiceqa.systems.network.checkpoint import (
    EpochMetrics,
    StateDict,
    TrainingState,
    copy_weights,
    get_trainable_weights,
    load_checkpoint,
    load_trainable_weights,
    save_checkpoint,
)
from voiceqa.systems.network.losses import get_loss_function
from voiceqa.systems.network.model import CENTRE_CROP_POSITION, LabelledUtterance, Network
from voiceqa.systems.network.monitor import TrainingMonitor
from voiceqa.systems.predictor import decode_outputs, pool_utterances

# Writing the checkpoint of two fine-tuned encoders takes longer than an epoch on a GPU, so the
# interval between checkpoints grows with the model: 90 s for the paper's, 0.6 s for its head.
CHECKPOINT_SECONDS_PER_PARAMETER = 0.5e-6


def count_epochs_without_improvement(dev_losses: Sequence[float]) -> int:
    """Count the epochs since the lowest dev loss."""
    return len(dev_losses) - 1 - dev_losses.index(min(dev_losses)) if dev_losses else 0


def compute_lr_factor(
    dev_losses: Sequence[float], training: TrainingConfig, epoch_fraction: float = 0
) -> float:
    """Compute the learning-rate schedule's factor on the configured rates, from 0 to 1.

    It rises linearly for `warmup_epochs`. The `cosine` schedule then decays to 0 at `max_epochs`,
    and `plateau` halves after each `halve_after_epochs` consecutive epochs without improvement.

    Args:
        dev_losses: The dev loss of each finished epoch.
        training: The settings of the schedule.
        epoch_fraction: The position within the current epoch, from 0 to 1.
    """
    epochs = len(dev_losses) + epoch_fraction
    if epochs < training.warmup_epochs:
        return epochs / training.warmup_epochs
    if training.schedule == "cosine":
        decay_epochs = training.max_epochs - training.warmup_epochs
        return (1 + math.cos(math.pi * (epochs - training.warmup_epochs) / decay_epochs)) / 2
    stalls = [
        count_epochs_without_improvement(dev_losses[:end]) for end in range(1, len(dev_losses) + 1)
    ]
    return 0.5 ** sum(stall > 0 and stall % training.halve_after_epochs == 0 for stall in stalls)


def count_remaining_epochs(
    dev_losses: Sequence[float], training: TrainingConfig
) -> tuple[int, int]:
    """Return the minimum and the maximum number of epochs left, which early stopping separates."""
    maximum = training.max_epochs - len(dev_losses)
    until_early_stop = training.stop_after_epochs - count_epochs_without_improvement(dev_losses)
    minimum = min(maximum, until_early_stop)
    return (minimum, maximum) if minimum > 0 else (0, 0)


def should_stop_training(dev_losses: Sequence[float], training: TrainingConfig) -> bool:
    """Whether `max_epochs` is reached, or early stopping applies."""
    return count_remaining_epochs(dev_losses, training) == (0, 0)


class ExponentialMovingAverage:
    """An average of a module's weights over about `window_steps` steps. 0 disables it."""

    def __init__(self, module: nn.Module, window_steps: float, weights: StateDict) -> None:
        """`weights` is the average from a checkpoint, or empty to start from `module`."""
        self.module = module
        self.window_steps = window_steps
        self.current = get_trainable_weights(module) if window_steps else {}
        self.weights = {
            name: weights.get(name, tensor).to(tensor.device, copy=True)
            for name, tensor in self.current.items()
        }

    @torch.no_grad()
    def update(self, step: int) -> None:
        """Update the average after optimiser step `step`, which starts at 1."""
        # Warm-up: the window is at most a third of the steps, to forget the initialisation.
        update_rate = 1 / max(1, min(step / 3, self.window_steps))
        if names := [name for name, tensor in self.current.items() if tensor.is_floating_point()]:
            averages = [self.weights[name] for name in names]
            torch._foreach_lerp_(averages, [self.current[name] for name in names], update_rate)

    @contextmanager
    def use_averaged_weights(self) -> Iterator[None]:
        """Load the averaged weights into the module for the duration of the context."""
        if not self.window_steps:
            yield
            return
        original_weights = copy_weights(self.module)
        load_trainable_weights(self.module, self.weights)
        yield
        load_trainable_weights(self.module, original_weights)


def train_network(
    network: Network,
    train_examples: Sequence[LabelledUtterance],
    dev_examples: Sequence[LabelledUtterance],
    checkpoint_path: Path,
    monitor: TrainingMonitor | None = None,
) -> list[EpochMetrics]:
    """Train, resuming from `checkpoint_path` if it exists, and load the best epoch's weights."""
    training = network.config.training
    state = TrainingState()
    optimiser = make_optimiser(network)
    if checkpoint_path.exists():
        state = load_checkpoint(checkpoint_path, network.trainable_module, optimiser)
        if monitor:
            monitor.record_resumption(state.history)
    elif network.config.model.standardise:
        network.fit_scalers(train_examples)
    steps_per_epoch = len(train_examples) / training.batch_size
    ema = ExponentialMovingAverage(
        network.trainable_module,
        (training.average_epochs or 0) * steps_per_epoch,
        state.ema_weights,
    )
    state.ema_weights = ema.weights
    history = state.history
    parameter_count = sum(weight.numel() for weight in _list_trainable_parameters(network))
    checkpoint_interval = CHECKPOINT_SECONDS_PER_PARAMETER * parameter_count
    checkpoint_time = time.monotonic()

    dev_utterances = [utterance for utterance, _ in dev_examples]
    dev_labels = torch.stack([label for _, label in dev_examples])
    dev_losses = [metrics.dev_loss for metrics in history]
    while not should_stop_training(dev_losses, training):
        epoch = len(history) + 1
        start_time = time.monotonic()
        train_loss = train_epoch(network, optimiser, train_examples, dev_losses, ema)
        with ema.use_averaged_weights():
            dev_outputs = network.predict(dev_utterances, CENTRE_CROP_POSITION)
            dev_losses.append(_compute_dev_loss(network.config, dev_outputs, dev_labels))
            if not math.isfinite(train_loss + dev_losses[-1]):
                raise VoiceqaError(f"epoch {epoch} diverged; lower training.learning_rate")
            if count_epochs_without_improvement(dev_losses) == 0:
                state.best_weights = copy_weights(network.trainable_module)
        learning_rate = optimiser.param_groups[0]["lr"]
        scores = _compute_dev_scores(network.config, dev_outputs, dev_labels, dev_utterances)
        history.append(EpochMetrics(epoch, learning_rate, train_loss, dev_losses[-1], **scores))
        if monitor:
            remaining_epochs = count_remaining_epochs(dev_losses, training)
            monitor.record_epoch(history, time.monotonic() - start_time, remaining_epochs)
        is_checkpoint_due = time.monotonic() - checkpoint_time >= checkpoint_interval
        if should_stop_training(dev_losses, training):
            is_checkpoint_due = training.is_extendable
        if is_checkpoint_due:
            save_checkpoint(checkpoint_path, network.trainable_module, optimiser, state)
            checkpoint_time = time.monotonic()
    load_trainable_weights(network.trainable_module, state.best_weights)
    return history


def make_optimiser(network: Network) -> Optimizer:
    """Make the optimiser, with a second learning rate for fine-tuned encoders."""
    training = network.config.training
    groups = [{"params": list(network.model.parameters()), "lr": training.learning_rate}]
    if encoders := _list_trainable_parameters(network.inputs):
        rate = training.encoder_learning_rate or training.learning_rate
        groups.append({"params": encoders, "lr": rate})
    for group in groups:
        group["initial_lr"] = group["lr"]
    decay = training.weight_decay
    if training.optimiser == "sgd":
        return SGD(groups, momentum=training.momentum, weight_decay=decay, fused=True)
    optimiser_class = AdamW if training.optimiser == "adamw" else Adam
    return optimiser_class(groups, weight_decay=decay, fused=True)


def train_epoch(
    network: Network,
    optimiser: Optimizer,
    examples: Sequence[LabelledUtterance],
    dev_losses: Sequence[float],
    ema: ExponentialMovingAverage,
) -> float:
    """Train for one epoch after those that gave `dev_losses`, and return its mean loss."""
    training = network.config.training
    compute_loss = get_loss_function(training.loss)
    # Reseeded each epoch, so that a resumed run draws what an uninterrupted one would.
    epoch = len(dev_losses) + 1
    rng = np.random.default_rng([network.config.seed, epoch])
    torch.manual_seed(rng.integers(2**31))
    batches = list(batched(_sample_indices(examples, network.config, rng), training.batch_size))
    parameters = _list_trainable_parameters(network)
    network.train()
    losses = []
    for step, batch in enumerate(tqdm(batches, f"Epoch {epoch}", unit="batch", leave=False), 1):
        # Taken at the middle of the step, so that neither the first nor the last rate is 0.
        factor = compute_lr_factor(dev_losses, training, (step - 0.5) / len(batches))
        for group in optimiser.param_groups:
            group["lr"] = group["initial_lr"] * factor
        optimiser.zero_grad()
        for micro_batch in batched(batch, training.effective_micro_batch_size):
            utterances, labels = zip(*(examples[index] for index in micro_batch), strict=True)
            targets = torch.stack(labels).to(network.inputs.device)
            outputs = network(utterances, rng.random(len(micro_batch)).tolist())
            loss = compute_loss(outputs, targets)
            (loss * len(micro_batch) / len(batch)).backward()
            losses.append(loss.detach() * len(micro_batch))
        if training.max_gradient_norm:
            nn.utils.clip_grad_norm_(parameters, training.max_gradient_norm)
        optimiser.step()
        ema.update((epoch - 1) * len(batches) + step)
    return torch.stack(losses).sum().item() / len(examples)


def _list_trainable_parameters(module: nn.Module) -> list[nn.Parameter]:
    return [weight for weight in module.parameters() if weight.requires_grad]


def _sample_indices(
    examples: Sequence[LabelledUtterance], config: ExperimentConfig, rng: np.random.Generator
) -> np.ndarray:
    """Sample an epoch's example indices: a permutation, or class-balanced with replacement."""
    if not (config.classes and config.training.balance_classes):
        return rng.permutation(len(examples))
    classes = np.array([int(label) for _, label in examples])
    weights = 1 / np.bincount(classes)[classes]
    return rng.choice(len(examples), len(examples), p=weights / weights.sum())


def _compute_dev_loss(config: ExperimentConfig, outputs: Tensor, labels: Tensor) -> float:
    """Compute the loss over the utterances. With `balance_classes`, average it over the classes."""
    compute_loss = get_loss_function(config.training.loss)
    if not (config.classes and config.training.balance_classes):
        return compute_loss(outputs, labels).item()
    class_losses = [
        compute_loss(outputs[labels == label], labels[labels == label]) for label in labels.unique()
    ]
    return torch.stack(class_losses).mean().item()


def _compute_dev_scores(
    config: ExperimentConfig, outputs: Tensor, labels: Tensor, utterances: Sequence[Utterance]
) -> dict[str, float]:
    """Compute the patient-level score, by its field of `EpochMetrics`. An undefined PCC is omitted.

    Args:
        config: The network's config.
        outputs: Ratings or logits, shape [utterances, outputs].
        labels: Ratings with shape [utterances, scales], or classes with shape [utterances].
        utterances: The source of each row.
    """
    values = decode_outputs(outputs.numpy(), None, is_classification=bool(config.classes))
    visits = pd.Series([utterance.visit for utterance in utterances])
    visit_rows = list(visits.groupby(visits).indices.values())
    pooled = [pool_utterances(values[rows]) for rows in visit_rows]
    visit_labels = labels.numpy()[[rows[0] for rows in visit_rows]]
    if config.classes:
        return {"dev_accuracy": float(np.mean(visit_labels == [vote for _, vote in pooled]))}
    table = pd.DataFrame({"label": visit_labels[:, 0], "mean": [mean[0] for mean, _ in pooled]})
    pcc = float(table.corr().to_numpy()[0, 1])  # over the visits that have this scale's rating
    return {"dev_pcc": pcc} if math.isfinite(pcc) else {}
