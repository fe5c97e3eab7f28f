"""The task of a whole recording, as a user declares it or as its file name implies it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from voiceqa.audio.dsp import FRAMES_PER_SECOND
from voiceqa.data.spreadsheets import is_missing_value
from voiceqa.data.tables.column_roles import TIMEPOINT_WORDS
from voiceqa.errors import VoiceqaError
from voiceqa.segmentation.channel_selection import Channel
from voiceqa.segmentation.pipeline import SegmentationInput, segment_visit
from voiceqa.segmentation.types import SPEECH, UNKNOWN_TASK
from voiceqa.text import normalise, tokenize_name

VOWELS = ("a", "i", "u", "e", "o")
# With more speech, a recording without a detected task may hold unclear sentences.
MAX_SPEECH_FRACTION = 0.25  # of the duration of all sound that isn't background

_SPEECH_WORDS = {
    *("speech", "sentence", "sentences", "phrase", "text", "read", "reading", "passage"),
    *("rainbow", "counting", "conversation", "running", "connected", "continuous", "cs"),
}
_VOWEL_WORDS = {"vowel", "vowels", "sustained", "phonation", "sv", "mpt"}
_MIXED_WORDS = {"all", "both", "auto", UNKNOWN_TASK}
_TASK_BY_WORD = {
    **dict.fromkeys(_SPEECH_WORDS, SPEECH),
    **dict.fromkeys(("aa", "aaa", "ah", "aah", "aaah", "\N{LATIN SMALL LETTER ALPHA}"), "a"),
    "ee": "i",
    **{vowel: vowel for vowel in VOWELS},
}
# A file name's last label, which only a repetition number, a pitch or a time point may follow.
_NAME_PATTERN = re.compile(
    rf"(?P<prefix>(?:.*[\W_])?)(?P<label>[a-eiou]|ii|{'|'.join(sorted(_SPEECH_WORDS))})"
    rf"(?:[ _-]?\d\d?)?(?:[ _-](?:[nhl]|normal|high|low|{'|'.join(TIMEPOINT_WORDS)}))?"
)
_ENUMERATION_LABELS = {"b", "c", "d", "ii"}  # beside these, `a` and `i` are ordinals
_UNCERTAIN_VOWELS = {"u", "vowel"}  # a name may correct these detections, but no other


class _ParsedName(NamedTuple):
    directory: Path
    prefix: str
    label: str


def parse_task_option(label: str | None) -> str:
    """Parse the value of `--task` or `task=`. None gives `UNKNOWN_TASK`.

    Raises:
        VoiceqaError: `label` doesn't name exactly one task.
    """
    if label is None:
        return UNKNOWN_TASK
    tasks = _parse_label(label) if isinstance(label, str) else None
    if (task := select_single_task(tasks or ())) == UNKNOWN_TASK:
        raise VoiceqaError(_format_task_error(label))
    return task


def parse_task_cell(cell: str) -> set[str]:
    """Return the tasks that a table's cell lists. `vowel` and `both` give `UNKNOWN_TASK`.

    Raises:
        VoiceqaError: `cell` is neither empty nor a list of tasks.
    """
    if is_missing_value(cell):
        return set()
    if (tasks := _parse_label(cell)) is None:
        raise VoiceqaError(f"{_format_task_error(cell)}; leave the cell empty to detect the task")
    return tasks


def select_single_task(tasks: Collection[str]) -> str:
    """Return the only one of `tasks`. None or several give `UNKNOWN_TASK`, for detection."""
    return next(iter(tasks)) if len(tasks) == 1 else UNKNOWN_TASK


def find_named_vowels(paths: Iterable[str]) -> dict[str, str]:
    """Return the vowel of each of a corpus's `paths` that is named after one.

    The vowel must follow an id with a number or a word such as `vowel` (`008_a.wav`), or another
    file must differ only in its task (`kim_a.wav` and `kim_speech.wav`). No name counts if the
    corpus enumerates with letters (`008_b.wav`).
    """
    names = _parse_names(paths)
    if any(name.label in _ENUMERATION_LABELS for name in names.values()):
        return {}
    labels_by_prefix = defaultdict(set)
    for name in names.values():
        labels_by_prefix[name.directory, name.prefix].add(name.label)
    return {
        path: name.label
        for path, name in names.items()
        if name.label in VOWELS
        and (_precedes_task(name.prefix) or len(labels_by_prefix[name.directory, name.prefix]) > 1)
    }


def has_several_named_tasks(paths: Iterable[str]) -> bool:
    """Whether the files that one id matches are named after different tasks.

    A task that is declared for the id can't then be that of all its files.
    """
    labels = {name.label for name in _parse_names(paths).values()} - _ENUMERATION_LABELS
    return len({_TASK_BY_WORD[label] for label in labels}) > 1


def detect_task_names(channel: Channel) -> list[str]:
    """Return the distinct tasks that automatic segmentation detects in one recording by itself."""
    (recording,) = segment_visit([SegmentationInput("", channel)]).recordings
    return list(dict.fromkeys(candidate.segment.task for candidate in recording.candidates))


def should_use_named_vowel(channel: Channel, vowel: str) -> bool:
    """Whether the `vowel` in a recording's file name replaces automatic task detection.

    A name may be coincidental, so it never overrides detected speech, /a/ or /i/.
    """
    detected = set(detect_task_names(channel))
    if vowel in detected or not detected <= _UNCERTAIN_VOWELS:
        return False
    classification = channel.classification
    total_seconds = len(classification.probabilities) / FRAMES_PER_SECOND
    sound_seconds = total_seconds - classification.get_class_seconds("background")
    if classification.get_class_seconds(SPEECH) > MAX_SPEECH_FRACTION * sound_seconds:
        return False
    return bool(segment_visit([SegmentationInput("", channel, vowel)]).recordings[0].candidates)


def _parse_label(label: str) -> set[str] | None:
    """Return the tasks in a label such as `Sustained /a:/ 2`, or None if a word is unknown."""
    text = re.sub(r"cape\W?v", "", normalise(label))  # the protocol, which has both tasks
    text = text.replace("\N{MODIFIER LETTER TRIANGULAR COLON}", "")  # the length mark of the IPA
    words = {word for word in tokenize_name(text) if not word.isdigit()} - {"and"}
    if not words or not words <= {*_TASK_BY_WORD, *_VOWEL_WORDS, *_MIXED_WORDS}:
        return None
    tasks = {_TASK_BY_WORD[word] for word in words if word in _TASK_BY_WORD}
    if words & _MIXED_WORDS or (words & _VOWEL_WORDS and tasks.isdisjoint(VOWELS)):
        tasks.add(UNKNOWN_TASK)
    return tasks


def _parse_names(paths: Iterable[str]) -> dict[str, _ParsedName]:
    return {
        path: _ParsedName(Path(path).parent, match["prefix"], match["label"])
        for path in paths
        if (match := _NAME_PATTERN.fullmatch(normalise(Path(path).stem)))
    }


def _precedes_task(prefix: str) -> bool:
    """Whether a letter after `prefix` is a task: it is after `008_pre_`, but not after `group_`."""
    words = [word for word in tokenize_name(prefix) if word not in TIMEPOINT_WORDS]
    return bool(words) and (words[-1].isdigit() or words[-1] in _VOWEL_WORDS)


def _format_task_error(label: object) -> str:
    return f"task must be one of {', '.join((SPEECH, *VOWELS))}, got {label!r}"
