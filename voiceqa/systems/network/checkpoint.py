"""Save and load weights and training state as safetensors, a format that can't execute code."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.optim import Optimizer

from voiceqa.errors import VoiceqaError
from voiceqa.files import atomic_write

FORMAT_VERSION = 1

StateDict = dict[str, Tensor]


@dataclass(frozen=True)
class EpochMetrics:
    """The field names are stored in checkpoints, and are the columns of the history file."""

    epoch: int
    learning_rate: float
    train_loss: float
    dev_loss: float
    # At patient level. None if undefined or inapplicable, and in checkpoints of 0.1.0 and 0.2.0.
    dev_pcc: float | None = None  # of the first scale
    dev_accuracy: float | None = None  # with `classes`


def copy_weights(module: nn.Module) -> StateDict:
    """Copy the trainable weights of `module`, on their device."""
    return {name: tensor.clone() for name, tensor in get_trainable_weights(module).items()}


def get_trainable_weights(module: nn.Module) -> StateDict:
    """Return a module's state without its frozen parameters, which stay as they were loaded."""
    frozen = {name for name, weight in module.named_parameters() if not weight.requires_grad}
    return {name: tensor for name, tensor in module.state_dict().items() if name not in frozen}


def load_trainable_weights(module: nn.Module, weights: StateDict) -> None:
    """Load `weights`, which may lack only the module's frozen parameters."""
    trainable = get_trainable_weights(module)
    frozen = {name: tensor for name, tensor in module.state_dict().items() if name not in trainable}
    module.load_state_dict(frozen | weights)


def save_tensors(path: Path, groups: dict[str, StateDict], attributes: dict[str, Any]) -> None:
    """Write `groups` of named tensors to one file, with `attributes` as JSON metadata."""
    tensors = {
        f"{group}/{name}": tensor.cpu().contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    metadata = {"voiceqa": json.dumps({"format_version": FORMAT_VERSION, **attributes})}
    with atomic_write(path) as temp_path:
        temp_path.write_bytes(save(tensors, metadata))


def load_tensors(path: Path) -> tuple[dict[str, StateDict], dict[str, Any]]:
    """Read the tensor groups and the attributes that `save_tensors` wrote."""
    groups: dict[str, StateDict] = defaultdict(dict)
    try:
        with safe_open(path, "pt") as file:
            attributes = json.loads(file.metadata()["voiceqa"])
            for key in file.keys():  # noqa: SIM118 (not a dict)
                group, name = key.split("/", 1)
                groups[group][name] = file.get_tensor(key).clone()
    except (SafetensorError, KeyError, TypeError) as error:
        raise VoiceqaError(f"{path} is damaged; delete it and run stage 4 again") from error
    if attributes["format_version"] != FORMAT_VERSION:
        raise VoiceqaError(f"{path} was written by a newer voiceqa")
    return groups, attributes


@dataclass
class TrainingState:
    """The state of a training run, apart from the module's and the optimiser's."""

    history: list[EpochMetrics] = field(default_factory=list)
    best_weights: StateDict = field(default_factory=dict)
    ema_weights: StateDict = field(default_factory=dict)


def save_checkpoint(
    path: Path, module: nn.Module, optimiser: Optimizer, training_state: TrainingState
) -> None:
    """Write everything that is needed to resume training after this epoch."""
    groups = {f"state{index}": state for index, state in optimiser.state_dict()["state"].items()}
    groups["last"] = get_trainable_weights(module)
    groups |= {"best": training_state.best_weights, "average": training_state.ema_weights}
    save_tensors(path, groups, {"history": [asdict(epoch) for epoch in training_state.history]})


def load_checkpoint(path: Path, module: nn.Module, optimiser: Optimizer) -> TrainingState:
    """Restore `module` and `optimiser` in place, and return the remaining state."""
    groups, attributes = load_tensors(path)
    load_trainable_weights(module, groups.pop("last"))
    history = [EpochMetrics(**epoch) for epoch in attributes["history"]]
    training_state = TrainingState(history, groups.pop("best"), groups.pop("average", {}))
    states = {int(group.removeprefix("state")): state for group, state in groups.items()}
    optimiser.load_state_dict({**optimiser.state_dict(), "state": states})
    return training_state
