"""Segment annotations as CSV, Praat TextGrid or Python tuples, converted to and from `Segment`."""

import logging
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path, PureWindowsPath

from voiceqa.audio.discovery import AUDIO_SUFFIXES
from voiceqa.config.loading import format_suggestion
from voiceqa.data.grids import decode_text, read_grids
from voiceqa.data.spreadsheets import Row, parse_data_rows, parse_number
from voiceqa.data.tables.column_roles import PATIENT_PATTERN, ROLE_PATTERNS, match_header
from voiceqa.errors import (
    MAX_LISTED_PROBLEMS,
    UnusableAudio,
    VoiceqaError,
    list_problems,
    raise_problems,
)
from voiceqa.segmentation.types import VALID_TASKS, Segment, SegmentedRecording
from voiceqa.segmentation.validation import validate_no_overlap, validate_segment
from voiceqa.text import normalise, tokenize_name, unescape_formula

log = logging.getLogger(__name__)

SEGMENT_COLUMNS = ["file", "task", "start", "end"]
TASKS_TIER = "tasks"
EXCLUDED_TIER = "left out"
DURATION_TOLERANCE_SECONDS = 0.2  # decoders of MP3 and AAC differ in the padding that they keep
_UNNAMED_RECORDING = ""  # the key of segments without a file name
_TIME_SUFFIX = "( ?time)?( (s|sec|secs|seconds))?"
_HEADER_PATTERNS = {
    "task": "task( name| type)?|label",
    "start": f"(start|begin|onset|from|[tx]min){_TIME_SUFFIX}",
    "end": f"(end|stop|offset|to|[tx]max){_TIME_SUFFIX}",
}
_DESCRIPTIVE_PATTERN = "(.+ )?(notes?|comments?|remarks?|duration|length|channel|tier|take|text)"

# The path of a CSV file or TextGrid, or (task, start, end) for each segment of one recording.
type SegmentsArgument = str | os.PathLike[str] | Iterable[tuple[str, float, float]] | None


@dataclass(frozen=True)
class SegmentAnnotations:
    by_recording: dict[str, list[Segment]] = field(default_factory=dict)  # each in time order
    textgrid_seconds: float | None = None  # the duration that a TextGrid states

    def get_segments(self, name: str, duration_seconds: float) -> list[Segment] | None:
        """Return the segments of recording `name`, or None if the user annotated none.

        Raises:
            UnusableAudio: The annotations don't fit a recording of `duration_seconds`.
        """
        if (segments := self.by_recording.get(name)) is None:
            return None
        if (
            self.textgrid_seconds is not None
            and abs(self.textgrid_seconds - duration_seconds) > DURATION_TOLERANCE_SECONDS
        ):
            raise UnusableAudio(
                f"the TextGrid is of a recording of {self.textgrid_seconds:.2f} s, "
                f"but this one lasts {duration_seconds:.2f} s"
            )
        validate_segment(segments[-1], duration_seconds)
        return [segment.trim(0, duration_seconds) for segment in segments]


def read_segment_annotations(
    user_segments: SegmentsArgument, recordings: Sequence[str]
) -> SegmentAnnotations:
    """Read and validate the user's segments, and key them by the matching name in `recordings`."""
    if user_segments is None:
        return SegmentAnnotations()
    textgrid_seconds = None
    if isinstance(user_segments, str | os.PathLike):
        source = str(user_segments)
        path = Path(user_segments)
        directory = path.parent
        if path.suffix.lower() == ".textgrid":
            segments, textgrid_seconds = read_textgrid(path)
            by_file = {_UNNAMED_RECORDING: segments}
        else:
            by_file = read_segment_table(path)
    else:
        source = "segments"
        directory = Path()
        try:
            by_file = {_UNNAMED_RECORDING: [_make_segment(*values) for values in user_segments]}
        except (TypeError, ValueError) as error:
            raise VoiceqaError(
                f"segments must be a file or a list of (task, start, end), got {user_segments!r}"
            ) from error
    if _UNNAMED_RECORDING in by_file and len(recordings) != 1:
        raise VoiceqaError(
            f"{source} can mark only one recording; for several, give a table with a column `file`"
        )
    by_recording = _match_recordings(by_file, recordings, directory, source)
    for name, segments in by_recording.items():
        errors = _list_segment_errors(segments)
        raise_problems(f"{source} can't be used for {name or 'this recording'}", errors)
    return SegmentAnnotations(by_recording, textgrid_seconds)


