"""The base model (`ridge.start_from`) that an experiment adapts, or only scores."""

from voiceqa.config.experiment import ExperimentConfig
from voiceqa.data.datadir import Corpus
from voiceqa.errors import VoiceqaError
from voiceqa.plugins import hash_plugin_files
from voiceqa.systems.model_package import ModelPackage, open_model_package
from voiceqa.systems.predictions import get_target_ranges
from voiceqa.systems.ridge.features import PooledFeatureSettings
from voiceqa.systems.ridge.model import RidgeModel
from voiceqa.systems.ridge.serialisation import load_ridge_model


def open_base_package(name: str) -> ModelPackage:
    """Open a base model's package. Only its weights are used, so its plugins never run."""
    return open_model_package(name, allow_code=True)


def load_base_model(config: ExperimentConfig, corpus: Corpus) -> RidgeModel | None:
    """Load and validate the model that `ridge.start_from` names, or return None if it is unset."""
    if not (name := config.ridge.start_from):
        return None
    package = open_base_package(name)
    if package.metadata.system != config.system:
        raise VoiceqaError(
            f"ridge.start_from must be a ridge model, but {name} is a {package.metadata.system}; "
            f"to score it, set `packed_model: {name}`"
        )
    settings = PooledFeatureSettings.from_features(config.features)
    base_settings = package.read_settings(PooledFeatureSettings)
    if _get_feature_signature(base_settings) != _get_feature_signature(settings):
        raise VoiceqaError(
            f"to start from the model {name}, features.summaries must have the blocks, encoders, "
            f"layers and revisions in {package.weights_path.with_name('model.json')}"
        )
    if hash_plugin_files(settings.blocks) != package.metadata.code:
        raise VoiceqaError(
            f"the plugins in local/ differ from those of the model {name}; copy the model's local/"
        )
    model = load_ridge_model(package.weights_path)
    for scale, (low, high) in get_target_ranges(config, corpus).items():
        if not config.ridge.adapt and model.scales.get(scale) != (low, high):
            raise VoiceqaError(
                f"the model {name} doesn't rate {scale} from {low:g} to {high:g}, so it can be "
                f"adapted to that but not scored on it; its scales are {', '.join(model.scales)}"
            )
    return model


def _get_feature_signature(settings: PooledFeatureSettings) -> object:
    """Return the settings that must match between a base model and its adaptation.

    A revision identifies an encoder's weights at any path, and int8 barely changes a rating.
    """
    encoders = [
        [(encoder.revision, encoder.layers) for encoder in task_encoders]
        for task_encoders in (settings.speech, settings.vowel)
    ]
    return settings.blocks, encoders
