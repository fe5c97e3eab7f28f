"""The settings of a network: the `model` and `training` sections."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, NonNegativeInt, PositiveFloat, PositiveInt
from pydantic import model_validator as validator

from voiceqa.config.loading import Settings, format_suggestion
from voiceqa.plugins import PLUGIN_SPEC_FORMAT, is_plugin_spec

HEADS = ("adapter_lstm", "pooled_linear", "pooled_ffnet", "linear_probe")
RATING_LOSSES = ("mae", "mse", "ccc")
CLASS_LOSSES = ("scdw_ce", "cross_entropy", "ordinal")


def _make_name_validator(*builtin_names: str) -> AfterValidator:
    """Return a validator that accepts one of `builtin_names`, or a plugin spec."""

    def check_name(name: str) -> str:
        if name not in builtin_names and not is_plugin_spec(name):
            raise ValueError(
                f"there is no {format_suggestion(name, [*builtin_names])}; "
                f"a plugin is specified as {PLUGIN_SPEC_FORMAT}"
            )
        return name

    return AfterValidator(check_name)


class ModelConfig(Settings):
    head: Annotated[str, _make_name_validator(*HEADS)] = "adapter_lstm"
    adapter_size: PositiveInt = 120
    lstm_size: PositiveInt = 16
    ffnet_size: PositiveInt = 128
    options: dict[str, JsonValue] = {}  # noqa: RUF012 (pydantic copies defaults); for a plugin head
    dropout: float = Field(default=0, ge=0, lt=1)
    standardise: bool = True
    sigmoid: bool = False  # squashes each rating into the range of its training labels
    clip: bool = True

    @validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.options and self.head in HEADS:
            raise ValueError(f"options requires a plugin as the head, got {self.head}")
        if self.sigmoid and not self.standardise:
            raise ValueError("sigmoid requires standardise: true")
        return self


class TrainingConfig(Settings):
    encoders: Literal["cached", "frozen", "fine_tuned"] = "cached"
    loss: Annotated[str, _make_name_validator(*RATING_LOSSES, *CLASS_LOSSES)] = "mae"
    # None trains all of a fine-tuned encoder, and 0 freezes its convolutions alone.
    frozen_layers: NonNegativeInt | None = None
    optimiser: Literal["adam", "adamw", "sgd"] = "adam"
    learning_rate: PositiveFloat = 1e-3
    encoder_learning_rate: PositiveFloat | None = None
    momentum: float = Field(default=0.9, ge=0, lt=1)
    weight_decay: float = Field(default=0, ge=0)
    max_gradient_norm: PositiveFloat | None = None
    schedule: Literal["plateau", "cosine"] = "plateau"
    warmup_epochs: float = Field(default=0, ge=0)
    batch_size: PositiveInt = 8
    micro_batch_size: PositiveInt | None = None  # gradients accumulate over a batch's micro-batches
    max_epochs: PositiveInt = 30
    halve_after_epochs: PositiveInt = 4
    stop_after_epochs: PositiveInt = 8
    average_epochs: PositiveFloat | None = None
    crop_seconds: float | None = Field(default=None, ge=0.1)
    crop_waveforms: bool = False  # crop before the encoders instead of after them
    # Each epoch plays an utterance at one of these speeds, drawn at random.
    speed_factors: tuple[Annotated[float, Field(ge=0.5, le=2)], ...] = Field(
        default=(1,), min_length=1
    )
    balance_classes: bool = False
    # Floating-point summation order depends on the thread count, and so does the trained model.
    threads: PositiveInt | None = 1

    @property
    def is_extendable(self) -> bool:
        """Whether raising `max_epochs` keeps the learning rates of the earlier epochs."""
        return self.schedule == "plateau"

    @property
    def effective_micro_batch_size(self) -> int:
        """The number of utterances in one forward and backward pass.

        Fine-tuned encoders hold up to gigabytes of activations per utterance, so they default to
        1, unless the loss may depend on the whole batch: `ccc`, or a plugin.
        """
        is_loss_separable = self.loss in {*RATING_LOSSES, *CLASS_LOSSES} - {"ccc"}
        default = 1 if self.encoders == "fine_tuned" and is_loss_separable else self.batch_size
        return self.micro_batch_size or default

    @validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.crop_waveforms and self.encoders == "cached":
            raise ValueError("crop_waveforms requires encoders: frozen or fine_tuned, got cached")
        if self.frozen_layers is not None and self.encoders != "fine_tuned":
            raise ValueError(f"frozen_layers requires encoders: fine_tuned, got {self.encoders}")
        if self.schedule == "cosine" and self.warmup_epochs >= self.max_epochs:
            raise ValueError(
                f"warmup_epochs must be < max_epochs = {self.max_epochs}, "
                f"got {self.warmup_epochs:g}"
            )
        if self.loss == "ccc" and self.micro_batch_size:
            raise ValueError(
                "micro_batch_size must be null with the loss ccc, which is computed over a whole "
                f"batch; got {self.micro_batch_size}"
            )
        return self
