"""The records of a clinic directory. Their field names are the keys of its JSON files.

A new field with a default is stored, served and editable without further code.
"""

import secrets
from collections.abc import Iterable
from dataclasses import astuple
from typing import Annotated, Any

from pydantic import AfterValidator, Field, FiniteFloat, PlainSerializer, ValidateAs

from voiceqa.config.loading import Settings
from voiceqa.data.scales import CAPEV, GRBAS
from voiceqa.segmentation.types import SPEECH, UNKNOWN_TASK, Segment
from voiceqa.text import replace_control_characters
from voiceqa.web.errors import NotFoundError

FORMAT_VERSION = 1  # of every file but visit.json
VISIT_FORMAT_VERSION = 2
ID_PATTERN = "[0-9a-f]{12}"
# The fields that an update can't set.
READ_ONLY_FIELDS = frozenset({"id", "patient", "revision", "created", "recordings"})
MAX_NAME_LENGTH = 200
MAX_TEXT_LENGTH = 10_000
EXAMINER_SCALES = GRBAS | CAPEV  # (minimum, maximum) of each scale that an examiner can rate
DEFAULT_READING = (
    "Early on a cool May morning, we rowed over to the island. Hannah had hot tea in a heavy "
    "flask, and Paul packed a paper bag of apples. All along the way, the air was mild."
)


def _sanitise_line(text: str) -> str:
    return replace_control_characters(" ".join(text.split()))


def _sanitise_text(text: str) -> str:
    return "\n".join(map(_sanitise_line, text.strip().splitlines()))


def generate_id() -> str:
    """Return a random record id. Paths are built from ids, never from user input."""
    return secrets.token_hex(6)


Id = Annotated[str, Field(pattern=f"^{ID_PATTERN}$")]
Line = Annotated[str, Field(max_length=MAX_NAME_LENGTH), AfterValidator(_sanitise_line)]
Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH), AfterValidator(_sanitise_text)]
# In JSON, a segment is the array [task, start, end].
SegmentArray = tuple[str, FiniteFloat, FiniteFloat]
SegmentField = Annotated[
    Segment, ValidateAs(SegmentArray, lambda array: Segment(*array)), PlainSerializer(astuple)
]


class Preferences(Settings):
    reading: Text = DEFAULT_READING
    rate_blind: bool = False  # hide the model's ratings until the examiner has entered ratings


class Patient(Settings):
    id: Id
    revision: int = 0  # incremented by each update
    name: Line
    sex: Annotated[str, Field(pattern="^[FM]?$")] = ""


class Recording(Settings):
    id: Id
    name: Line  # the uploaded file's name
    suffix: Annotated[str, Field(pattern=r"^(\.[a-z0-9]{1,5})?$")]
    task: Annotated[str, Field(pattern=f"^({UNKNOWN_TASK}|{SPEECH}|[aiueo])$")] = UNKNOWN_TASK
    # The user's annotation. None selects automatic segmentation; () excludes the recording.
    segments: tuple[SegmentField, ...] | None = None

    @property
    def filename(self) -> str:
        return f"{self.id}{self.suffix}"


class Visit(Settings):
    id: Id
    patient: Id
    revision: int = 0  # likewise; a rating reports it, so that the page notices an outdated visit
    created: float  # Unix time, which orders visits with the same date
    name: Line
    date: Annotated[str, Field(pattern=r"^\d{4}-\d\d-\d\d$")]
    examiner: Line = ""
    notes: Text = ""
    recordings: tuple[Recording, ...] = ()
    own_ratings: dict[str, FiniteFloat] = {}  # noqa: RUF012 (pydantic copies defaults)

    @property
    def included_recordings(self) -> list[Recording]:
        """The recordings that the user has not excluded by deleting all their segments."""
        return [recording for recording in self.recordings if recording.segments != ()]

    @property
    def has_results(self) -> bool:
        """Whether the visit appears in reports: it has audio to rate, or the examiner's ratings."""
        return bool(self.included_recordings or self.own_ratings)

    def get_recording(self, recording_id: str) -> Recording:
        """Return the recording with this id, or raise `NotFoundError`."""
        for recording in self.recordings:
            if recording.id == recording_id:
                return recording
        raise NotFoundError("this recording has been deleted")


def list_examiner_scales(visits: Iterable[Visit]) -> list[str]:
    """List the scales that the examiner rated in any of `visits`, in their standard order."""
    rated_scales = {scale for visit in visits for scale in visit.own_ratings}
    return [scale for scale in EXAMINER_SCALES if scale in rated_scales]


def migrate_visit_from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Add each recording's `task`. It is unknown, so the visit's ratings stay as they are."""
    recordings = [recording | {"task": UNKNOWN_TASK} for recording in content["recordings"]]
    return content | {"recordings": recordings}
