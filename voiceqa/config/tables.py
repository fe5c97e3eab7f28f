"""conf/tables.yaml: the tables that `run.sh --table` writes, with the paper's results."""

from typing import Literal, Self

from pydantic import model_validator

from voiceqa.config.loading import Settings

FigureType = Literal["scatter", "confusion", "roc", "cases", "curves", "layer_weights"]
# For each subset, the paper's values in the order of the table's cells.
PaperResults = dict[str, tuple[float, ...]]


class ResultRowConfig(Settings):
    label: str
    conf: str  # relative to tables.yaml
    scale: str | None = None  # by default, the config's first
    paper: PaperResults = {}  # noqa: RUF012 (pydantic copies defaults)
    paper_icc: float | None = None


class ResultTableConfig(Settings):
    title: str
    note: str = ""
    layout: Literal["sizes", "scores", "classes", "intervals"] = "scores"
    metrics: tuple[Literal["mse", "pcc", "srcc"], ...] = ("mse", "pcc", "srcc")
    spread: bool = False  # adds the SD of the squared errors to each MSE
    subsets: tuple[str, ...] | None = None  # by default, all
    as_paper: bool = True  # false if --as_paper overrides the keys in which the rows differ
    rows: tuple[ResultRowConfig, ...] = ()
    main_row: int = 0  # index of the row that the others are compared with; -1 is the last
    paper: PaperResults = {}  # noqa: RUF012
    figures: tuple[FigureType, ...] = ()

    @model_validator(mode="after")
    def _check_main_row(self) -> Self:
        if self.rows and not -len(self.rows) <= self.main_row < len(self.rows):
            raise ValueError(
                f"main_row must be an index into the {len(self.rows)} rows, got {self.main_row}"
            )
        return self

    def has_subset(self, subset: str) -> bool:
        """Whether the table has columns for a subset."""
        return self.subsets is None or subset in self.subsets


class TablesConfig(Settings):
    tables: dict[str, ResultTableConfig] = {}  # noqa: RUF012
