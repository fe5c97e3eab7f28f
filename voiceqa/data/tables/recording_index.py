"""Match the file names and ids in a table's cells to a corpus's recordings."""

import difflib
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from voiceqa.audio.discovery import AUDIO_SUFFIXES, find_audio_files
from voiceqa.data.tables.column_roles import (
    CONTROL_PATTERN,
    TIMEPOINT_WORDS,
    find_timepoints,
    match_header,
)
from voiceqa.errors import VoiceqaError
from voiceqa.text import normalise, normalise_id, tokenize_name

# Files of one id whose names differ only in these, single letters and small numbers are one visit.
TASK_WORDS = {
    *("vowel", "vowels", "vokal", "sustained", "sv", "ah", "aa", "aaa", "ee", "ii", "mpt", "glide"),
    *("speech", "cs", "sentence", "sentences", "satz", "phrase", "text", "reading", "read"),
    *("passage", "rainbow", "cape", "capev", "counting", "conversation", "running", "connected"),
    *("take", "task", "rep", "high", "low", "normal", "lhl", "母音", "音読"),
}
TASK_PATTERN = f"({'|'.join(sorted(TASK_WORDS))}|[aiueo])"
_NUMBERED_TIMEPOINT = re.compile(r"(?<![a-z])[tvswmd]\d")  # as in t1 and v2


class RecordingNotFoundError(VoiceqaError):
    """A name matches no recording."""


class AmbiguousRecordingError(VoiceqaError):
    """A name matches several recordings. `reason` is the message without any command-line flag."""

    def __init__(self, reason: str, *, can_be_joined: bool) -> None:
        advice = ", or add --join_files if they are one visit" if can_be_joined else ""
        super().__init__(reason + advice)
        self.reason = reason


@dataclass(frozen=True)
class RecordingEntry:
    name: str  # the path relative to the audio directory, or a Kaldi utterance id
    path: Path
    groups: tuple[str, ...] = ()  # names that it shares with others: its directory, its speaker
    speaker: str = ""
    needs_extraction: bool = False  # whether stage 1 has yet to write the file at `path`

    @property
    def stem(self) -> str:
        return _strip_audio_suffix(self.name)

    @property
    def top_directory(self) -> str:
        return self.name.partition("/")[0] if "/" in self.name else ""

    @property
    def inferred_id(self) -> str:
        """The patient's directory below the top one, or else the file name's leading id."""
        *directories, file_stem = self.stem.split("/")
        for directory in directories[1:] if self.top_directory else directories:
            if not _is_task_directory(directory):
                return directory
        # Up to the first number, with any one consonant that ends it: `p12b` of `p12b_a`.
        if match := re.match(r"(?i)\D*\d+([^\W\d_aiueo](?=[\W_]))?", file_stem):
            return match[0]
        first_part, *other_parts = re.split(r"(?=[\W_])", file_stem)
        id_parts = [part for part in other_parts if not _is_task_label(tokenize_name(part))]
        return first_part + "".join(id_parts)


type Candidates = dict[str, list[RecordingEntry]]  # by the name of a recording or group


def list_recording_entries(directory: Path) -> list[RecordingEntry]:
    """List the recordings in `directory`, recursively."""
    if not directory.is_dir():
        raise VoiceqaError(f"there is no directory {directory}")
    entries = []
    for path in dict.fromkeys(find_audio_files(directory)):
        relative_path = path.relative_to(directory)
        groups = (relative_path.parent.as_posix(),) if relative_path.parent.parts else ()
        entries.append(RecordingEntry(relative_path.as_posix(), path, groups))
    if not entries:
        raise VoiceqaError(f"{directory} holds no recordings, and no wav.scp")
    return entries


def split_file_names(cell: str) -> list[str]:
    """Split a cell that lists several recordings."""
    return [name for name in re.split(r"\s*[;|]\s*| \+ |, ", cell) if name]


def are_task_labels(cells: Iterable[str]) -> bool:
    """Return whether `cells` name only tasks, with any repetition numbers."""
    words = {word for cell in cells for word in tokenize_name(cell) if not word.isdigit()}
    return bool(words) and all(re.fullmatch(TASK_PATTERN, word) for word in words)


def has_audio_suffix(name: str) -> bool:
    """Return whether `name` ends as an audio file's does."""
    return PurePosixPath(name).suffix.lower() in AUDIO_SUFFIXES


def extract_patient_key(name: str) -> str:
    """Remove the tasks and time points from a recording's name: `p1_pre_a.wav` gives `p 1`."""
    text = _join_padded_tokens(_strip_audio_suffix(name))
    text = re.sub(r"(?<=\d) ([aiueotv]|take|visit|session)( \d\d?)?(?= )", "", text)
    ignored_words = {*TASK_WORDS, *TIMEPOINT_WORDS, "up"}
    return " ".join(word for word in text.split() if word not in ignored_words)


