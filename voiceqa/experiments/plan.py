"""Expand run.sh's options into a list of experiments."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from voiceqa.config.data import DataConfig
from voiceqa.config.experiment import SECTIONS_BY_SYSTEM, ExperimentConfig
from voiceqa.config.loading import (
    RawConfig,
    format_suggestion,
    load_settings,
    merge_configs,
    read_yaml,
    validate_settings,
)
from voiceqa.config.overrides import apply_override
from voiceqa.config.tables import ResultTableConfig, TablesConfig
from voiceqa.errors import VoiceqaError
from voiceqa.experiments.experiment import Experiment, format_variant, join_name_parts
from voiceqa.files import write_text

CONF_DIR = Path("conf")
TABLES_PATH = CONF_DIR / "tables.yaml"
AS_PAPER_PATH = CONF_DIR / "as_paper.yaml"
DEFAULT_PATHS = {
    "data_conf": "conf/data.yaml",
    "datadir": "data",
    "dumpdir": "dump",
    "expdir": "exp",
}


@dataclass(frozen=True)
class ExperimentPlan:
    """The options of run.sh. Paths are relative to the recipe's directory."""

    conf: Path
    table: str  # comma-separated names from conf/tables.yaml; they replace `conf`
    as_paper: bool
    tag: str
    asr_model: str
    ssl_model: str
    set: str  # one KEY=VALUE a line
    seeds: str  # an integer, or ""
    data_conf: Path
    datadir: Path
    dumpdir: Path
    expdir: Path
    use_gpu: bool

    @property
    def data_options(self) -> dict[str, str]:
        """The options --data_conf, --datadir and --expdir, where they differ from the defaults."""
        paths = {name: str(getattr(self, name)) for name in DEFAULT_PATHS if name != "dumpdir"}
        return {name: path for name, path in paths.items() if path != DEFAULT_PATHS[name]}

    def claim_expdir(self) -> None:
        """Mark `expdir` as voiceqa's, unless stage 6 would overwrite another program's files."""
        marker_path = self.expdir / ".voiceqa"
        for name in ("RESULTS.md", "scores.csv", "scores_by_group.csv", "figures", "tables"):
            if (self.expdir / name).exists() and not marker_path.exists():
                raise VoiceqaError(
                    f"{self.expdir / name} was not written by voiceqa, and stage 6 would "
                    "overwrite it; change --expdir"
                )
        write_text(marker_path, "")

    @cached_property
    def data_config(self) -> DataConfig:
        return load_settings(DataConfig, self.data_conf)

    @cached_property
    def tables(self) -> dict[str, ResultTableConfig]:
        return load_settings(TablesConfig, TABLES_PATH).tables if TABLES_PATH.exists() else {}

    @cached_property
    def selected_tables(self) -> list[str]:
        if self.table and not self.tables:
            raise VoiceqaError(f"--table needs {TABLES_PATH}, and this recipe has none")
        valid_names = [
            name for name, table in self.tables.items() if table.as_paper or not self.as_paper
        ]
        names = valid_names if self.table == "all" else self.table.replace(",", " ").split()
        for name in names:
            if name not in self.tables:
                suggestion = format_suggestion(name, [*self.tables, "all"])
                raise VoiceqaError(f"{TABLES_PATH} has no table {suggestion}")
            if name not in valid_names:
                raise VoiceqaError(f"--as_paper would make all rows of table {name} identical")
        return names

    @cached_property
    def experiments(self) -> list[Experiment]:
        if not re.fullmatch(r"(\w[\w.+ -]*)?", self.tag):
            raise VoiceqaError(f"--tag must be valid in a directory name, got '{self.tag}'")
        if not self.table:
            return self._expand_config(self.conf)
        experiments_by_name = {}
        for table in (self.tables[name] for name in self.selected_tables):
            for row in table.rows:
                for experiment in self._expand_config(CONF_DIR / row.conf):
                    if row.scale and row.scale not in experiment.config.scales:
                        raise VoiceqaError(f"{TABLES_PATH}: {row.conf} has no scale {row.scale}")
                    if table.has_subset(experiment.subset):
                        experiments_by_name[experiment.name] = experiment
        return list(experiments_by_name.values())

    def _expand_config(self, conf: Path) -> list[Experiment]:
        """Return one experiment for each subset of the config `conf`."""
        options = {"as_paper": ""} if self.as_paper else {}
        overrides = self.set.splitlines()
        if self.table and overrides:  # its rows differ, so each gets only the keys that it reads
            row_config = load_experiment_config(conf, options)
            overrides = [line for line in overrides if _is_override_applicable(row_config, line)]
        if overrides:
            options["set"] = "\n".join(overrides)
        config = load_experiment_config(conf, options)
        valid_subsets = [subset.name for subset in self.data_config.subsets]
        subsets = config.subsets or valid_subsets
        if unknown_subsets := [subset for subset in subsets if subset not in valid_subsets]:
            suggestion = format_suggestion(unknown_subsets[0], valid_subsets)
            raise VoiceqaError(f"{conf}: {self.data_conf} has no subset {suggestion}")

        if self.tag:
            options["tag"] = self.tag
        if self.seeds and config.is_stochastic:
            options["seeds"] = self.seeds
        for feature_type, model in (("asr", self.asr_model), ("ssl", self.ssl_model)):
            if model and feature_type in config.features.encoders:
                options[f"{feature_type}_model"] = model
            elif model and not self.table:
                raise VoiceqaError(
                    f"--{feature_type}_model is given, but {conf} has no features.{feature_type}"
                )
        return [
            Experiment(
                self.expdir / join_name_parts(conf.stem, format_variant(options), subset),
                subset,
                config,
                os.path.relpath(conf),
                options | self.data_options,
            )
            for subset in subsets
        ]


def load_experiment_config(conf: Path, options: dict[str, str]) -> ExperimentConfig:
    """Read the config `conf`, and apply `as_paper` and `set` if they are among `options`."""
    content = read_yaml(conf)
    if "as_paper" in options:
        content = _apply_as_paper(content)
    for override in options.get("set", "").splitlines():
        content = apply_override(content, override)
    source = f"{conf} with --set" if "set" in options else conf
    return validate_settings(ExperimentConfig, content, source)


def _is_override_applicable(config: ExperimentConfig, override: str) -> bool:
    """False for a key of another system, or of an encoder that `config` doesn't use."""
    section, *subkeys = override.partition("=")[0].strip().split(".")
    if section == "features" and len(subkeys) > 1:
        # An unknown key is applicable, so that validation reports it.
        return getattr(config.features, subkeys[0], True) is not None
    is_system_section = any(section in sections for sections in SECTIONS_BY_SYSTEM.values())
    return not is_system_section or section in SECTIONS_BY_SYSTEM[config.system]


def _apply_as_paper(content: RawConfig) -> RawConfig:
    """Merge conf/as_paper.yaml over a config, without adding an encoder that it doesn't use."""
    overrides = read_yaml(AS_PAPER_PATH)
    used_features = content.get("features", {})
    features = {
        feature_type: value
        for feature_type, value in overrides.get("features", {}).items()
        if used_features.get(feature_type)
    }
    return merge_configs(content, {**overrides, "features": features})
