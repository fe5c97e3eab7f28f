"""The inferred schema of one sheet, and the user's overrides of the inference."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from voiceqa.config.corpus import (
    CellsConfig,
    ColumnsConfig,
    RatingTableConfig,
    ScaleConfig,
    SharedIdPolicy,
)
from voiceqa.config.loading import format_suggestion
from voiceqa.data.scales import CAPEV, GRBAS
from voiceqa.data.tables.sheets import Sheet
from voiceqa.errors import VoiceqaError
from voiceqa.text import normalise, replace_control_characters

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SchemaOverrides:
    """The options that take precedence over schema inference."""

    columns: dict[str, str] = field(default_factory=dict)  # by role; "" if no column has the role
    scales: dict[str, tuple[float, float] | None] = field(default_factory=dict)  # None: infer range
    classes: dict[str, tuple[str, ...]] = field(default_factory=dict)  # (): infer the class names
    raters_of: str = ""  # the only scale of a table whose columns are named after the raters
    folder_classes: bool = False
    sheets: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    skip_missing_audio: bool = False
    join_files: bool = False
    allow_commands: bool = False
    encoding: str | None = None
    date_format: str = ""
    shared_ids: SharedIdPolicy = "error"

    @property
    def has_explicit_targets(self) -> bool:
        """Whether the user selected the targets to predict, so that no others are inferred."""
        return bool(self.scales or self.classes or self.folder_classes)

    def validate_names(self, sheets: Iterable[Sheet], scale_names: Collection[str] = ()) -> None:
        """Reject an override that names neither a column of `sheets` nor a scale."""
        columns = list(dict.fromkeys(column for sheet in sheets for column in sheet.columns))
        for name in (*self.scales, *self.classes, *map(normalise, self.columns.values())):
            if name and name not in columns and name not in scale_names:
                raise VoiceqaError(f"there is no column {format_suggestion(name, columns)}")


@dataclass
class TableSchema:
    """What each column of a sheet holds."""

    sheet: Sheet
    roles: dict[str, str]  # the column of each role, such as `file` or `patient`
    # Of the columns that name recordings or give dates, the visit in each header, or "".
    files: dict[str, str] = field(default_factory=dict)
    dates: dict[str, str] = field(default_factory=dict)
    cells: dict[str, CellsConfig] = field(default_factory=dict)  # by rating column
    scale_names: dict[str, str | None] = field(default_factory=dict)  # as in conf/corpus.yaml
    values_by_scale: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    specified_scales: dict[str, ScaleConfig] = field(default_factory=dict)  # by option or header
    class_scales: set[str] = field(default_factory=set)  # whose class names are to be inferred
    statistic_columns: list[str] = field(default_factory=list)  # such as a mean of other columns

    @property
    def has_clinical_scales(self) -> bool:
        return any(scale in GRBAS | CAPEV for scale in self.values_by_scale)

    @property
    def unused_columns(self) -> list[str]:
        used_columns = {*self.roles.values(), *self.files, *self.dates, *self.cells}
        used_columns.update(self.statistic_columns)
        return [column for column in self.sheet.columns if column not in used_columns]

    def drop_ratings(self) -> "TableSchema":
        """Return a schema with only the metadata of patients and recordings."""
        metadata_roles = ("file", "patient", "site", "task", "age", "sex")
        roles = {role: column for role, column in self.roles.items() if role in metadata_roles}
        return TableSchema(self.sheet, roles)

    def to_table_config(self) -> RatingTableConfig:
        """Convert to a table's entry in conf/corpus.yaml."""
        details = {role: column for role, column in self.roles.items() if role in ("age", "sex")}
        columns = {role: self.roles.get(role) for role in ColumnsConfig.model_fields}
        return RatingTableConfig(
            ratings=self.sheet.path,
            sheet=self.sheet.name or None,
            header_rows=self.sheet.header_rows,
            columns=ColumnsConfig(**columns),
            details=details,
            files=self.files if len(self.files) > 1 else {},
            cells=self.cells,
            scale_names=self.scale_names,
        )

    def log_columns(self, scales: dict[str, ScaleConfig], unused_label: str = "not used") -> None:
        """Print what each column holds."""

        def describe_scale(name: str) -> str:
            limits = ", ".join(
                scales[name].classes or ["{:g} to {:g}".format(*scales[name].limits)]
            )
            return f"the scale {name} ({limits})"

        lines = [f"Read {self.sheet.title}:"]
        for role, columns in (("file", self.files), ("date", self.dates)):
            for column, visit in columns.items():
                lines.append(f"  {column}: the {role}" + (f" of visit {visit}" if visit else ""))
        for role, column in self.roles.items():
            if role != "file" or not self.files:
                lines.append(f"  {column}: the {role}")
        for label, name in self.scale_names.items():
            lines.append(f"    {label}: {describe_scale(name) if name else 'not used'}")
        for column, config in self.cells.items():
            content = describe_scale(config.scale) if config.scale else config.notation or "ratings"
            labels = config.model_dump(exclude_defaults=True, exclude={"scale", "notation"})
            lines.append(", ".join([f"  {column}: {content}", *map(" ".join, labels.items())]))
        groups = {"summaries": self.statistic_columns, unused_label: self.unused_columns}
        lines += [
            f"  {label}: {', '.join(columns)}" for label, columns in groups.items() if columns
        ]
        log.info("%s", "\n".join(map(replace_control_characters, lines)))
