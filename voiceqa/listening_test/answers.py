"""Read the raters' answers files, and combine them into one answer for each presentation."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from voiceqa.errors import VoiceqaError, raise_problems
from voiceqa.listening_test.models import (
    KEY_FILENAME,
    Answer,
    AnswersFile,
    Key,
    Presentation,
    read_record,
)
from voiceqa.text import replace_control_characters

log = logging.getLogger(__name__)

MAX_LISTED_RANGES = 10


@dataclass(frozen=True)
class Response:
    """A rater's answer, with the presentation that it belongs to."""

    rater: str
    presentation: Presentation
    answer: Answer


@dataclass(frozen=True)
class RaterProgress:
    rater: str
    total_count: int
    unratable_count: int
    owed_numbers: list[int]  # 1-based, as the rater's page numbers its items

    def describe(self) -> str:
        """Describe what is done and what is owed, as in "3 of 9 done; owes 6: items 2, 5-9"."""
        text = f"{self.total_count - len(self.owed_numbers)} of {self.total_count} done"
        if self.unratable_count:
            text += f", {self.unratable_count} of them unratable"
        if self.owed_numbers:
            noun = "item" if len(self.owed_numbers) == 1 else "items"
            text += f"; owes {len(self.owed_numbers)}: {noun} {_format_ranges(self.owed_numbers)}"
        return text


def read_responses(key: Key, paths: Iterable[Path]) -> list[Response]:
    """Read answers files, in any order. A file of another test is logged and skipped.

    Returns:
        The responses, by rater and in the order of each playlist.

    Raises:
        VoiceqaError: If a file is invalid, or none belongs to the test.
    """
    versions = defaultdict(list)
    errors = []
    has_matching_file = False
    for path in paths:
        try:
            if path.name == KEY_FILENAME:  # as in `merge panel panel/*.json`
                continue
            content = read_record(AnswersFile, path)
            if content.test_id != key.test_id:
                log.warning("Left out %s: it belongs to another listening test", path)
                continue
            _validate_answers(content, key, path)
        except VoiceqaError as error:
            errors.append(replace_control_characters(str(error)))
            continue
        has_matching_file = True
        for presentation_id, answer in content.answers.items():
            versions[presentation_id].append(answer)
    raise_problems("these are no valid answers files", errors)
    if not has_matching_file:
        raise VoiceqaError("none of the files holds answers to this listening test")
    return [
        Response(rater, presentation, _combine_versions(versions[presentation.id]))
        for rater, playlist in key.playlists.items()
        for presentation in playlist
        if presentation.id in versions
    ]


def compute_progress(key: Key, responses: Iterable[Response]) -> list[RaterProgress]:
    """List each rater's progress. A done item has all ratings, or says why it is unratable."""
    done = {
        response.presentation.id: response.answer
        for response in responses
        if len(response.answer.valid_ratings) == len(key.scales)
        or (response.answer.is_unratable and response.answer.comment.strip())
    }
    return [
        RaterProgress(
            rater,
            len(playlist),
            sum(done[entry.id].is_unratable for entry in playlist if entry.id in done),
            [number for number, entry in enumerate(playlist, 1) if entry.id not in done],
        )
        for rater, playlist in key.playlists.items()
    ]


def _validate_answers(content: AnswersFile, key: Key, path: Path) -> None:
    valid_ids = {presentation.id for presentation in key.playlists.get(content.rater, ())}
    scales = {scale.name: scale for scale in key.scales}
    for presentation_id, answer in content.answers.items():
        if presentation_id not in valid_ids:
            raise VoiceqaError(f"{path}: rater {content.rater} has no item {presentation_id}")
        for name, value in answer.ratings.items():
            scale = scales.get(name)
            if (
                not scale
                or not scale.low <= value <= scale.high
                or (scale.has_buttons and value % 1)
            ):
                raise VoiceqaError(f"{path}: {name} = {value:g} is no rating of this test")


def _combine_versions(versions: Sequence[Answer]) -> Answer:
    """Take the latest edit, with any rating that only an earlier version has, as the page does."""
    ordered = sorted(versions, key=lambda answer: answer.updated_ms)
    ratings = {name: value for answer in ordered for name, value in answer.ratings.items()}
    is_played = any(answer.is_played for answer in ordered)
    return ordered[-1].model_copy(update={"ratings": ratings, "is_played": is_played})


def _format_ranges(numbers: Sequence[int]) -> str:
    members = set(numbers)
    starts = [number for number in numbers if number - 1 not in members]
    ends = [number for number in numbers if number + 1 not in members]
    ranges = [
        str(start) if start == end else f"{start}-{end}"
        for start, end in zip(starts, ends, strict=True)
    ]
    if len(ranges) > MAX_LISTED_RANGES:
        ranges[MAX_LISTED_RANGES:] = ["..."]
    return ", ".join(ranges)