def read_segment_table(path: Path) -> dict[str, list[Segment]]:
    """Read a table with `SEGMENT_COLUMNS`, keyed by its file column, which is optional."""
    rows, columns = _find_segment_rows(path)
    file_column = _find_file_column(path, rows, columns.values())
    by_file = defaultdict(list)
    errors = []
    for row in rows:
        start = parse_number(row.cells[columns["start"]])
        end = parse_number(row.cells[columns["end"]])
        file_name = unescape_formula(row.cells[file_column]) if file_column else _UNNAMED_RECORDING
        if start is None and not (row.cells[columns["task"]] or file_name):  # a row of units
            continue
        if start is None or end is None:
            errors.append(f"row {row.number}: the start and the end must be seconds")
        elif file_column and not file_name:
            errors.append(f"row {row.number}: the {file_column} is empty; fill it in on every row")
        else:
            by_file[file_name].append(_make_segment(row.cells[columns["task"]], start, end))
    raise_problems(f"{path} can't be used", errors)
    return by_file


def _find_segment_rows(path: Path) -> tuple[list[Row], dict[str, str]]:
    """Return the rows below the header, and the column of each of `_HEADER_PATTERNS`."""
    for sheet, grid in read_grids(path):
        for index, line in enumerate(grid):
            # Brackets are kept, since `start (ms)` isn't in seconds. An exact header has priority.
            names = sorted(map(normalise, line), key=lambda name: name in _HEADER_PATTERNS)
            columns = {
                role: name
                for name in names
                for role, pattern in _HEADER_PATTERNS.items()
                if re.fullmatch(pattern, " ".join(tokenize_name(name)))
            }
            if len(columns) == len(_HEADER_PATTERNS):
                return parse_data_rows(path, sheet, grid, range(index, index + 1)), columns
    raise VoiceqaError(f"{path} has no header row with the columns task, start and end, in seconds")


def _find_file_column(path: Path, rows: list[Row], used_columns: Collection[str]) -> str:
    """Return the column that names the recordings, or "" if none could."""
    cells_by_column = {
        column: cells
        for column in (rows[0].cells if rows else ())
        if column not in used_columns and any(cells := [row.cells[column] for row in rows])
    }
    ranks = {
        column: (
            column == "file",
            any(Path(cell).suffix.lower() in AUDIO_SUFFIXES for cell in cells),
            match_header(column, ROLE_PATTERNS["file"]),
            match_header(column, PATIENT_PATTERN),
            # An unknown column counts, so that its names can't be ignored. Measures don't.
            not all(re.fullmatch(r"-?\d*([.,]\d+)?", cell) for cell in cells),
        )
        for column, cells in cells_by_column.items()
        if not match_header(column, _DESCRIPTIVE_PATTERN)
    }
    column = max(ranks, key=ranks.__getitem__, default="")
    if column and any(ranks[column]) and not ranks[column][0]:
        log.info("The column '%s' of %s is taken to name the recordings.", column, path)
    return column if column and any(ranks[column]) else ""


def read_textgrid(path: Path) -> tuple[list[Segment], float]:
    """Read the tier `tasks`, or else the first interval tier with a task label.

    Returns:
        The labelled intervals, and the TextGrid's duration in seconds.
    """
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    # praatio reads no exponent, which Praat writes for times below 0.0001 s.
    text = re.sub(
        r"(?m)(?<![\w.])-?\d+(\.\d+)?[eE][-+]?\d+(?=\s*$)",
        lambda match: f"{max(0, float(match[0])):.12f}",
        "\n".join(decode_text(path).splitlines()) + "\n",
    )
    try:
        grid = parseTextgridStr(text, includeEmptyIntervals=False)
        tiers = [tier for tier in grid["tiers"] if tier["class"] == "IntervalTier"]
        for tier in sorted(tiers, key=lambda tier: normalise(tier["name"]) != TASKS_TIER):
            segments = [_make_segment(label, start, end) for start, end, label in tier["entries"]]
            if any(segment.task in VALID_TASKS for segment in segments):
                return segments, float(grid["xmax"])
    except (PraatioException, ValueError, LookupError, AttributeError, TypeError) as error:
        raise VoiceqaError(f"{path} is not a TextGrid that Praat saved as text") from error
    raise VoiceqaError(f"no interval of {path} is labelled with a task: {', '.join(VALID_TASKS)}")


def format_textgrid(recording: SegmentedRecording, duration_seconds: float) -> str:
    """Format a recording's segments and its excluded candidates as two tiers of a TextGrid."""
    from praatio import textgrid

    tiers = {
        TASKS_TIER: [(*segment.time_range, segment.task) for segment in recording.segments],
        EXCLUDED_TIER: [
            (*candidate.segment.time_range, candidate.exclusion_reason)
            for candidate in recording.excluded_candidates
        ],
    }
    grid = textgrid.Textgrid()
    for name, intervals in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, intervals, 0, duration_seconds))
    with tempfile.TemporaryDirectory() as directory:  # praatio writes only to files
        path = Path(directory) / "grid"
        grid.save(str(path), "long_textgrid", includeBlankSpaces=True)
        return path.read_text(encoding="utf-8")


