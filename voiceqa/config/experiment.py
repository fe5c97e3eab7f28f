"""An experiment's config. Every key is explained in docs/configuration.md."""

from typing import Any, Self

from pydantic import Field, NonNegativeInt
from pydantic import model_validator as validator

from voiceqa.config.evaluation import EvaluationConfig
from voiceqa.config.features import FeaturesConfig
from voiceqa.config.loading import Settings
from voiceqa.config.network import CLASS_LOSSES, RATING_LOSSES, ModelConfig, TrainingConfig
from voiceqa.config.ridge import ControlsConfig, RidgeConfig

# The sections that each system reads.
SECTIONS_BY_SYSTEM = {
    "network": ("model", "training"),
    "ridge": ("ridge", "controls"),
    "packed": (),
}


class ClassesConfig(Settings):
    names: tuple[str, ...] = Field(min_length=2)
    # Bin edges; a rating on an edge is in the lower class. A categorical scale needs none.
    edges: tuple[float, ...] | None = None

    @property
    def bin_edges(self) -> tuple[float, ...]:
        """`edges`, or the midpoints between the class indices that a categorical scale stores."""
        return self.edges or tuple(index + 0.5 for index in range(len(self.names) - 1))

    @validator(mode="after")
    def _check_edges(self) -> Self:
        if len(set(self.names)) < len(self.names):
            raise ValueError(f"names must be unique, got {list(self.names)}")
        edges = list(self.bin_edges)
        if len(edges) != len(self.names) - 1 or edges != sorted(set(edges)):
            raise ValueError(
                f"edges must be strictly increasing, with len(names) - 1 = {len(self.names) - 1} "
                f"values; got {edges}"
            )
        return self


class ExperimentConfig(Settings):
    seed: NonNegativeInt = 0
    subsets: tuple[str, ...] | None = None  # one model for each; by default, all
    scales: tuple[str, ...] = Field(("grade",), min_length=1)
    classes: ClassesConfig | None = None
    features: FeaturesConfig = FeaturesConfig()
    model: ModelConfig = ModelConfig()
    training: TrainingConfig = TrainingConfig()
    ridge: RidgeConfig = RidgeConfig()
    controls: tuple[ControlsConfig, ...] = ()
    evaluation: EvaluationConfig = EvaluationConfig()
    packed_model: str | None = None  # evaluated unchanged, without training
    allow_code: bool = False  # allows that model's plugins to run

    @property
    def system(self) -> str:
        """The name of the model's family. It is decided here and nowhere else."""
        return "packed" if self.packed_model else "ridge" if self.features.summaries else "network"

    @property
    def is_stochastic(self) -> bool:
        """Whether another seed would give another model on the same patients."""
        return "training" in SECTIONS_BY_SYSTEM[self.system]

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the model's outputs: the scales, or the class probabilities."""
        return tuple(f"p_{name}" for name in self.classes.names) if self.classes else self.scales

    @validator(mode="before")
    @classmethod
    def _default_to_kfold_for_packed_model(cls, content: Any) -> Any:
        """A packed model needs no training split, so k-fold evaluates it on every patient."""
        if isinstance(content, dict) and content.get("packed_model"):
            return {"evaluation": {"protocol": "kfold"}} | content
        return content

    @validator(mode="after")
    def _check_training(self) -> Self:
        loss = self.training.loss
        if "training" in SECTIONS_BY_SYSTEM[self.system]:
            if self.classes and loss in RATING_LOSSES:
                raise ValueError(
                    f"with `classes`, training.loss must be one of {', '.join(CLASS_LOSSES)}; "
                    f"got {loss}"
                )
            if not self.classes and loss in CLASS_LOSSES:
                raise ValueError(
                    f"without `classes`, training.loss must be one of {', '.join(RATING_LOSSES)}; "
                    f"got {loss}"
                )
        if self.classes and self.model.sigmoid:
            raise ValueError("model.sigmoid must be false with `classes`")
        if loss == "ccc" and self.training.batch_size < 4:
            raise ValueError(
                f"training.batch_size must be >= 4 with the loss ccc, "
                f"got {self.training.batch_size}"
            )
        for feature_type, encoder in self.features.encoders.items():
            if encoder.int8 and self.training.encoders == "fine_tuned":
                raise ValueError(
                    f"features.{feature_type}.int8 must be false with training.encoders: fine_tuned"
                )
        return self

    @validator(mode="after")
    def _check_sections(self) -> Self:
        if not self.packed_model:
            for name in sorted(_get_unused_sections(self.system)):
                if getattr(self, name) != type(self).model_fields[name].default:
                    condition = "with" if self.features.summaries else "without"
                    raise ValueError(f"`{name}` can't be set {condition} `features.summaries`")
        if not (self.ridge.adapt or self.ridge.start_from):
            raise ValueError("`ridge.adapt: false` requires a model in `ridge.start_from`")
        return self

    @validator(mode="after")
    def _check_scales(self) -> Self:
        if self.classes and len(self.scales) > 1:
            raise ValueError(f"scales must have one item with `classes`, got {list(self.scales)}")
        if len(set(self.scales)) < len(self.scales):
            raise ValueError(f"scales must be unique, got {list(self.scales)}")
        return self


def drop_unused_sections(stored_config: dict[str, Any], system: str) -> dict[str, Any]:
    """Drop the sections that `system` doesn't read, whose defaults may have changed."""
    unused_sections = _get_unused_sections(system)
    return {name: value for name, value in stored_config.items() if name not in unused_sections}


def _get_unused_sections(system: str) -> set[str]:
    return set().union(*SECTIONS_BY_SYSTEM.values()) - set(SECTIONS_BY_SYSTEM[system])
