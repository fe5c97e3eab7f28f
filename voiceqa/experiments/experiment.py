"""An experiment (one config on one subset), and its record in exp/<name>/experiment.json."""

import platform
import shutil
import subprocess
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from voiceqa import __version__
from voiceqa.config.experiment import ExperimentConfig, drop_unused_sections
from voiceqa.config.features import FeaturesConfig
from voiceqa.config.loading import validate_settings
from voiceqa.experiments.migrations import MIGRATIONS
from voiceqa.files import read_versioned_json, write_versioned_json
from voiceqa.systems.registry import get_system

FORMAT_VERSION = 3
RECORD_FILENAME = "experiment.json"


@dataclass(frozen=True)
class Experiment:
    directory: Path
    subset: str
    config: ExperimentConfig  # with --as_paper and --set, without --asr_model and --ssl_model
    conf: str  # the config's path, relative to the recipe
    options: dict[str, str]  # the other options of run.sh that apply; a flag's value is ""

    @property
    def variant(self) -> str:
        """The suffix that distinguishes the runs of one config: `as_paper` and the tag."""
        return format_variant(self.options)

    @property
    def name(self) -> str:
        return self.directory.name

    @property
    def seed_count(self) -> int:
        """The number of models that are trained on each fold."""
        return int(self.options.get("seeds", 1))

    @property
    def seed_option(self) -> dict[str, str]:
        """`--seeds`, if it was given. It applies to later runs until it is given again."""
        return {name: value for name, value in self.options.items() if name == "seeds"}

    @property
    def features(self) -> FeaturesConfig:
        """The config's features, with the encoders of --asr_model and --ssl_model."""
        overridden_encoders = {}
        for feature_type, encoder in self.config.features.encoders.items():
            model = self.options.get(f"{feature_type}_model", encoder.model)
            if model != encoder.model:
                update = {"model": model, "revision": None}
                overridden_encoders[feature_type] = encoder.model_copy(update=update)
        return self.config.features.model_copy(update=overridden_encoders)

    @property
    def effective_config(self) -> ExperimentConfig:
        """The settings that determine the model; the list of `subsets` is not among them."""
        return self.config.model_copy(update={"features": self.features, "subsets": None})

    def pin_config(self) -> ExperimentConfig:
        """Download the encoders, and return the effective config with their current revisions."""
        features = get_system(self.config).pin_features(self.features)
        return self.effective_config.model_copy(update={"features": features})


@dataclass(frozen=True)
class ExperimentRecord:
    """An experiment whose training has started, with the inputs that its result depends on."""

    experiment: Experiment
    features: FeaturesConfig  # with pinned revisions
    user_keys: frozenset[str]  # the config's keys that the user set; the others are defaults
    data_key: str
    environment: dict[str, str]

    @property
    def config(self) -> ExperimentConfig:
        """The effective config, with the pinned features."""
        return self.experiment.effective_config.model_copy(update={"features": self.features})


def format_variant(options: dict[str, str]) -> str:
    """Return the part of an experiment's name that comes from --as_paper and --tag."""
    return join_name_parts("as_paper" if "as_paper" in options else "", options.get("tag", ""))


def join_name_parts(*parts: str) -> str:
    """Join the non-empty parts with underscores."""
    return "_".join(part for part in parts if part)


def write_record(record: ExperimentRecord) -> None:
    """Write an experiment's experiment.json."""
    experiment = record.experiment
    content = {
        "conf": experiment.conf,
        "options": experiment.options,
        "subset": experiment.subset,
        "config": drop_unused_sections(experiment.config.model_dump(), experiment.config.system),
        "user_keys": sorted(record.user_keys),
        "features": record.features.model_dump(),
        "data_key": record.data_key,
        "environment": record.environment,
    }
    write_versioned_json(experiment.directory / RECORD_FILENAME, FORMAT_VERSION, content)


def read_record(directory: Path) -> ExperimentRecord:
    """Read the experiment.json in `directory`, of this format version or an earlier one."""
    path = directory / RECORD_FILENAME
    content = read_versioned_json(path, FORMAT_VERSION, MIGRATIONS)
    config = validate_settings(ExperimentConfig, content["config"], path)
    return ExperimentRecord(
        Experiment(directory, content["subset"], config, content["conf"], content["options"]),
        features=validate_settings(FeaturesConfig, content["features"], path),
        user_keys=frozenset(content["user_keys"]),
        data_key=content["data_key"],
        environment=content["environment"],
    )


def find_record(directory: Path) -> ExperimentRecord | None:
    """Read the experiment.json in `directory`, or return None if there is none."""
    return read_record(directory) if (directory / RECORD_FILENAME).exists() else None


def collect_environment_info(*, use_gpu: bool) -> dict[str, str]:
    """Return the versions of voiceqa, Python and the libraries, and the device, for a record."""
    return {
        "voiceqa": __version__,
        "commit": _describe_commit() or "unknown",
        "Python": platform.python_version(),
        **{package: version(package) for package in ("torch", "transformers")},
        "device": "CUDA" if use_gpu else "CPU",
    }


def _describe_commit() -> str:
    checkout = Path(__file__).parents[2]
    if not ((checkout / ".git").exists() and shutil.which("git")):
        return ""
    command = ["git", "-C", str(checkout), "describe", "--always", "--dirty"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()
