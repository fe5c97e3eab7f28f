"""Parse a header such as `SLP2 Grade (0-3)` into its quality, rater, trial, visit and range."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from voiceqa.data.tables.column_roles import RATER_PATTERN, STATISTIC_PATTERN, TIMEPOINT_WORDS
from voiceqa.text import normalise, tokenize_name

_QUALITY_PATTERNS = {
    "severity": "overall severity|severity|overall|os",
    "grade": "overall grade|grade of (?:dysphonia|hoarseness)|grade|grado|gesamtgrad|heiserkeit",
    "roughness": "roughness|rough|rauigkeit|rauhigkeit|rauheit|raucite|aspereza|粗糙性",
    "breathiness": "breathiness|breathy|behauchtheit|souffle|soplosidad|気息性",
    "asthenia": "asthenia|asthenic|asthenicity|asthenie|astenia|無力性",
    "strain": "strained|strain|gepresstheit|forcage|努力性",
    "hoarseness": "hoarseness",
    "pitch": "pitch",
    "loudness": "loudness",
}
_FAMILY_PATTERN = "girbas|grbas|rbh|cape v|capev"
_TRIAL_PATTERN = "time|trial|listening|round|repeat|repetition|rep|pass|試行"
_VISIT_PATTERN = r"(?:pre|post)(?: ?(?:op|operative|therapy|treatment|tx))?|follow ?up(?: \d+)?"
_VISIT_PATTERN += r"|(?:visit|session|week|month) \d+|\d+ (?:weeks?|months?)"
_FILLER_PATTERN = "scores?|ratings?|values?|scale|all|times|of|by|the|only|mm|vas|result"
_SYNONYMS = {
    **{word: timepoint for word, timepoint in TIMEPOINT_WORDS.items() if timepoint != "follow"},
    **{"first": "1 st", "second": "2 nd", "third": "3 rd", "retest": "trial 2"},
}
_RANGE_PATTERN = r"(?<![\w.])(-\d+|[01]) ?(?:[-\u2013\u2014_]|\.\.+|to) ?\+?(\d+)(?![\w.])"


@dataclass(frozen=True)
class ParsedHeader:
    quality: str = ""  # a key of `_QUALITY_PATTERNS`
    family: str = ""  # grbas, girbas, rbh or capev
    rater: str = ""
    trial: str = ""
    visit: str = ""
    statistic: str = ""  # such as `mean` or `sd`
    range: tuple[float, float] | None = None
    unparsed_words: tuple[str, ...] = ()  # the remaining words

    @property
    def rater_label(self) -> str:
        """The rater, where the unparsed words are known to name it too, as in `Grade Anna`."""
        return " ".join([self.rater, *self.unparsed_words]).strip()


def normalise_header(header: str) -> str:
    """Reduce a header to space-separated words, with each synonym in its canonical form."""
    # Split compounds: `graderater1`, `preg` and `gpost`.
    text = re.sub("(?<=[a-z])(?=rater|judge)", " ", normalise(header))
    text = re.sub(r"\b(pre|post)([grbash]|grade)\b", r"\1 \2", text)
    text = re.sub(r"\b([grbash]|grade)(pre|post)\b", r"\1 \2", text)
    text = " ".join(_SYNONYMS.get(word, word) for word in tokenize_name(text))
    # Rewrite ordinals: `2 nd rater` becomes `rater 2`.
    ordinal_pattern = rf"\b(\d+) (?:st|nd|rd|th) ({RATER_PATTERN}|{_TRIAL_PATTERN}|rating)\b"
    return re.sub(ordinal_pattern, r"\2 \1", text)


def find_visit_label(header: str, labels: Iterable[str]) -> str:
    """Return the longest of the visit `labels` that occurs in a header, or ""."""
    words = re.sub(rf"\b({RATER_PATTERN}) \d+ ", "", f" {normalise_header(header)} ")
    return max((label for label in labels if f" {label} " in words), key=len, default="")


def parse_header(header: str) -> ParsedHeader:
    """Parse a header. Each step removes its words from those that the later steps see."""
    # Remove a legend, such as `(0 = normal)`.
    text = re.sub(r"[(\[][^)\]]*=[^)\]]*[)\]]", " ", normalise(header))
    limits, text = _extract_range(text)
    words = normalise_header(text)
    family, words = _extract_words(_FAMILY_PATTERN, words)
    statistic, words = _extract_words(STATISTIC_PATTERN, words)
    quality, words = _extract_quality(words)
    visit, words = _extract_words(_VISIT_PATTERN, words)
    trial, words = _extract_trial(words)
    _, words = _extract_words(_FILLER_PATTERN, words)
    rater, words = _extract_words(rf"(?:{RATER_PATTERN}) (?:no |nr |number )?(\w+)", words)
    _, words = _extract_words(RATER_PATTERN, words)
    if quality and re.search(rf"\b{quality[0]} ?[(:=-] ?{quality}|\({quality[0]}\)", text):
        _, words = _extract_words(quality[0], words)  # the redundant initial of `Grade (G)`
    return ParsedHeader(
        quality=quality,
        family=family.replace(" ", ""),
        rater=rater,
        trial=trial,
        visit=visit,
        statistic=statistic,
        range=limits,
        unparsed_words=tuple(words.split()),
    )


def _extract_words(pattern: str, words: str) -> tuple[str, str]:
    """Return the first match (its group, if it has one) or "", and `words` without any match."""
    whole_word_pattern = rf"\b(?:{pattern})\b"
    match = re.search(whole_word_pattern, words)
    value = match[match.lastindex or 0] if match else ""
    return value, " ".join(re.sub(whole_word_pattern, "", words).split())


def _extract_range(text: str) -> tuple[tuple[float, float] | None, str]:
    """Return a range such as `(1-7)`, `0-3` or `/100`, and `text` without it."""
    match = re.search(rf"[(\[][^)\]]*?{_RANGE_PATTERN}[^)\]]*[)\]]", text)
    # Outside brackets a range must start at 0, since `1-2` may be a rater and a trial.
    match = match or re.search(r"(?<![\d.])(0) ?(?:[-\u2013_]|to) ?(\d+)\b", text)
    if match and float(match[1]) < float(match[2]):
        return (float(match[1]), float(match[2])), text.replace(match[0], " ")
    if match := re.search(r"/ ?(3|10|100)\b", text):
        return (0, float(match[1])), text.replace(match[0], " ")
    return None, text


def _extract_quality(words: str) -> tuple[str, str]:
    # In alphabetical order, `overall grade` matches as grade before `overall` does as severity.
    for quality, pattern in sorted(_QUALITY_PATTERNS.items()):
        match, words = _extract_words(pattern, words)
        if match:
            return quality, words
    return "", words


def _extract_trial(words: str) -> tuple[str, str]:
    trial, words = _extract_words(rf"(?:{_TRIAL_PATTERN}|t) (\d+)", words)
    if trial:
        return trial, words
    repeat_word, words = _extract_words("repeat|repeated|again|rerated", words)
    return ("2" if repeat_word else ""), words