def _make_segment(label: str, start: float, end: float) -> Segment:
    """Accept a task label in any letter case, and in phonetic notation such as /a/ or [a]."""
    return Segment(normalise(label).strip("/[]"), float(start), float(end))


def _match_recordings(
    by_file: Mapping[str, list[Segment]], recordings: Sequence[str], directory: Path, source: str
) -> dict[str, list[Segment]]:
    """Key the segments by the names in `recordings`, and sort them by start.

    A file name that exists is matched by its real path, and any other by its path suffix.
    """
    by_real_path = defaultdict(list)
    for recording in dict.fromkeys(filter(None, recordings)):  # several visits may list one file
        by_real_path[os.path.realpath(recording)].append(recording)
    suffix_index = _PathSuffixIndex(recordings)
    by_recording: dict[str, list[Segment]] = defaultdict(list)
    first_names: dict[str, str] = {}  # by recording
    has_existing_file = False
    errors: list[str] = []
    for file_name, segments in by_file.items():
        if file_name == _UNNAMED_RECORDING:
            matches = list(recordings)
        elif path := _find_file(file_name, directory):
            has_existing_file = True
            matches = by_real_path[os.path.realpath(path)]
        elif len(matches := suffix_index.find_recordings(file_name)) > 1:
            raise VoiceqaError(
                f"{source}: {file_name} could be {' or '.join(matches[:2])}; write its full path"
            )
        elif matches:
            first_name = first_names.setdefault(matches[0], file_name)
            if not _PathSuffixIndex([first_name]).find_recordings(file_name):
                raise VoiceqaError(
                    f"{source}: {matches[0]} could be {first_name} or {file_name}; "
                    "write each path relative to the table"
                )
        else:
            # A suggestion scans all recordings, so only the listed errors get one.
            is_listed = len(errors) < MAX_LISTED_PROBLEMS
            name = format_suggestion(file_name, list(recordings)) if is_listed else file_name
            errors.append(f"there is no recording {name}")
        for recording in matches:
            by_recording[recording] += segments
    if by_file and not by_recording:  # a table without rows is valid
        raise VoiceqaError(
            f"{source} names none of these recordings, but others such as '{next(iter(by_file))}'; "
            "give each row's recording in a column `file`"
        )
    if has_existing_file:  # the table is from this computer, so unmatched names are typos
        raise_problems(f"{source} can't be used", errors)
    elif errors:  # the table may be from another computer, which has more recordings
        log.warning("%s", list_problems(f"Rows of {source} were skipped", errors))
    return {
        name: sorted(segments, key=lambda segment: segment.start)
        for name, segments in by_recording.items()
    }


def _find_file(file_name: str, directory: Path) -> str | None:
    """Resolve `file_name` against `directory`, or else against the working directory."""
    return next(filter(os.path.isfile, (str(directory / file_name), file_name)), None)


class _PathSuffixIndex:
    """Finds the recordings whose path is a suffix of a file name, or has it as a suffix."""

    def __init__(self, recordings: Iterable[str]) -> None:
        self._by_suffix: dict[tuple[str, ...], set[str]] = defaultdict(set)
        self._by_path: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for recording in filter(None, recordings):
            path = PureWindowsPath(normalise(recording))
            for parts in (path.parts, (*path.parent.parts, path.stem)):  # the extension is optional
                self._by_path[parts].add(recording)
                for start in range(len(parts)):
                    self._by_suffix[parts[start:]].add(recording)

    def find_recordings(self, file_name: str) -> list[str]:
        """Return the matches in sorted order."""
        parts = PureWindowsPath(normalise(file_name)).parts
        shorter = (self._by_path.get(parts[start:], ()) for start in range(len(parts)))
        return sorted(self._by_suffix.get(parts, set()).union(*shorter))


def _list_segment_errors(segments: Sequence[Segment]) -> list[str]:
    """List every error in the sorted `segments` of one recording."""
    errors = [] if segments else ["there are no segments"]
    for segment in segments:
        if segment.task not in VALID_TASKS:
            errors.append(f"there is no task {format_suggestion(segment.task, [*VALID_TASKS])}")
        try:
            validate_segment(segment)
        except UnusableAudio as error:
            errors.append(str(error))
    for first, second in pairwise(segments):
        try:
            validate_no_overlap(first, second)
        except UnusableAudio as error:
            errors.append(str(error))
    return errors
