"""Fit an ensemble of MLPs in the format that voiceqa/segmentation/sustained_voice.py reads."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from safetensors.numpy import save
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor

from voiceqa.audio.dsp import FrameArray

ENSEMBLE_SIZE = 4


def fit_mlp_ensemble(
    estimator_class: type[MLPClassifier | MLPRegressor], features: FrameArray, targets: ArrayLike
) -> bytes:
    """Fit on [examples, features], and serialise one MLP that gives the members' mean output."""
    mean = features.mean(axis=0)
    std = features.std(axis=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        members = [
            estimator_class(
                hidden_layer_sizes=(128,),
                alpha=0.1,
                batch_size=256,
                learning_rate_init=2e-3,
                max_iter=50,
                random_state=seed,
            ).fit((features - mean) / std, targets)
            for seed in range(ENSEMBLE_SIZE)
        ]
    hidden_weight = np.hstack([member.coefs_[0] for member in members]) / std[:, None]
    hidden_bias = np.hstack([member.intercepts_[0] for member in members]) - mean @ hidden_weight
    return save(
        {
            "hidden_weight": hidden_weight,
            "hidden_bias": hidden_bias,
            "output_weight": np.vstack([member.coefs_[1] for member in members]) / ENSEMBLE_SIZE,
            "output_bias": np.mean([member.intercepts_[1] for member in members], axis=0),
        }
    )
