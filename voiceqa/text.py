"""Normalise names for comparison, and escape text for terminals, spreadsheets and Markdown."""

import re
import unicodedata
from collections.abc import Sequence


def normalise(name: str) -> str:
    """Return a comparison key: NFKC-normalised and case-folded, with whitespace collapsed."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def normalise_id(name: str) -> str:
    """Return an id's comparison key, without the leading zeros that spreadsheets drop from 007."""
    name = normalise(name)
    return (name.lstrip("0") or "0") if name.isdigit() else name


def replace_control_characters(text: str) -> str:
    """Replace C0 and C1 control characters and surrogates with U+FFFD, for terminal output."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", text)


def escape_formula(text: str) -> str:
    """Prefix a formula with an apostrophe, against CSV injection.

    A formula that already follows apostrophes gets another, so that escaping is reversible.
    """
    return re.sub(r"^(?='*[=+\-@\t\r])", "'", text)


def unescape_formula(text: str) -> str:
    """Invert `escape_formula`."""
    return re.sub(r"^'(?='*[=+\-@\t\r])", "", text)


def escape_markdown(text: str) -> str:
    """Escape Markdown's inline syntax, and collapse whitespace."""
    return re.sub(r"([\\`*\[\]<>|]|(?<!\w)_)", r"\\\1", " ".join(text.split()))


def get_excel_bom(text: str) -> str:
    """Return the byte order mark, if Excel needs it to read this CSV text as UTF-8.

    pandas skips the mark, but Python's csv module doesn't, so ASCII text gets none.
    """
    return "" if text.isascii() else "\N{ZERO WIDTH NO-BREAK SPACE}"


def tokenize_name(name: str) -> list[str]:
    """Split a name into runs of letters and runs of digits, without case or accents."""
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", normalise(name)))
    return re.findall(r"\d+|[^\W\d_]+", unicodedata.normalize("NFC", unaccented))


def describe_tasks(tasks: Sequence[str]) -> str:
    """Format task names for display, as in "speech and /a/"."""
    labels = {"vowel": "another vowel"}
    return " and ".join(f"/{task}/" if len(task) == 1 else labels.get(task, task) for task in tasks)
