"""The registry of model families, and the only module that imports one.

Add a new family here and to the config. Imports are lazy, so that inference with the default model
needs neither torch nor pandas.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from voiceqa.acoustics.measures import has_praat
from voiceqa.errors import VoiceqaError, require_recipes_extra
from voiceqa.systems.model_package import ModelPackage
from voiceqa.systems.predictor import Predictor

if TYPE_CHECKING:
    import pandas as pd

    from voiceqa.config.experiment import ExperimentConfig
    from voiceqa.data.datadir import Utterance
    from voiceqa.systems.base import System


def get_system(config: "ExperimentConfig") -> "System":
    """Return the family that caches, trains and packs the model of a config."""
    from voiceqa.systems.network.system import NetworkSystem
    from voiceqa.systems.pretrained import PretrainedSystem
    from voiceqa.systems.ridge.system import RidgeSystem

    systems: dict[str, System] = {
        "network": NetworkSystem(),
        "ridge": RidgeSystem(),
        "packed": PretrainedSystem(open_predictor),
    }
    return systems[config.system]


def open_predictor(package: ModelPackage) -> Predictor:
    """Load a packed model for rating."""
    match package.metadata.system:
        case "ridge":
            from voiceqa.systems.ridge.predictor import RidgePredictor

            return RidgePredictor(package)
        case "network":
            require_recipes_extra("rating with a packed network")
            from voiceqa.systems.network.predictor import NetworkPredictor

            return NetworkPredictor(package)
    raise VoiceqaError(
        f"{package.weights_path.parent} needs a newer voiceqa: "
        f"unknown system {package.metadata.system!r}"
    )


def list_acoustic_blocks() -> tuple[str, ...]:
    """List the feature blocks of the acoustic baseline that this installation can compute."""
    return ("periodicity", "praat") if has_praat() else ("periodicity",)


def extract_acoustic_features(utterances: "Sequence[Utterance]", dumpdir: Path) -> "pd.DataFrame":
    """Return the acoustic baseline's features by visit, with NaN for a missing task."""
    from voiceqa.systems.ridge.acoustic_measures import extract_block_features

    return extract_block_features(utterances, list_acoustic_blocks(), dumpdir)
