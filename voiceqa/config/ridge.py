"""The settings of the default model: its features, its fit and its control speakers."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from pydantic import model_validator as validator

from voiceqa.config.encoders import EncoderConfig
from voiceqa.config.loading import Settings

DEFAULT_BLOCKS = ("activations", "periodicity")


class PooledFeaturesConfig(Settings):
    """The default model's features, which replace `asr`, `ssl` and `mel`."""

    blocks: tuple[str, ...] = Field(DEFAULT_BLOCKS, min_length=1)
    speech: tuple[EncoderConfig, ...] = ()
    vowel: tuple[EncoderConfig, ...] = ()
    vowels: tuple[Literal["a", "i", "u", "e", "o", "vowel"], ...] = Field(("a",), min_length=1)
    copies: NonNegativeInt = 6
    excerpts: NonNegativeInt | None = None  # by default, half as many as copies
    distortions: NonNegativeInt = 0  # strongly degraded crops, which teach the model what to reject
    test_conditions: bool = False
    conditions_per_visit: PositiveInt | None = None  # of the test conditions; by default, all
    # Directories, or `$NAME` for a variable of db.sh.
    rooms: str = ""
    noises: str = ""
    test_rooms: str = ""
    # Filled in with the encoders' revisions.
    cache_version: int | None = None
    augmentation_key: str = ""
    test_rooms_key: str = ""
    code_key: str = ""  # hash of the plugin blocks' source

    @validator(mode="after")
    def _check_encoders(self) -> Self:
        if "activations" in self.blocks and not (self.speech and self.vowel):
            raise ValueError(
                "the block `activations` requires encoders in both `speech` and `vowel`, "
                f"got {len(self.speech)} and {len(self.vowel)}"
            )
        return self

    @property
    def encoders(self) -> dict[str, tuple[EncoderConfig, ...]]:
        return {"speech": self.speech, "vowel": self.vowel}


class RidgeConfig(Settings):
    """The default model's settings, which replace `model` and `training`."""

    invariance: PositiveFloat = 3
    vowel_invariance: PositiveFloat = 4
    # Of a second fit, which takes over in reverberant recordings. None fits only one.
    reverberant_invariance: PositiveFloat | None = 30
    excerpt_invariance: PositiveFloat = 0.1
    vowel_weight: PositiveFloat = 0.1
    periodicity_weight: PositiveFloat = 0.1
    block_weights: dict[str, PositiveFloat] = {}  # noqa: RUF012 (pydantic copies defaults)
    correction_penalty: PositiveFloat = 5
    control_weight: float = Field(default=0.04, gt=0, lt=1)
    standardise_on_controls: bool = False  # for speech; the folds then share its kernel
    two_sided_intervals: bool = True
    start_from: str | None = None  # `bundled`, or a packed model's directory
    adapt: bool = True  # false evaluates that model unchanged


class ControlsConfig(Settings):
    """A corpus of unrated control speakers."""

    name: str = Field(pattern=r"^\w+$")  # read by local/<name>.py, if there is one
    source: str  # an audio or Kaldi data directory, or `$NAME` for a variable of db.sh
