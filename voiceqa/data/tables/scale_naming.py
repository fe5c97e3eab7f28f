"""Infer each header's scale and rater, using the sheet's other headers as context."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from voiceqa.config.corpus import RESERVED_COLUMNS
from voiceqa.data.scales import CAPEV, GRBAS, LETTERS
from voiceqa.data.tables.headers import ParsedHeader
from voiceqa.data.tables.recording_index import TASK_WORDS
from voiceqa.data.tables.scale_inference import is_on_scale, parse_numeric_cells
from voiceqa.errors import VoiceqaError

_UNITS = {"cm", "hz", "db", "percent"}  # these indicate another scale, not a rater

type HeadersByText = dict[str, ParsedHeader]
type Words = tuple[str, ...]


def infer_scale_names(
    headers: HeadersByText, cells: Mapping[str, Sequence[str]], family: str
) -> dict[str, tuple[str, ParsedHeader]]:
    """Assign a scale to each header.

    Args:
        headers: The parsed headers, by their text.
        cells: The values under each header, by its text.
        family: The family in the sheet's name, such as `capev`, or "".

    Returns:
        By text, the scale's name and the header with any inferred rater filled in.
    """
    family = family or _infer_family(headers, cells)
    headers = _expand_quality_letters(headers)
    qualities = {header.quality for header in headers.values()}
    clinical_scales = {
        text: scale
        for text, header in headers.items()
        if (scale := _match_clinical_scale(header, cells[text], qualities, header.family or family))
    }
    rater_names = _find_rater_names(clinical_scales, headers)
    results = {}
    for text, header in headers.items():
        is_fully_parsed = not header.unparsed_words or header.unparsed_words in rater_names
        if text in clinical_scales and is_fully_parsed:
            resolved = replace(header, rater=header.rater_label, unparsed_words=())
            results[text] = clinical_scales[text], resolved
        else:
            results[text] = _derive_custom_scale(text, header, rater_names)
    return results


def _infer_family(headers: HeadersByText, cells: Mapping[str, Sequence[str]]) -> str:
    """Recognise the CAPE-V form by its severity: a mild quality may have no rating above 3."""
    qualities = {header.quality for header in headers.values()}
    if "grade" in qualities or not {"severity", "roughness"} <= qualities:
        return ""
    severities = [
        rating
        for text, header in headers.items()
        if header.quality == "severity"
        for rating in parse_numeric_cells(cells[text])
    ]
    return "capev" if max(severities, default=0) > 10 else ""


def _expand_quality_letters(headers: HeadersByText) -> HeadersByText:
    """Interpret single letters as qualities, if the sheet has G, or else R, B and H."""
    if set("grb") <= {header.rater for header in headers.values()}:  # as in `Clinician G`
        headers = {
            text: replace(header, rater="", unparsed_words=(*header.unparsed_words, header.rater))
            for text, header in headers.items()
        }
    # The quality is the first letter in `G R1` and the last in `R1 G`.
    first_indices = {}
    last_indices = {}
    for text, header in headers.items():
        words = header.unparsed_words
        indices = [index for index, word in enumerate(words) if word in LETTERS and word != "i"]
        if indices and not header.quality:
            first_indices[text] = indices[0]
            last_indices[text] = indices[-1]
    letter_indices = max(
        first_indices, last_indices, key=lambda indices: _count_quality_letters(headers, indices)
    )
    if _count_quality_letters(headers, letter_indices) == 0:
        return headers
    expanded = dict(headers)
    for text, index in letter_indices.items():
        words = headers[text].unparsed_words
        expanded[text] = replace(
            headers[text],
            quality="hoarseness" if words[index] == "h" else LETTERS[words[index]],
            family=headers[text].family or "grbas",
            unparsed_words=words[:index] + words[index + 1 :],
        )
    return expanded


def _count_quality_letters(headers: HeadersByText, letter_indices: dict[str, int]) -> int:
    """Count the distinct letters at `letter_indices`, or return 0 unless they are GRBAS or RBH."""
    letters = {headers[text].unparsed_words[index] for text, index in letter_indices.items()}
    has_grade_word = any(header.quality == "grade" for header in headers.values())
    is_grbas = "g" in letters or (has_grade_word and len(letters) > 2)
    return len(letters) if is_grbas or set("rbh") <= letters else 0


def _match_clinical_scale(
    header: ParsedHeader, cells: Sequence[str], sheet_qualities: set[str], family: str
) -> str:
    """Return the header's GRBAS or CAPE-V scale, or "" if it has none."""
    if header.range:
        is_percent_range = header.range[1] == 100
    else:
        max_rating = max(parse_numeric_cells(cells), default=0)
        is_percent_range = max_rating > 10 and not is_on_scale(cells, "grade")
    # Without other voice qualities, a `severity` or a `pitch` may belong to any instrument.
    has_voice_qualities = bool(sheet_qualities & {"roughness", "breathiness", "strain"})
    is_capev = family == "capev" or (family != "grbas" and is_percent_range and has_voice_qualities)
    capev_scale = f"capev_{header.quality}"
    if is_capev and capev_scale in CAPEV and is_on_scale(cells, capev_scale):
        return capev_scale
    is_rbh = "grade" not in sheet_qualities and {"roughness", "breathiness"} <= sheet_qualities
    scale = "grade" if header.quality == "hoarseness" and is_rbh else header.quality
    if scale in GRBAS and (is_on_scale(cells, scale) or not header.unparsed_words):
        return scale
    return ""