class RecordingIndex:
    """Looks up recordings by path, file name, directory, speaker or leading id."""

    def __init__(self, entries: Iterable[RecordingEntry], *, join_files: bool = False) -> None:
        """With `join_files`, all the files that begin with the same id form one visit."""
        self.entries = list(entries)
        self.join_files = join_files
        self._directory_names = {
            name for entry in self.entries for name in normalise(entry.name).split("/")[:-1]
        }
        # Keyed by (namespace, key type, key).
        self._index: dict[tuple[str, str, str], Candidates] = defaultdict(lambda: defaultdict(list))
        for entry in self.entries:
            for key_type, key in _iter_index_keys(entry.name):
                self._index["file", key_type, key][entry.name].append(entry)
            for group in entry.groups:
                for key_type, key in _iter_index_keys(group):
                    self._index["group", key_type, key][group].append(entry)
            for key in _extract_id_prefixes(entry.name):
                self._index["file", "id", key][entry.name].append(entry)

    def find_candidates(self, cell: str, directories: Collection[str] = ()) -> Candidates:
        """Return the files, directories or speakers that match `cell` most specifically.

        Of several, those below one of the normalised `directories` have priority.
        """
        lookup_keys = list(_iter_lookup_keys(cell, self._directory_names))
        index_keys = [(namespace, *key) for namespace in ("file", "group") for key in lookup_keys]
        index_keys.append(("file", "id", normalise(cell).replace("\\", "/")))
        candidates = next((self._index[key] for key in index_keys if key in self._index), {})
        preferred = {
            name: entries
            for name, entries in candidates.items()
            if any(part in directories for part in normalise(name).split("/")[:-1])
        }
        return preferred or candidates

    def find_entries(self, cell: str, directories: Collection[str] = ()) -> list[RecordingEntry]:
        """Return every recording that a cell's names may refer to."""
        names = [cell] if self.find_candidates(cell) else split_file_names(cell)
        groups = [self.find_candidates(name, directories).values() for name in names]
        return [entry for group in groups for entries in group for entry in entries]

    def resolve_name(
        self, cell: str, visit: str = "", directories: Collection[str] = ()
    ) -> tuple[str, list[RecordingEntry]]:
        """Return a canonical name for `cell`, and the recordings of its `visit`.

        Raises:
            RecordingNotFoundError: If nothing matches.
            AmbiguousRecordingError: If the matches may belong to different visits or patients.
        """
        candidates = _filter_by_visit(self.find_candidates(cell, directories), cell, visit)
        if not candidates:
            raise RecordingNotFoundError(f"there is no recording '{cell}'")
        stems = sorted(map(_strip_audio_suffix, candidates))
        entries = [entry for name in sorted(candidates) for entry in candidates[name]]
        if len(stems) == 1:
            return stems[0], entries
        parents = {stem.rpartition("/")[0] for stem in stems}
        # One id in `ALS/` and in `HC/` is two people, whereas `vowel/` and `speech/` are tasks.
        parent_names = [set(parent.split("/")) for parent in parents]
        groups = set.union(*parent_names) - set.intersection(*parent_names)
        groups = {name for name in groups if not _is_task_directory(name)}
        has_controls = any(match_header(name, CONTROL_PATTERN) for name in groups)
        is_joinable = len(set(stems)) == len(stems) == len(entries) and not has_controls
        if not (is_joinable and (self.join_files or (_is_same_visit(stems) and not groups))):
            examples = {name.rpartition("/")[0]: name for name in sorted(candidates)}.values()
            alternatives = " or ".join(sorted(examples if groups else candidates)[:3])
            can_be_joined = is_joinable and not (groups or any(map(find_timepoints, stems)))
            advice = f"write it with its directory, as in {min(stems).rpartition('/')[0]}/{cell}"
            raise AmbiguousRecordingError(
                f"'{cell}' could be {alternatives}; {advice if groups else 'write it in full'}",
                can_be_joined=can_be_joined,
            )
        common_directory = parents.pop() if len(parents) == 1 and "/" not in cell else ""
        return f"{common_directory}/{cell}".lstrip("/"), entries


