"""Infer the settings of conf/corpus.yaml from a directory of recordings and the user's tables."""

import logging
from contextlib import nullcontext, suppress
from itertools import combinations
from pathlib import Path

from voiceqa.config.corpus import CorpusConfig, RatingTableConfig, ScaleConfig
from voiceqa.data.grids import read_grids
from voiceqa.data.tables.column_inference import add_rating_columns
from voiceqa.data.tables.headers import parse_header
from voiceqa.data.tables.patient_inference import resolve_patient_column
from voiceqa.data.tables.recording_index import RecordingIndex
from voiceqa.data.tables.role_inference import infer_roles
from voiceqa.data.tables.scale_inference import MAX_CLASSES, infer_class_scale, infer_scales
from voiceqa.data.tables.schema import SchemaOverrides, TableSchema
from voiceqa.data.tables.sheets import Sheet, find_sheets
from voiceqa.errors import VoiceqaError
from voiceqa.text import normalise, normalise_id

log = logging.getLogger(__name__)

_DIRECTORY_SCALE = "group"  # the scale whose classes are the top-level audio directories


def infer_corpus_config(
    name: str,
    audio_directory: Path,
    recording_index: RecordingIndex,
    table_paths: list[Path],
    overrides: SchemaOverrides,
) -> tuple[CorpusConfig, list[Sheet]]:
    """Infer a corpus's config, and log the interpretation of each column.

    Returns the config, and the sheet of each of its tables. Without `table_paths`, the
    directories are the classes.

    Raises:
        VoiceqaError: If the tables are ambiguous or hold no ratings.
    """
    sheets = find_corpus_sheets(table_paths, recording_index, overrides)
    for as_classes in (False, True):  # categorical columns are the fallback targets
        schemas = [infer_roles(sheet, recording_index, overrides) for sheet in sheets]
        for schema in schemas:
            if schema.files:
                add_rating_columns(schema, overrides, as_classes=as_classes)
        schemas = _select_schemas(schemas, overrides)
        if overrides.has_explicit_targets or any(schema.cells for schema in schemas):
            break
    scale_names = [name for s in schemas for name in (*s.values_by_scale, *s.scale_names)]
    overrides.validate_names(sheets, scale_names)
    _label_overlapping_tables([schema for schema in schemas if schema.cells], recording_index)
    scales = infer_scales(schemas)
    has_unused_columns = any(schema.unused_columns for schema in schemas)
    if has_unused_columns and not (scales or overrides.folder_classes):
        raise VoiceqaError(
            f"found no ratings in {table_paths[0]}; name their column with --scale or --classes, "
            "or add --folder_classes if each class has a directory"
        )
    if overrides.folder_classes or not scales:
        suffix = "_folder" if _DIRECTORY_SCALE in scales else ""
        scales[_DIRECTORY_SCALE + suffix] = _infer_directory_scale(recording_index, table_paths)
    for schema in schemas:
        schema.log_columns(scales)
    resolve_patient_column(schemas, recording_index, overrides)

    tables = [schema.to_table_config() for schema in schemas]
    main_table, *more_tables = tables or [RatingTableConfig()]
    config = CorpusConfig(
        name=name,
        audio=audio_directory,
        more_tables=tuple(more_tables),
        scales=scales,
        renamed=overrides.renamed,
        skip_missing_audio=overrides.skip_missing_audio,
        join_files=overrides.join_files,
        allow_commands=overrides.allow_commands,
        encoding=overrides.encoding,
        shared_ids=overrides.shared_ids,
        **dict(main_table),
    )
    return config, [schema.sheet for schema in schemas]


def find_corpus_sheets(
    paths: list[Path], recording_index: RecordingIndex, overrides: SchemaOverrides
) -> list[Sheet]:
    """Return the sheets that name recordings, and those that name the patients of such a sheet."""
    grids = {path: read_grids(path, overrides.encoding, overrides.sheets) for path in paths}
    sheets_by_path = {
        path: find_sheets(path, grids[path], recording_index.find_entries) for path in paths
    }
    patient_ids = {
        normalise_id(cell)
        for sheets in sheets_by_path.values()
        for sheet in sheets
        if (column := infer_roles(sheet, recording_index, overrides).roles.get("patient"))
        for cell in sheet.get_cells(column)
    }
    for path, sheets in sheets_by_path.items():
        names = {sheet.name for sheet in sheets}
        other_grids = [(name, grid) for name, grid in grids[path] if name not in names]
        with suppress(VoiceqaError) if sheets else nullcontext():  # such as a sheet of notes
            sheets += find_sheets(path, other_grids, lambda cell: normalise_id(cell) in patient_ids)
        if not sheets:
            if grids[path] and all(sum(map(any, grid)) < 2 for _, grid in grids[path]):
                raise VoiceqaError(f"{path} has no rows yet")
            suffix = f", sheet {' or '.join(overrides.sheets)}" if overrides.sheets else ""
            example = recording_index.entries[0].name if recording_index.entries else ""
            raise VoiceqaError(f"no column of {path}{suffix} names a recording, such as {example}")
    return [sheet for sheets in sheets_by_path.values() for sheet in sheets]


