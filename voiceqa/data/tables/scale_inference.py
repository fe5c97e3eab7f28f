"""Infer a scale's range, classes or notation from its cells."""

import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from voiceqa.config.corpus import Notation, ScaleConfig
from voiceqa.data.scales import CAPEV, GRBAS
from voiceqa.data.spreadsheets import is_error_value, is_missing_value, parse_number
from voiceqa.data.tables.column_roles import CONTROL_PATTERN, match_header
from voiceqa.data.tables.ratings import parse_rating_notation, strip_rating_suffix
from voiceqa.data.tables.schema import TableSchema
from voiceqa.errors import VoiceqaError
from voiceqa.text import normalise, tokenize_name

log = logging.getLogger(__name__)

MAX_CLASSES = 12
MAX_RATING = 200  # questionnaires' totals, such as the VHI's 120, stay below this
_COMMON_MAXIMA = (1, 3, 4, 5, 7, 10, 100)
_SEVERITY_BY_WORD = {
    **dict.fromkeys(("normal", "none", "absent", "keine", "なし", "正常"), 0),
    **dict.fromkeys(("slight", "mild", "leicht", "leger", "leve", "軽度"), 1),
    **dict.fromkeys(("moderate", "mittel", "modere", "moderado", "中等度"), 2),
    **dict.fromkeys(("severe", "schwer", "severo", "重度", "高度"), 3),
}


def count_values(cells: Iterable[str]) -> Counter[str]:
    """Count each normalised value, ignoring missing values and a spreadsheet's errors."""
    return Counter(
        normalise(cell) for cell in cells if not (is_missing_value(cell) or is_error_value(cell))
    )


def parse_numeric_cells(cells: Iterable[str]) -> np.ndarray:
    """Return the numeric values if they are the majority of `cells`, or else an empty array."""
    values = list(count_values(cells).elements())
    parsed = [parse_number(strip_rating_suffix(value)) for value in values]
    numbers = [number for number in parsed if number is not None]
    return np.array(numbers if len(numbers) > len(values) / 2 else [])


def has_numeric_cells(cells: Iterable[str]) -> bool:
    """Return whether most of the non-missing cells are numbers."""
    return parse_numeric_cells(cells).size > 0


def has_rating_values(cells: Sequence[str]) -> bool:
    """Distinguish numeric ratings, or a panel's means, from ids, serial dates and measurements."""
    numbers = parse_numeric_cells(cells)
    if numbers.size == 0 or np.quantile(abs(numbers), 0.75, method="lower") > MAX_RATING:
        return False
    is_row_number = numbers.size > 7 and (np.diff(numbers) == 1).all()
    is_zero_padded = any(re.fullmatch(r"0\d\d+", cell) for cell in cells)
    # A mean of n ratings is a multiple of 1/n, rounded to two decimals or more.
    is_on_grid = any(
        np.mean(abs(numbers - np.round(numbers * step_count) / step_count) < 0.0051) >= 0.9
        for step_count in range(1, 13)
    )
    is_on_grid = is_on_grid or np.allclose(numbers * 20, np.round(numbers * 20))
    return is_on_grid and not (is_row_number or is_zero_padded)


def map_severity_words(cells: Iterable[str]) -> dict[str, float]:
    """Map values such as `mild`, `mild-moderate` and `1-2` to GRBAS ratings, in rising order."""
    ratings = {
        value: rating
        for value in set(map(normalise, cells))
        if (rating := _parse_severity(value)) is not None
    }
    if ratings.keys() <= {"none"}:  # among numbers, `none` is a missing value
        return {}
    return {
        value: ratings[value]
        for value in sorted(ratings, key=lambda value: (ratings[value], value))
    }


def _parse_severity(value: str) -> float | None:
    words = [word for word in tokenize_name(value) if word not in ("to", "bis")]
    severities = [_SEVERITY_BY_WORD[word] for word in words if word in _SEVERITY_BY_WORD]
    numbers = {int(word) for word in words if word.isdigit()}
    # Any number must repeat a word's severity, as in `2 - moderate`.
    is_fully_parsed = len(severities) + len(numbers) == len(words) and numbers <= set(severities)
    if severities and is_fully_parsed and max(severities) - min(severities) <= 1:
        return sum(severities) / len(severities)
    if re.fullmatch(r"0 ?[-/] ?1|1 ?[-/] ?2|2 ?[-/] ?3", value):
        return int(value[0]) + 0.5
    return None


def is_on_scale(cells: Sequence[str], scale: str) -> bool:
    """Return whether most cells are ratings in the range of a GRBAS or CAPE-V scale."""
    low, high = (GRBAS | CAPEV)[scale]
    word_ratings = map_severity_words(cells) if scale in GRBAS else {}
    parsed = [
        word_ratings.get(value, parse_number(strip_rating_suffix(value)))
        for value in count_values(cells).elements()
    ]
    ratings = [rating for rating in parsed if rating is not None]
    in_range_count = sum(low <= rating <= high for rating in ratings)
    return len(ratings) > len(parsed) / 2 and in_range_count >= max(1, 0.8 * len(ratings) - 1)