class RecordingDirectory:
    """Resolves a name as a path, or else through an index, which is built only if needed."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def index(self) -> RecordingIndex:
        with suppress(VoiceqaError):
            return RecordingIndex(list_recording_entries(self.path))
        return RecordingIndex([])

    def has_recording(self, cell: str) -> bool:
        """Return whether `cell` names a file or a recording."""
        return os.path.isfile(self.path / cell) or bool(self.index.find_entries(cell))  # noqa: PTH113

    def split_cells(self, cells: Iterable[str]) -> Iterator[str]:
        """Yield the names in `cells`. An existing path is one name, even with a separator."""
        for cell in cells:
            yield from [cell] if os.path.lexists(self.path / cell) else split_file_names(cell)

    def resolve_name(self, name: str, visit: str, directories: Collection[str]) -> list[Path]:
        """As `RecordingIndex.resolve_name`, but a name without a match gives a missing path."""
        if os.path.lexists(self.path / name):
            return [self.path / name]
        try:
            _, entries = self.index.resolve_name(name, visit, directories)
        except RecordingNotFoundError:  # it may be relative to the working directory
            return [Path(name) if os.path.lexists(name) else self.path / name]
        return [entry.path for entry in entries]


def describe_likely_typos(missing_names: list[str], unrated: list[RecordingEntry]) -> list[str]:
    """Return a message for each unrated recording that fuzzily matches one of `missing_names`."""
    spellings = {normalise(name): name for name in missing_names}
    messages = []
    for entry in unrated[:200]:
        entry_id = normalise(entry.inferred_id)
        # Ids with different numbers are usually different patients, not typos.
        matches = [
            spellings[name]
            for name in difflib.get_close_matches(entry_id, spellings, n=10, cutoff=0.7)
            if re.findall(r"\d+", name) == re.findall(r"\d+", entry_id)
        ]
        if matches:
            messages.append(
                f"'{matches[0]}' may be a typo for {entry.name}, which has no rating; if so, "
                f"add --rename '{matches[0]}={entry.inferred_id}'"
            )
    return messages


def _filter_by_visit(candidates: Candidates, cell: str, visit: str) -> Candidates:
    """Retain the candidates whose names, apart from the id in `cell`, agree with `visit`."""
    # An id never resolves to another time point's file, even if this visit's file is missing.
    if visit_timepoints := find_timepoints(visit):
        timepoints = {name: find_timepoints(name) - find_timepoints(cell) for name in candidates}
        matching_names = [name for name in candidates if timepoints[name] & visit_timepoints]
        unlabelled_names = [name for name in candidates if not timepoints[name]]
        candidates = {name: candidates[name] for name in matching_names or unlabelled_names}
    if not visit or len(candidates) < 2:
        return candidates
    visit_tokens = _join_padded_tokens(visit)
    id_tokens = _join_padded_tokens(cell)
    matches = {
        name: entries
        for name, entries in candidates.items()
        if visit_tokens in _join_padded_tokens(name).replace(id_tokens, " ", 1)
    }
    return matches or candidates


def _join_padded_tokens(name: str) -> str:
    """Put a space around every token, so that a substring search matches only whole tokens."""
    return f" {' '.join(tokenize_name(name))} "


def _is_task_directory(name: str) -> bool:
    return set(tokenize_name(name)) <= TASK_WORDS | set("aiueo")


def _is_task_label(words: Iterable[str]) -> bool:
    """Return whether each word is a task, a single character or a two-digit repetition number."""
    return all(
        word in TASK_WORDS or len(word) == 1 or re.fullmatch(r"\d\d", word) for word in words
    )


def _is_same_visit(names: list[str]) -> bool:
    """Return whether file names differ only in their tasks."""
    word_sets = [set(tokenize_name(name)) for name in names]
    differing_words = set.union(*word_sets) - set.intersection(*word_sets)
    timepoints = {tuple(_NUMBERED_TIMEPOINT.findall(normalise(name))) for name in names}
    return len(timepoints) == 1 and _is_task_label(differing_words)


def _extract_id_prefixes(name: str) -> set[str]:
    """Return the file name's prefixes that end a token: BL02 of `BL02 ENSS`, never of BL021."""
    directory, _, stem = normalise(_strip_audio_suffix(name)).rpartition("/")
    token_ends = re.finditer(r"(?<=[^\W_])(?=[\W_]|$)|(?<=\d)(?=\D)", stem)
    prefixes = {stem[: match.start()] for match in token_ends}
    prefixes |= {normalise_id(prefix) for prefix in prefixes}
    if directory:
        prefixes |= {f"{directory}/{prefix}" for prefix in prefixes}
    return prefixes


def _iter_index_keys(name: str) -> Iterator[tuple[str, str]]:
    """Yield each (key type, key) under which a recording or group is indexed."""
    yield "exact", name
    yield "exact stem", _strip_audio_suffix(name)
    name = normalise(name)
    yield "full stem", _strip_audio_suffix(name)
    for subpath in _list_trailing_subpaths(name):
        yield "subpath", subpath
        yield "subpath stem", _strip_audio_suffix(subpath)
    file_stem = _strip_audio_suffix(name).rpartition("/")[2]
    if file_stem.isdigit():
        yield "number", normalise_id(file_stem)


def _iter_lookup_keys(cell: str, directory_names: set[str]) -> Iterator[tuple[str, str]]:
    """Yield each (key type, key) for `cell`, from the most to the least specific."""
    cell = cell.replace("\\", "/").removeprefix("./").rstrip("/")
    yield "exact", cell
    yield "exact stem", cell
    cell = normalise(cell)
    stem = _strip_audio_suffix(cell)
    yield "subpath", cell
    yield "subpath stem", cell
    yield "subpath stem", stem
    yield "number", stem
    # A path from another machine ends in the path relative to the audio directory.
    for subpath in _list_trailing_subpaths(stem):
        yield "full stem", subpath
        # A file that is missing from an indexed directory must not match one elsewhere.
        if subpath.partition("/")[0] in directory_names:
            break


def _list_trailing_subpaths(path: str) -> list[str]:
    """Return `a/b/c`, `b/c` and `c` for `a/b/c`."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _strip_audio_suffix(name: str) -> str:
    return name.removesuffix(PurePosixPath(name).suffix) if has_audio_suffix(name) else name
