"""The records of a listening test. Their field names are the keys of its JSON files."""

from pathlib import Path

from pydantic import FiniteFloat, ValidationError

from voiceqa.config.loading import Settings
from voiceqa.errors import VoiceqaError
from voiceqa.files import read_versioned_json

FORMAT_VERSION = 1  # of the key and of the answers files
KEY_FILENAME = "key.json"
MAX_BUTTON_COUNT = 11


class Scale(Settings):
    name: str
    title: str  # as the raters see it
    group: str = ""  # the heading above it on the page, such as GRBAS
    low: int
    high: int
    labels: tuple[str, ...] = ()  # of each button, or of the two ends

    @property
    def has_buttons(self) -> bool:
        """Whether it is rated in whole steps, and not on a visual analogue scale."""
        return self.high - self.low < MAX_BUTTON_COUNT


class Item(Settings):
    """What is rated as one: a recording of a directory, or all the recordings of a visit."""

    tasks_by_file: dict[str, str]  # paths relative to `Key.audio_directory`; "" for an unknown task
    patient: str = ""  # empty if the source doesn't identify patients
    visit: str = ""
    sex: str = ""

    @property
    def display_name(self) -> str:
        return f"{self.patient} ({self.visit})" if self.visit else " + ".join(self.tasks_by_file)


class Presentation(Settings):
    """One entry of a rater's playlist."""

    id: str  # random; the stem of its audio file
    item_index: int  # into `Key.items`
    trial: int  # 1, or 2 for the repeat


class Key(Settings):
    """The organiser's record of a test, which links the random ids to the recordings."""

    test_id: str
    seed: int
    cut: str | None
    audio_directory: str
    scales: tuple[Scale, ...]
    items: tuple[Item, ...]
    playlists: dict[str, tuple[Presentation, ...]]  # by rater


class Answer(Settings):
    ratings: dict[str, FiniteFloat]  # by scale name
    is_played: bool  # to its end
    is_unratable: bool
    comment: str
    updated_ms: int  # Unix time of the last edit; 0 if the item was only played

    @property
    def valid_ratings(self) -> dict[str, float]:
        """The ratings, unless the item is unratable or was not played to its end."""
        return self.ratings if self.is_played and not self.is_unratable else {}


class AnswersFile(Settings):
    """What a rater's page saves."""

    test_id: str
    rater: str
    answers: dict[str, Answer]  # by `Presentation.id`


def read_record[S: Settings](record_type: type[S], path: Path) -> S:
    """Read a key or an answers file, or raise `VoiceqaError`."""
    try:
        return record_type.model_validate(read_versioned_json(path, FORMAT_VERSION))
    except ValidationError as error:
        details = error.errors()[0]
        location = ".".join(map(str, details["loc"])) or "content"
        raise VoiceqaError(f"{path} is damaged: {location}: {details['msg']}") from error
