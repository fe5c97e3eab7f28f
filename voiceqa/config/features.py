"""The `features` section of an experiment's config."""

from collections.abc import Callable
from typing import Literal, Self

from pydantic import model_validator as validator

from voiceqa.config.encoders import EncoderConfig, WhisperEncoderConfig
from voiceqa.config.loading import Settings
from voiceqa.config.ridge import PooledFeaturesConfig

type Precision = Literal["auto", "float32", "bfloat16"]


class FeaturesConfig(Settings):
    asr: WhisperEncoderConfig | None = None
    ssl: EncoderConfig | None = None
    mel: bool = True
    # What is read from each layer: its output, or the activations in its feed-forward network.
    activations: Literal["hidden", "ffn"] = "hidden"
    # These statistics over time replace an utterance's frames, concatenated as a single frame.
    pooling: tuple[Literal["mean", "std"], ...] = ()
    # Of matrix products in stages 3 and 4. `auto` is bfloat16 on a device that supports it.
    precision: Precision = "auto"
    compress: bool = True
    summaries: PooledFeaturesConfig | None = None

    @property
    def encoders(self) -> dict[str, EncoderConfig]:
        encoders = {"asr": self.asr, "ssl": self.ssl}
        return {feature_type: encoder for feature_type, encoder in encoders.items() if encoder}

    @property
    def layers(self) -> dict[str, tuple[int, ...]]:
        """The layers of each feature type in use; the mel spectrogram is a single layer 0."""
        layers = {feature_type: encoder.layers for feature_type, encoder in self.encoders.items()}
        return {**layers, "mel": (0,)} if self.mel else layers

    @property
    def all_encoders(self) -> list[EncoderConfig]:
        """Every encoder that these features use, in whichever role."""
        by_task = self.summaries.encoders.values() if self.summaries else ()
        return [*self.encoders.values(), *(encoder for encoders in by_task for encoder in encoders)]

    def map_encoders(self, transform: Callable[[str, EncoderConfig], EncoderConfig]) -> Self:
        """Return a copy with every encoder changed. `transform` also gets the encoder's key."""
        updates: dict[str, object] = {
            key: transform(key, encoder) for key, encoder in self.encoders.items()
        }
        if self.summaries:
            by_task = {
                task: tuple(transform("summaries", encoder) for encoder in encoders)
                for task, encoders in self.summaries.encoders.items()
            }
            updates["summaries"] = self.summaries.model_copy(update=by_task)
        return self.model_copy(update=updates)

    @validator(mode="after")
    def _check_feature_types(self) -> Self:
        if bool(self.layers) == bool(self.summaries):
            actual = ", ".join([*self.layers, "summaries"]) if self.summaries else "none"
            raise ValueError(
                f"expected at least one of asr, ssl and mel, or else summaries alone; got {actual}"
            )
        for feature_type, encoder in self.encoders.items():
            if encoder.int8 and self.activations == "ffn":
                raise ValueError(f"{feature_type}.int8 must be false with activations: ffn")
        return self
