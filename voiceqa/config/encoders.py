"""The settings of a pretrained encoder."""

from typing import Annotated

from pydantic import AfterValidator, Field, PositiveInt

from voiceqa.config.loading import Settings

_LayerNumbers = Annotated[
    tuple[PositiveInt, ...], AfterValidator(lambda layers: tuple(sorted(set(layers))))
]


class EncoderConfig(Settings):
    model: str  # a name on the Hugging Face hub, or a directory
    revision: str | None = None
    layers: _LayerNumbers = Field((7, 8, 9, 10, 11, 12), min_length=1)  # 1-based
    int8: bool = False


class WhisperEncoderConfig(EncoderConfig):
    padding_seconds: float = Field(default=0, ge=0)  # of silence after each utterance
    pad_to_30s: bool = False  # overrides `padding_seconds`

    @property
    def effective_padding_seconds(self) -> float:
        """The silence to append. The extractor stops at a total of 30 s."""
        return 30 if self.pad_to_30s else self.padding_seconds
