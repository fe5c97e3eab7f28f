from math import log, nan

import pytest
import torch
from sklearn.metrics import log_loss

from voiceqa.config.network import TrainingConfig
from voiceqa.systems.network.losses import ccc, cross_entropy, mae, mse, ordinal, scdw_ce
from voiceqa.systems.network.trainer import (
    compute_lr_factor,
    count_remaining_epochs,
    should_stop_training,
)

PROBABILITIES = [0.7, 0.2, 0.1]


def compute_loss_and_gradient(loss, label):
    logits = (torch.tensor(PROBABILITIES).log() + 5).requires_grad_()
    value = loss(logits[None], torch.tensor([label]))
    value.backward()
    return value.item(), logits.grad


@pytest.mark.parametrize(
    ("loss", "by_label"),
    [
        (scdw_ce, [0, -log(0.2), -2 * log(0.1)]),
        (
            cross_entropy,
            [log_loss([label], [PROBABILITIES], labels=[0, 1, 2]) for label in range(3)],
        ),
        (ordinal, [-log(0.7) - log(0.9), -log(0.3) - log(0.9), -log(0.3) - log(0.1)]),
    ],
)
def test_classification_losses_match_hand_computed_values(loss, by_label):
    assert [compute_loss_and_gradient(loss, label)[0] for label in range(3)] == pytest.approx(
        by_label, abs=1e-6
    )


def test_only_scdw_ce_has_zero_gradient_for_a_correct_prediction():
    assert not compute_loss_and_gradient(scdw_ce, 0)[1].any()
    assert compute_loss_and_gradient(cross_entropy, 0)[1][0] < 0
    assert compute_loss_and_gradient(ordinal, 0)[1][0] < 0


def test_mae_ignores_unrated_scales():
    predicted = torch.tensor([1.0, 2.0, 0.0], requires_grad=True)
    loss = mae(predicted[None], torch.tensor([[2.0, nan, -2.0]]))
    loss.backward()
    assert loss.item() == 1.5
    assert predicted.grad.tolist() == [-0.5, 0, 0.5]


def test_mse_and_ccc_match_hand_computed_values():
    predicted = torch.tensor([[0.0], [1], [3], [9]])
    labels = torch.tensor([[0.0], [2], [4], [nan]])
    assert mse(predicted[:3], labels[:3]).item() == pytest.approx(2 / 3)
    # The covariance is 2, the variances are 14/9 and 8/3, and the means differ by 2/3.
    assert ccc(predicted, labels).item() == pytest.approx(
        1 - 4 / (14 / 9 + 8 / 3 + 4 / 9), abs=1e-5
    )


def test_the_learning_rate_halves_after_every_four_epochs_without_improvement():
    losses = [5, 6, 6, 6, 4, 4, 6, 6, 6, 6, 6, 6, 6, 3]
    factors = [
        compute_lr_factor(losses[:end], TrainingConfig(halve_after_epochs=4)) for end in range(15)
    ]
    assert factors == [1] * 9 + [0.5] * 4 + [0.25] * 2


def test_remaining_epochs_are_bounded_by_early_stopping_and_by_the_limit():
    training = TrainingConfig(max_epochs=6, stop_after_epochs=2)
    histories = ([2], [2, 3], [2, 3, 3], [5, 4, 3, 2, 1])
    remaining = [count_remaining_epochs(losses, training) for losses in histories]
    assert remaining == [(2, 5), (1, 4), (0, 0), (1, 1)]


def test_training_stops_early_or_at_the_limit():
    training = TrainingConfig(max_epochs=5, stop_after_epochs=2)
    histories = ([], [2, 1, 1], [2, 1, 1, 3], [5, 4, 3, 2, 1])
    assert [should_stop_training(losses, training) for losses in histories] == [
        False,
        False,
        True,
        True,
    ]
