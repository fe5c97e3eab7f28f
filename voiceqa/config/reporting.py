"""The settings of conf/data.yaml that change only stage 6's report, and never a model."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, PositiveInt, Tag, model_validator

from voiceqa.config.loading import Settings

Columns = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    Field(min_length=1),
]


class FeatureTableConfig(Settings):
    """A baseline that is fitted on a user's table of features."""

    table: str  # a path, absolute or relative to the recipe
    id_column: str
    # No default: a lab's table often holds ratings or diagnoses too, which would leak the label.
    columns: Columns  # `*` in a name matches any text
    exclude: tuple[str, ...] = ()
    ids: Literal["visit", "patient"] = "visit"  # what `id_column` identifies
    sheet: str | None = None
    title: str | None = None  # by default, the table's file name
    max_features: PositiveInt | None = None


def _get_baseline_type(content: object) -> str:
    return "table" if isinstance(content, dict | FeatureTableConfig) else "columns"


BaselineConfig = Annotated[
    Annotated[Columns, Tag("columns")] | Annotated[FeatureTableConfig, Tag("table")],
    Discriminator(_get_baseline_type),
]


class GroupingConfig(Settings):
    """A column of visits.csv to break the scores down by. A string is short for `column`."""

    column: str
    edges: tuple[float, ...] = ()  # between the bins of a numeric column; closed on the left

    @model_validator(mode="before")
    @classmethod
    def _expand_column_name(cls, content: Any) -> Any:
        return {"column": content} if isinstance(content, str) else content

    @model_validator(mode="after")
    def _check_edges(self) -> Self:
        if list(self.edges) != sorted(set(self.edges)):
            raise ValueError(f"edges must be strictly increasing, got {list(self.edges)}")
        return self