def _select_schemas(schemas: list[TableSchema], overrides: SchemaOverrides) -> list[TableSchema]:
    """Retain the ratings of the sheets that resemble the main one, and the others' metadata."""
    rated = [schema for schema in schemas if schema.cells]
    # A sheet such as `Mean` aggregates the others.
    rated = [schema for schema in rated if not parse_header(schema.sheet.name).statistic] or rated
    candidates = rated
    if not (overrides.has_explicit_targets or overrides.sheets):
        candidates = [schema for schema in rated if schema.has_clinical_scales] or rated
    selected = []
    covered_scales: set[str] = set()
    for schema in candidates:
        main_sheet = next(other.sheet for other in rated if other.sheet.path == schema.sheet.path)
        # Another sheet of a workbook may just repeat a column beside its own measurements.
        is_similar = schema.sheet.columns == main_sheet.columns or schema.has_clinical_scales
        new_scales = schema.values_by_scale.keys() - covered_scales
        if is_similar or overrides.sheets or (overrides.has_explicit_targets and new_scales):
            selected.append(schema)
            covered_scales |= new_scales
    for schema in schemas:
        if any(schema is other for other in selected):
            continue
        metadata_schema = schema.drop_ratings()
        roles = metadata_schema.roles
        if roles.keys() - {"file"} and len(set(roles.values())) > 1:
            selected.append(metadata_schema)
        else:
            log.info("Not used: %s", schema.sheet.title)
    return selected


def _label_overlapping_tables(schemas: list[TableSchema], recording_index: RecordingIndex) -> None:
    """Set the rater, trial or visit from the table's name, in place, where tables overlap."""
    overlapping = _find_overlapping_tables(schemas, recording_index)
    sheets = [schema.sheet for schema in overlapping]
    naming_schemes = (
        [sheet.name for sheet in sheets],
        [sheet.path.stem for sheet in sheets],
        [f"{sheet.path.stem} {sheet.name}" for sheet in sheets],
        [f"{sheet.path} {sheet.name}" for sheet in sheets],
    )
    unique_names = next(names for names in naming_schemes if len(set(names)) == len(names))
    headers = [parse_header(name) for name in unique_names]
    parsed_labels = {(header.rater, header.trial, header.visit) for header in headers}
    for schema, name, header in zip(overlapping, unique_names, headers, strict=True):
        if len(parsed_labels) == len(headers):
            labels = {"rater": header.rater, "trial": header.trial, "visit": header.visit}
        elif "rater" in schema.roles or any(config.rater for config in schema.cells.values()):
            labels = {}
        else:
            labels = {"rater": normalise(name)}
        for column, config in schema.cells.items():
            update = {role: label for role, label in labels.items() if not getattr(config, role)}
            schema.cells[column] = config.model_copy(update=update)


def _find_overlapping_tables(
    schemas: list[TableSchema], recording_index: RecordingIndex
) -> list[TableSchema]:
    """Return the schemas that share both a recording and a scale with another."""
    recordings = [
        {
            entry
            for column in schema.files
            for cell in schema.sheet.get_cells(column)
            for entry in recording_index.find_entries(cell)
        }
        for schema in schemas
    ]
    scales = [set(schema.values_by_scale) for schema in schemas]
    indices = set()
    for first, second in combinations(range(len(schemas)), 2):
        if recordings[first] & recordings[second] and scales[first] & scales[second]:
            indices |= {first, second}
    return [schemas[index] for index in sorted(indices)]


def _infer_directory_scale(recording_index: RecordingIndex, table_paths: list[Path]) -> ScaleConfig:
    directories = sorted({entry.top_directory for entry in recording_index.entries} - {""})
    if not 1 < len(directories) <= MAX_CLASSES:
        prefix = ""
        if table_paths:
            prefix = f"found no ratings in {table_paths[0]}; name their column with --scale. "
        raise VoiceqaError(
            f"{prefix}To take classes from the directories, --audio must hold 2 to {MAX_CLASSES} "
            f"directories of recordings, one for each class; it holds {len(directories)}"
        )
    scale = infer_class_scale(_DIRECTORY_SCALE, directories)
    log.info("Each recording's class is its directory: %s", ", ".join(scale.classes or ()))
    return scale.model_copy(update={"from_folders": True})
