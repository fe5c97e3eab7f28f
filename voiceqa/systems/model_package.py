"""A model package: a directory with model.json, weights.safetensors and MODEL_CARD.md."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from voiceqa.config.loading import Settings, validate_settings
from voiceqa.errors import VoiceqaError
from voiceqa.files import file_sha256, read_versioned_json
from voiceqa.hub import HUB_PREFIX, download_model

FORMAT_VERSION = 2
BUNDLED_MODEL_DIRECTORY = Path(__file__).parents[1] / "models" / "bundled"
MODEL_METADATA_FILE = "model.json"
MODEL_WEIGHTS_FILE = "weights.safetensors"
MODEL_CARD_FILE = "MODEL_CARD.md"


class ReferenceRanges(Settings):
    """The middle 90% of the ratings and measures of a corpus's reference speakers."""

    title: str  # such as "speakers without a voice complaint"
    speakers: int
    # By scale or measure, and then under `all`, or under each sex where they differ.
    ranges: dict[str, dict[str, tuple[float, float]]]


class ModelMetadata(Settings):
    """The content of model.json: what inference needs. The field names are stored keys."""

    name: str
    corpus: str
    system: str
    settings: dict[str, Any]  # of that system's predictor
    ranges: dict[str, tuple[float, float]]  # by scale, the leading scale first
    classes: tuple[str, ...]  # of the one scale, in a model of classes
    # By input type and output: the 90% quantile of the difference between two repetitions.
    variation: dict[str, dict[str, float]]
    percentiles: tuple[float, ...]  # of the corpus's labels, on the first scale
    weights_sha256: str
    edges: tuple[float, ...] = ()  # where the classes are a binned rating
    typical: ReferenceRanges | None = None
    audio_fingerprints: tuple[str, ...] = ()  # of the training audio, sorted and anonymous
    code: dict[str, str] = {}  # noqa: RUF012 (each Python file that it needs, with its SHA-256)

    @property
    def label(self) -> str:
        """The name by which results cite the model."""
        return f"{self.name} ({self.weights_sha256[:8]})"

    @property
    def scales(self) -> tuple[str, ...]:
        return tuple(self.ranges)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the model's outputs: the scales, or one probability per class."""
        return tuple(f"p_{name}" for name in self.classes) or self.scales


@dataclass(frozen=True)
class ModelPackage:
    metadata: ModelMetadata
    weights_path: Path
    code_root: Path | None  # the parent of its local/, if it has plugins and `allow_code` is set

    def read_settings[S: Settings](self, settings_class: type[S]) -> S:
        """Validate and return the settings of the model's predictor."""
        return validate_settings(
            settings_class, self.metadata.settings, self.weights_path.with_name(MODEL_METADATA_FILE)
        )


def open_model_package(model: str | Path, *, allow_code: bool = False) -> ModelPackage:
    """Open a model package, and verify the checksums of its files.

    Args:
        model: A directory, `bundled`, or `hf://OWNER/NAME[@REVISION]`.
        allow_code: Whether the package may contain Python plugins.

    Raises:
        VoiceqaError: The package is missing or corrupt, or has plugins without `allow_code`.
    """
    directory = BUNDLED_MODEL_DIRECTORY if model == "bundled" else Path(model)
    is_on_hub = isinstance(model, str) and model.startswith(HUB_PREFIX)
    if is_on_hub:
        directory = download_model(str(model), [MODEL_METADATA_FILE, MODEL_WEIGHTS_FILE])
    metadata_path = directory / MODEL_METADATA_FILE
    weights_path = directory / MODEL_WEIGHTS_FILE
    if not (metadata_path.exists() and weights_path.exists()):
        message = f"{directory} is not a packed model; stage 7 writes exp/<name>/model"
        if re.fullmatch(r"[\w-]+/[\w.-]+", str(model)) and not directory.parent.exists():
            message += f". For a model on Hugging Face, write {HUB_PREFIX}{model}"
        raise VoiceqaError(message)

    content = read_versioned_json(metadata_path, FORMAT_VERSION, {1: _migrate_version_1})
    metadata = validate_settings(ModelMetadata, content, metadata_path)
    if metadata.code and not allow_code:
        raise VoiceqaError(
            f"the model {model} contains Python code ({', '.join(metadata.code)}), which would "
            "run with your permissions; if you trust it, add --allow_code (in Python or in a "
            "config, set allow_code)"
        )
    if is_on_hub and metadata.code:
        download_model(f"{str(model).partition('@')[0]}@{directory.name}", [*metadata.code])
    checksums = {MODEL_WEIGHTS_FILE: metadata.weights_sha256} | metadata.code
    for file_name, checksum in checksums.items():
        path = directory / file_name
        if not path.is_file() or file_sha256(path) != checksum:
            raise VoiceqaError(
                f"{path} doesn't belong to {metadata_path} (missing file or checksum mismatch); "
                "copy or pack the model again"
            )
    return ModelPackage(metadata, weights_path, directory if metadata.code else None)


def _migrate_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Convert model.json from version 1, which stored the experiment's whole config."""
    config = content["config"]
    if summaries := config["features"]["summaries"]:
        system = "ridge"
        settings = {task: summaries[task] for task in ("speech", "vowel")}
        settings["blocks"] = ["activations", "periodicity"]
    else:
        system = "network"
        settings = {key: content[key] for key in ("subset", "seed", "margins")}
        settings |= {key: config[key] for key in ("features", "model")}
        settings["is_fine_tuned"] = config["training"]["encoders"] == "fine_tuned"
    unchanged_keys = ("name", "corpus", "ranges", "variation", "percentiles", "weights_sha256")
    classes = config["classes"]["names"] if config["classes"] else []
    migrated = {"system": system, "settings": settings, "classes": classes}
    return migrated | {key: content[key] for key in unchanged_keys}
