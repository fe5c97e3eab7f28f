"""Assign visits to subgroups by a column of visits.csv."""

from itertools import pairwise

import numpy as np
import pandas as pd

from voiceqa.config.loading import format_suggestion
from voiceqa.config.reporting import GroupingConfig
from voiceqa.errors import VoiceqaError

AGE_EDGES = (30, 50, 70)
MAX_NUMERIC_CATEGORIES = 8  # a numeric column with more distinct values is binned
MISSING_GROUP = "(missing)"


def assign_subgroups(visits: pd.DataFrame, grouping: GroupingConfig) -> pd.Series:
    """Return each visit's subgroup as a categorical series, indexed by visit.

    Without `grouping.edges`, `age` is binned at `AGE_EDGES`, and any other continuous column at
    its tertiles.

    Raises:
        VoiceqaError: `visits` lacks the column, or it has `edges` and a value that is no number.
    """
    column = grouping.column
    if column not in visits:
        suggestion = format_suggestion(column, list(visits.columns))
        raise VoiceqaError(f"scores_by: visits.csv has no {suggestion}")
    values = visits[column].replace("", np.nan).set_axis(visits["visit"])
    numbers = pd.to_numeric(values, errors="coerce")
    text_values = values[numbers.isna()].dropna()
    edges = list(grouping.edges)
    if edges and len(text_values):
        raise VoiceqaError(
            f"scores_by: {column} has `edges`, so it must be numeric; got '{text_values.iloc[0]}' "
            f"for visit {text_values.index[0]}"
        )
    # Ids such as the site 007 are read as text, and are never binned by default.
    if not edges and pd.api.types.is_numeric_dtype(values):
        if column == "age":
            edges = list(AGE_EDGES)
        elif numbers.nunique() > MAX_NUMERIC_CATEGORIES:
            edges = sorted({float(f"{edge:.4g}") for edge in numbers.quantile([1 / 3, 2 / 3])})
    if edges:
        labels = [f"{low:g} to under {high:g}" for low, high in pairwise(edges)]
        labels = [f"under {edges[0]:g}", *labels, f"{edges[-1]:g} and over"]
        groups = pd.cut(numbers, [-np.inf, *edges, np.inf], right=False, labels=labels)
    else:
        groups = values.astype("category").cat.rename_categories(_format_value)
    return groups.cat.set_categories([*groups.cat.categories, MISSING_GROUP]).fillna(MISSING_GROUP)


def _format_value(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)
