"""conf/corpus.yaml: how stage 1 reads a directory of recordings and its rating tables."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, FiniteFloat, PositiveInt, model_validator

from voiceqa.config.loading import Settings, format_suggestion
from voiceqa.text import normalise

# The other columns of predictions and assessments.
RESERVED_COLUMNS = (
    *("utterance", "visit", "patient", "repeat", "seed", "condition", "heard"),
    *("file", "status", "tasks", "grbas"),
)

Column = Annotated[str, AfterValidator(normalise)]
Notation = Literal["GRBAS", "GIRBAS", "RBH"]
# What becomes of one patient id whose rows differ in sex, class or site.
SharedIdPolicy = Literal["error", "warn", "split", "merge"]


class ColumnsConfig(Settings):
    """The columns that identify a row."""

    file: Column | None = None
    patient: Column | None = None
    visit: Column | None = None
    rater: Column | None = None
    trial: Column | None = None
    site: Column | None = None
    scale: Column | None = None
    task: Column | None = None


class CellsConfig(Settings):
    """The attributes shared by all cells of a rating column. The others come from the row."""

    scale: str | None = None
    notation: Notation | None = None  # instead of `scale`, if a cell holds several ratings
    rater: str = ""
    trial: str = ""
    visit: str = ""
    file: Column | None = None  # the column that names their recordings


class RatingTableConfig(Settings):
    """One sheet or text file. Without `cells`, it holds only patient or recording metadata."""

    ratings: Path | None = None
    sheet: str | None = None
    header_rows: PositiveInt = 1
    columns: ColumnsConfig = ColumnsConfig()
    details: dict[str, Column] = {}  # noqa: RUF012 (pydantic copies defaults)
    files: dict[Column, str] = {}  # noqa: RUF012 (of several file columns, each one's visit or "")
    cells: dict[Column, CellsConfig] = {}  # noqa: RUF012
    # For each value of `columns.scale`, its scale, or null to skip those rows.
    scale_names: dict[Column, str | None] = {}  # noqa: RUF012


class ScaleConfig(Settings):
    column: Column | None = None  # shorthand for an entry in the first table's `cells`
    range: tuple[FiniteFloat, FiniteFloat] | None = None
    words: dict[Column, FiniteFloat] = {}  # noqa: RUF012 (the rating of each label)
    classes: tuple[str, ...] | None = Field(default=None, min_length=2)
    from_folders: bool = False  # a recording's class is its subdirectory of `audio`

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if (self.range is None) == (self.classes is None):
            actual = "both" if self.range else "neither"
            raise ValueError(f"exactly one of `range` and `classes` must be set, got {actual}")
        lower, upper = self.limits
        if self.range and lower >= upper:
            raise ValueError(f"range must be [min, max] with min < max, got [{lower:g}, {upper:g}]")
        if self.classes and len({*map(normalise, self.classes)}) < len(self.classes):
            raise ValueError(f"classes must be unique, ignoring case; got {list(self.classes)}")
        if self.from_folders and not self.classes:
            raise ValueError("from_folders requires the subdirectory names in `classes`")
        for word, rating in self.words.items():
            if not lower <= rating <= upper:
                raise ValueError(f"words.{word} must be in [{lower:g}, {upper:g}], got {rating:g}")
        return self

    @property
    def limits(self) -> tuple[float, float]:
        return self.range or (0, len(self.classes or ()) - 1)


class CorpusConfig(RatingTableConfig):
    """The corpus, whose top level also holds the keys of its first table."""

    name: str
    note: str = ""
    audio: Path
    segments: Path | None = None  # a table as `voiceqa segment` writes it
    more_tables: tuple[RatingTableConfig, ...] = ()
    scales: dict[str, ScaleConfig] = Field(min_length=1)
    renamed: dict[Column, str] = {}  # noqa: RUF012 (ids that are mistyped in the tables)
    skip_missing_audio: bool = False
    join_files: bool = False
    allow_commands: bool = False
    encoding: str | None = None  # of the text tables; detected by default
    shared_ids: SharedIdPolicy = "warn"

    @property
    def tables(self) -> list[RatingTableConfig]:
        return [table for table in (self, *self.more_tables) if table.ratings]

    def get_rating_columns(self, table: RatingTableConfig) -> list[tuple[str, CellsConfig]]:
        """List a table's columns of ratings. One column may serve two scales."""
        scales = self.scales.items() if table is self else ()
        shorthand_columns = [
            (scale.column, CellsConfig(scale=name)) for name, scale in scales if scale.column
        ]
        return [*shorthand_columns, *table.cells.items()]

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        for name in (*self.scales, *(name for table in self.tables for name in table.details)):
            if name in (*RESERVED_COLUMNS, "site"):
                raise ValueError(f"'{name}' is a reserved column name; rename that scale or detail")
        for table in self.tables:
            cell_scales = (cells.scale for cells in table.cells.values())
            for scale in (*table.scale_names.values(), *cell_scales):
                if scale and scale not in self.scales:
                    raise ValueError(f"`scales` has no {format_suggestion(scale, [*self.scales])}")
            for column, cells in self.get_rating_columns(table):
                if not (cells.scale or cells.notation or table.columns.scale):
                    raise ValueError(f"cells.{column} requires `scale` or `notation`")
                if not (cells.file or table.columns.file):
                    raise ValueError(f"{table.ratings} requires `columns.file`")
        return self
