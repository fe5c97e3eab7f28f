"""Save and load the default model as safetensors, a format that can't execute code."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from voiceqa.errors import VoiceqaError
from voiceqa.systems.predictor import FloatArray
from voiceqa.systems.ridge.conditions import ConditionEstimator
from voiceqa.systems.ridge.features import POOLED_TASKS
from voiceqa.systems.ridge.model import (
    INTERVAL_KNOTS,
    MIN_DURATION_SECONDS,
    REGRESSOR_TASKS,
    Calibration,
    Regressor,
    RidgeModel,
    Standardiser,
)

FORMAT_VERSION = 3
# A tensor's key is <prefix>.<task or regressor>.<stored name>.
_STANDARDISER_PREFIX = "task"
_REGRESSOR_PREFIX = "head"
_ESTIMATOR_PREFIX = "estimator"
# The fields of `Standardiser` and `Calibration` whose stored name differs.
_STORED_NAMES = {
    "std": "deviation",
    "median_seconds": "usual_seconds",
    "median_mean_square": "usual_spread",
    "duration_coef": "length_terms",
    "landmarks": "anchors",
    "landmark_coef": "corrections",
    "intercept": "offset",
    "variance_coef": "variance_terms",
}
_FIELD_NAMES = {stored_name: field for field, stored_name in _STORED_NAMES.items()}


def serialise_ridge_model(model: RidgeModel) -> bytes:
    """Return the content of a model's file."""
    groups = {
        f"{_STANDARDISER_PREFIX}.{task}": vars(standardiser)
        for task, standardiser in model.standardisers.items()
    }
    for name, regressor in model.regressors.items():
        linear = {"weights": regressor.weights, "bias": regressor.bias}
        groups[f"{_REGRESSOR_PREFIX}.{name}"] = linear | vars(regressor.calibration)
    for task, estimator in model.estimators.items():
        groups[f"{_ESTIMATOR_PREFIX}.{task}"] = {
            "weights": estimator.weights,
            "bias": estimator.bias,
            "limits": estimator.limits,
        }
    arrays = {
        f"{group}.{_STORED_NAMES.get(field, field)}": np.ascontiguousarray(array)
        for group, members in groups.items()
        for field, array in members.items()
    }
    metadata = {"format_version": FORMAT_VERSION, "scales": model.scales}
    return save(arrays, {"voiceqa": json.dumps(metadata)})


def load_ridge_model(path: Path) -> RidgeModel:
    """Read a model's file, from this release or an earlier one."""
    try:
        groups: dict[str, dict[str, FloatArray]] = defaultdict(dict)
        with safe_open(path, "numpy") as file:
            metadata = json.loads(file.metadata()["voiceqa"])
            for key in file.keys():  # noqa: SIM118 (not a dict)
                group, _, stored_name = key.rpartition(".")
                groups[group][_FIELD_NAMES.get(stored_name, stored_name)] = file.get_tensor(key)
        if metadata["format_version"] > FORMAT_VERSION:
            raise VoiceqaError(f"{path} was written by a newer voiceqa")
        regressors = {}
        for name, tasks in REGRESSOR_TASKS.items():
            if arrays := groups[f"{_REGRESSOR_PREFIX}.{name}"]:
                if metadata["format_version"] == 1:
                    arrays |= _make_version_1_defaults(len(tasks), len(metadata["scales"]))
                if metadata["format_version"] <= 2:
                    arrays |= _migrate_version_2(arrays["interval_factors"])
                weights = arrays.pop("weights")
                bias = arrays.pop("bias")
                regressors[name] = Regressor(weights, bias, Calibration(**arrays))
        return RidgeModel(
            {name: (low, high) for name, (low, high) in metadata["scales"].items()},
            {
                task: Standardiser(**arrays)
                for task in POOLED_TASKS
                if (arrays := groups[f"{_STANDARDISER_PREFIX}.{task}"])
            },
            regressors,
            {
                task: ConditionEstimator(**arrays)
                for task in POOLED_TASKS
                if (arrays := groups[f"{_ESTIMATOR_PREFIX}.{task}"])
            },
        )
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise VoiceqaError(f"{path} is damaged ({error})") from error


def _make_version_1_defaults(task_count: int, scale_count: int) -> dict[str, FloatArray]:
    """Return neutral values for the duration and variance terms, which version 1 lacks."""
    return {
        "median_seconds": np.full(task_count, MIN_DURATION_SECONDS),
        "median_mean_square": np.ones(task_count),
        "duration_coef": np.zeros((task_count, 2, scale_count)),
        "variance_coef": np.zeros(task_count + 2),
    }


def _migrate_version_2(interval_factors: FloatArray) -> dict[str, FloatArray]:
    """Version 2 has one [scales] factor for both sides and every rating, and estimates no shift."""
    return {
        "interval_factors": np.tile(interval_factors, (2, len(INTERVAL_KNOTS), 1)),
        "shift_coef": np.zeros((1, len(interval_factors))),
    }