def _find_rater_names(scales: dict[str, str], headers: HeadersByText) -> set[Words]:
    """Find the unparsed words that name raters: `G Anna` beside `G Ben`, or beside `R Anna`.

    `scales` holds the clinical scale of each header that has one, by the header's text.
    """
    scales_by_label: dict[Words, set[str]] = defaultdict(set)
    unlabelled_scales = set()
    for text, scale in scales.items():
        if label := headers[text].unparsed_words:
            scales_by_label[label].add(scale)
        elif not headers[text].rater:
            unlabelled_scales.add(scale)
    # Beside a plain `Grade`, `Grade confidence` is another scale. A number is always a rater.
    candidates = {
        label: label_scales
        for label, label_scales in scales_by_label.items()
        if label[-1].isdigit() or not (_UNITS & set(label) or label_scales & unlabelled_scales)
    }
    label_counts = Counter(scale for label_scales in candidates.values() for scale in label_scales)
    labels_sharing_scale = {
        label
        for label, label_scales in candidates.items()
        if any(label_counts[scale] > 1 for scale in label_scales)
    }
    task_labels = {label for label in labels_sharing_scale if TASK_WORDS & set(label)}
    if len(task_labels) > 1:
        column = next(text for text in scales if headers[text].unparsed_words in task_labels)
        raise VoiceqaError(
            f"'{column}' and similar columns differ by task, not by rater; select the "
            f"columns to predict, as in --scale '{column}'"
        )
    return labels_sharing_scale | {
        label
        for label, label_scales in candidates.items()
        if len(label_scales) > 1 or label[-1].isdigit()
    }


def _derive_custom_scale(
    text: str, header: ParsedHeader, rater_names: set[Words]
) -> tuple[str, ParsedHeader]:
    """Name a non-clinical scale after its header, without the rater, trial, visit and range."""
    words = [header.quality] if header.quality else []
    words += header.unparsed_words
    for rater in rater_names:
        is_prefix = tuple(words[: len(rater)]) == rater
        is_suffix = header.unparsed_words[-len(rater) :] == rater
        if len(words) > len(rater) and (is_prefix or is_suffix):
            words = [word for word in words if word not in rater]
            header = replace(header, rater=" ".join(rater))
    if not (header.rater or header.trial or header.visit or header.range):
        words = re.findall(r"[^\W_]+", text)
    name = "_".join(words) or "rating"
    while name in (*RESERVED_COLUMNS, "site", "age", "sex"):
        name += "_rating"
    return name, header
