"""Match finished experiments with the rows of conf/tables.yaml."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from voiceqa.config.tables import FigureType, ResultRowConfig, ResultTableConfig
from voiceqa.experiments.plan import CONF_DIR
from voiceqa.scoring.results import ExperimentResult

type SubsetTitles = dict[str, str]  # by subset name


@dataclass(frozen=True)
class ResultRow:
    """A row of conf/tables.yaml, with its finished experiments."""

    config: ResultRowConfig
    results: dict[str, ExperimentResult]  # by subset

    @property
    def label(self) -> str:
        return self.config.label

    @property
    def scale(self) -> str:
        return self.config.scale or next(iter(self.results.values())).config.scales[0]


@dataclass(frozen=True)
class ReportSection:
    """A table of conf/tables.yaml, with the rows that have results."""

    name: str  # the stem of its figure and LaTeX files
    table: ResultTableConfig
    result_rows: list[ResultRow]
    options: dict[str, str]  # of the run.sh command that reproduces it

    @property
    def primary_row(self) -> ResultRow:
        """The row that the others are compared with: `main_row` if finished, else the first."""
        config = self.table.rows[self.table.main_row]
        return next((row for row in self.result_rows if row.config == config), self.result_rows[0])

    @property
    def subsets(self) -> list[str]:
        return sorted({subset for row in self.result_rows for subset in row.results})

    @property
    def results(self) -> list[ExperimentResult]:
        """The distinct results, in row order."""
        return list(
            dict.fromkeys(result for row in self.result_rows for result in row.results.values())
        )

    @property
    def has_mixed_options(self) -> bool:
        """Whether the rows differ in encoders, --seeds or --set, and so need several commands."""
        network_options = {
            (result.experiment.seed_count, result.experiment.options.get("set"))
            for result in self.results
            if result.config.is_stochastic
        }
        return len(network_options) > 1 or any(
            encoder.model != self.options.get(f"{encoder_type}_model", encoder.model)
            for result in self.results
            for encoder_type, encoder in result.config.features.encoders.items()
        )


def iter_sections(
    tables: dict[str, ResultTableConfig], results: list[ExperimentResult]
) -> Iterator[ReportSection]:
    """For each variant, yield a section per table with results, then one per remaining config."""
    for variant in sorted({result.experiment.variant for result in results}):
        variant_results = [result for result in results if result.experiment.variant == variant]
        remaining_paths = {Path(result.experiment.conf) for result in variant_results}
        for name, table in tables.items():
            rows = _match_rows(table, variant_results)
            config_paths = {CONF_DIR / row.config.conf for row in rows}
            is_complete = 0 < len(rows) == len(table.rows)
            # An incomplete table is omitted if it would only repeat rows of earlier tables.
            if is_complete or config_paths & remaining_paths:
                remaining_paths -= config_paths
                yield _build_section(f"table_{name}", variant, table, rows, {"table": name})
        for path in sorted(remaining_paths):
            yield _build_default_section(path, variant, _select_results(variant_results, path))


def _match_rows(table: ResultTableConfig, results: list[ExperimentResult]) -> list[ResultRow]:
    results = [result for result in results if table.has_subset(result.experiment.subset)]
    rows = [ResultRow(row, _select_results(results, CONF_DIR / row.conf)) for row in table.rows]
    return [row for row in rows if row.results]


def _select_results(
    results: list[ExperimentResult], config_path: Path
) -> dict[str, ExperimentResult]:
    """Return the results of one config file, by subset."""
    return {
        result.experiment.subset: result
        for result in results
        if Path(result.experiment.conf) == config_path
    }


def _build_default_section(
    config_path: Path, variant: str, results: dict[str, ExperimentResult]
) -> ReportSection:
    """Build the section of a config that is in no table: a row per scale, and every figure."""
    config = next(iter(results.values())).config
    row_configs = tuple(
        ResultRowConfig(label=f"{config_path.stem}, {scale}", conf=config_path.name, scale=scale)
        for scale in config.scales
    )
    table = ResultTableConfig(
        title=config_path.name,
        layout="classes" if config.classes else "scores",
        rows=row_configs,
        figures=get_args(FigureType),
    )
    rows = [ResultRow(row_config, results) for row_config in row_configs]
    return _build_section(config_path.stem, variant, table, rows, {"conf": str(config_path)})


def _build_section(
    name: str,
    variant: str,
    table: ResultTableConfig,
    rows: list[ResultRow],
    options: dict[str, str],
) -> ReportSection:
    for row in rows:
        for result in row.results.values():
            options = options | result.experiment.options
    if variant:
        name = f"{name}_{variant}"
        table = table.model_copy(update={"title": f"{table.title} ({variant})"})
    return ReportSection(name, table, rows, options)