def detect_notation(cells: Sequence[str], family: str) -> Notation | None:
    """Detect cells that each hold several scales, as G2R1B2A0S1 and 21201 do.

    `family` is that of the column's header, such as `grbas`, or "" if it names none.
    """
    values = list(count_values(cells).elements())
    notations: tuple[Notation, ...] = ("GRBAS", "RBH", "GIRBAS")
    for notation in notations:
        parsed = [
            (value, ratings)
            for value in values
            if (ratings := parse_rating_notation(value, notation))
        ]
        # A complete value has a digit for each scale, and none above 3.
        complete = [
            value
            for value, ratings in parsed
            if max(ratings.values()) <= "3" and len(re.findall(r"\d", value)) >= len(notation)
        ]
        is_majority = len(parsed) > len(values) / 2
        has_enough_complete = len(complete) >= len(parsed) / (10 if family else 2)
        has_letters = any(value[0].isalpha() for value in complete)
        # Digits without letters are ambiguous, unless the header names the notation or, by
        # default, there are five.
        is_expected = notation.lower() == (family or "grbas")
        if is_majority and has_enough_complete and (has_letters or is_expected):
            return notation
    return None


def infer_scales(schemas: Iterable[TableSchema]) -> dict[str, ScaleConfig]:
    """Infer each scale's range or classes from its cells in all tables, unless specified."""
    values: dict[str, list[str]] = defaultdict(list)
    specified: dict[str, ScaleConfig] = {}
    class_scales: set[str] = set()
    for schema in schemas:
        specified |= schema.specified_scales
        class_scales |= schema.class_scales
        for name, cells in schema.values_by_scale.items():
            values[name] += cells
    scales = {}
    # The first scale is the primary one in the results: grade, or else CAPE-V severity.
    for name in sorted(values, key=lambda name: (name != "grade", name != "capev_severity")):
        cells = values[name]
        infer = infer_class_scale if name in class_scales else _infer_scale
        scale = specified.get(name) or infer(name, cells)
        if scale.range == (0, 3):
            scale = scale.model_copy(update={"words": map_severity_words(cells)})
        _check_percent_scale(name, scale, cells)
        scales[name] = scale
    return scales


def _infer_scale(name: str, cells: Sequence[str]) -> ScaleConfig:
    """Infer a scale's classes, or a range: a clinical scale's own, or else one that fits all."""
    if name in GRBAS | CAPEV and (is_on_scale(cells, name) or not count_values(cells)):
        return ScaleConfig(range=(GRBAS | CAPEV)[name])
    numbers = parse_numeric_cells(cells)
    if numbers.size == 0:
        if name in GRBAS and any(parse_number(cell) is not None for cell in cells):
            return ScaleConfig(range=GRBAS[name])  # the other cells are invalid, and no classes
        return infer_class_scale(name, cells)
    if set(count_values(cells)) == {"0", "1"}:
        return ScaleConfig(classes=("0", "1"))
    maximum = round_scale_maximum(numbers.max())
    if maximum > 5 * round_scale_maximum(np.quantile(numbers, 0.9, method="lower")):
        log.warning("%s has an outlier, %g. Delete it if it means 'unknown'.", name, numbers.max())
    return ScaleConfig(range=(min(0, math.floor(numbers.min())), maximum))


def _check_percent_scale(name: str, scale: ScaleConfig, cells: Sequence[str]) -> None:
    """Reject hundredths on a scale up to 100, as .xlsb stores percentages."""
    numbers = parse_numeric_cells(cells)
    if scale.limits[1] == 100 and (numbers % 1).any() and numbers.max() <= 1:
        raise VoiceqaError(
            f"{name} runs to 100, but no rating is above 1; if its cells are formatted as "
            "percentages, save the table as .xlsx, or else multiply them by 100"
        )


def round_scale_maximum(max_rating: float) -> float:
    """Round up to the maximum of a common rating scale, or to an integer above 100."""
    return next((limit for limit in _COMMON_MAXIMA if limit >= max_rating), math.ceil(max_rating))


def has_classes(cells: Sequence[str]) -> bool:
    """Return whether there are 2 to `MAX_CLASSES` distinct values, at least one repeated."""
    counts = count_values(cells)
    return 1 < len(counts) <= min(MAX_CLASSES, counts.total() - 1)


def infer_class_scale(name: str, cells: Sequence[str]) -> ScaleConfig:
    """Infer a scale's classes, each in its most frequent spelling.

    The negative class comes first, and the others are sorted by severity, number or name.
    """
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for cell in cells:
        if count_values([cell]) or normalise(cell) == "none":  # as in none, mild, severe
            spellings[normalise(cell)][cell] += 1
    if not 1 < len(spellings) <= MAX_CLASSES:
        message = f"{name} has {len(spellings)} classes, and needs 2 to {MAX_CLASSES}"
        if len(spellings) == 1:
            message += f"; to score a model on one, list all of its classes: --classes '{name}=A,B'"
        raise VoiceqaError(message)
    labels = sorted(spellings, key=lambda label: (_rank_class(label), label))
    return ScaleConfig(classes=tuple(spellings[label].most_common(1)[0][0] for label in labels))


def _rank_class(label: str) -> float:
    if (number := parse_number(label)) is not None:
        return number
    if match_header(label, CONTROL_PATTERN):
        return 0
    return _SEVERITY_BY_WORD.get(label, math.inf)
