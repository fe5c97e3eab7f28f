"""Read a user's table of features, and match its rows with a corpus's visits."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from voiceqa.config.loading import format_suggestion
from voiceqa.config.reporting import FeatureTableConfig
from voiceqa.data.datadir import DataDir
from voiceqa.data.kaldi_text import kaldi_id
from voiceqa.data.spreadsheets import Row, is_missing_value, parse_number, read_rows
from voiceqa.errors import VoiceqaError, raise_problems
from voiceqa.text import normalise, normalise_id

PRAAT_MISSING_VALUE = "--undefined--"


def read_feature_table(config: FeatureTableConfig, data: DataDir) -> pd.DataFrame:
    """Return [visits, features] for the visits of `data` that have a row, with NaN if missing.

    Raises:
        VoiceqaError: No id matches, an id has several rows, a column is absent or is named after
            a scale, or a cell is not a number.
    """
    id_column = normalise(config.id_column)
    rows = read_rows(Path(config.table), [id_column], config.sheet)
    ids_by_visit = {
        utterance.visit: getattr(utterance, config.ids) for utterance in data.utterances
    }
    rows_by_id = _match_rows(rows, id_column, set(ids_by_visit.values()))
    if not rows_by_id:
        raise VoiceqaError(
            f"{config.table}: no value of {config.id_column} is a {config.ids} id such as "
            f"'{min(ids_by_visit.values())}'; check the baseline's `id_column` and `ids`"
        )
    columns = _select_columns(
        config, [name for name in rows[0].cells if name not in ("", id_column)]
    )
    if rating_columns := sorted({*columns} & {*map(normalise, data.corpus.scales)}):
        raise VoiceqaError(
            f"data leakage: the columns {', '.join(rating_columns)} of {config.table} are named "
            "after the corpus's scales; add them to the baseline's `exclude`"
        )
    values_by_visit = {
        visit: [_parse_cell(rows_by_id[name], column) for column in columns]
        for visit, name in ids_by_visit.items()
        if name in rows_by_id
    }
    return pd.DataFrame.from_dict(values_by_visit, orient="index", columns=columns)


def _match_rows(rows: Sequence[Row], id_column: str, ids: Collection[str]) -> dict[str, Row]:
    """Find each id's row. Case, separators and leading zeros matter only between two of `ids`."""
    rows_by_key = defaultdict(list)
    for row in rows:
        rows_by_key[normalise_id(kaldi_id(row.cells[id_column]))].append(row)
    rows_by_id = {}
    errors = []
    for name in sorted(ids):
        candidates = rows_by_key[normalise_id(kaldi_id(name))]
        matches = [
            row
            for row in candidates
            if row.cells[id_column] == name or row.cells[id_column] not in ids
        ]
        if len(matches) > 1:
            errors.append(f"{name}: {'; '.join(row.place for row in matches)}")
        elif matches:
            rows_by_id[name] = matches[0]
    raise_problems("a table of features must have one row for each id", errors)
    return rows_by_id


def _select_columns(config: FeatureTableConfig, header: list[str]) -> list[str]:
    def match_patterns(patterns: Sequence[str]) -> set[str]:
        names = set()
        for pattern in patterns:
            expression = ".*".join(map(re.escape, normalise(pattern).split("*")))
            matches = [name for name in header if re.fullmatch(expression, name)]
            if not matches:
                suggestion = format_suggestion(pattern, header)
                raise VoiceqaError(f"{config.table} has no column {suggestion}")
            names.update(matches)
        return names

    selected = match_patterns(config.columns) - match_patterns(config.exclude)
    if not selected:
        raise VoiceqaError(f"`exclude` removes all of the `columns` of {config.table}")
    return [name for name in header if name in selected]


def _parse_cell(row: Row, column: str) -> float:
    cell = row.cells[column]
    if (value := parse_number(cell)) is not None:
        return value
    if is_missing_value(cell) or cell == PRAAT_MISSING_VALUE:
        return math.nan
    raise VoiceqaError(
        f"{row.place}: {column} must be a number, got '{cell}'; correct it, or add the column to "
        "the baseline's `exclude`"
    )
