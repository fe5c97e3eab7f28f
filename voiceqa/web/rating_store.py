"""A visit's rating.json: its assessment, with what that was computed from."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field

from pydantic import TypeAdapter, ValidationError

from voiceqa.errors import UnusableAudio, VoiceqaError
from voiceqa.files import hash_values, read_versioned_json
from voiceqa.inference.results import Assessment
from voiceqa.segmentation.config import DETECTOR_VERSION
from voiceqa.segmentation.types import UNKNOWN_TASK
from voiceqa.web.audio_cache import FileHash
from voiceqa.web.models import FORMAT_VERSION, Visit
from voiceqa.web.repository import ClinicRepository
from voiceqa.web.storage import RATING_FILENAME

type AudioHashes = dict[str, FileHash]  # by recording id


@dataclass(frozen=True)
class _StoredRating:
    """The content of rating.json. Release 0.2.0 wrote only the first two keys."""

    of: str  # `_hash_annotations` of the visit
    assessment: Assessment
    audio: AudioHashes = field(default_factory=dict)
    detector_version: int | None = None


_STORED_RATING_ADAPTER = TypeAdapter(_StoredRating)


class RatingStore:
    """Reads and writes rating.json. A file that is damaged or outdated counts as absent."""

    def __init__(self, repository: ClinicRepository) -> None:
        self._repository = repository

    def read_assessment(self, visit: Visit, model_label: str) -> Assessment | None:
        """Return the stored assessment, if the visit's audio and annotations are unchanged.

        One by another model than `model_label` can't be reproduced, so it is returned whichever
        detector segmented it.
        """
        stored = self._read(visit)
        if stored is None or not stored.assessment.ok:
            return None
        is_current = stored.audio and stored.detector_version == DETECTOR_VERSION
        return stored.assessment if is_current or stored.assessment.model != model_label else None

    def write_assessment(self, visit: Visit, audio: AudioHashes, assessment: Assessment) -> None:
        """Store the `assessment` of the files with the hashes `audio`."""
        stored = _StoredRating(_hash_annotations(visit), assessment, audio, DETECTOR_VERSION)
        with suppress(OSError):  # a full disk must not prevent the display of a rating
            self._repository.write_rating(visit, asdict(stored))

    def hash_audio(self, visit: Visit, stored: AudioHashes | None = None) -> AudioHashes:
        """Hash the included recordings that can be read, reusing the valid ones of `stored`."""
        hashes = {}
        for recording in visit.included_recordings:
            path = self._repository.get_recording_path(visit, recording)
            with suppress(UnusableAudio):
                stored_hash = stored.get(recording.id) if stored else None
                hashes[recording.id] = self._repository.audio_cache.hash_file(path, stored_hash)
        return hashes

    def _read(self, visit: Visit) -> _StoredRating | None:
        path = self._repository.get_visit_directory(visit) / RATING_FILENAME
        try:
            content = read_versioned_json(path, FORMAT_VERSION)
            stored = _STORED_RATING_ADAPTER.validate_python(content)
        except (OSError, VoiceqaError, ValidationError):
            return None
        if stored.of != _hash_annotations(visit):
            return None
        if stored.audio and stored.audio != self.hash_audio(visit, stored.audio):
            return None
        return stored


def _hash_annotations(visit: Visit) -> str:
    """Hash the recordings' ids, segments and tasks.

    The hash is stored, so its input must not change: an unknown task adds nothing to it.
    """
    entries = []
    for recording in visit.included_recordings:
        tasks = [] if recording.task == UNKNOWN_TASK else [recording.task]
        entries.append((recording.id, recording.model_dump()["segments"], *tasks))
    return hash_values(entries)
