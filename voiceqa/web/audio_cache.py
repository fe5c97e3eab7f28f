"""Cache decoded and segmented recordings in memory, by the hash of their content."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Condition

from cachetools import LRUCache, cached

from voiceqa.audio.io import MAX_SECONDS, SAMPLE_RATE, read_channels
from voiceqa.data.segment_io import SegmentAnnotations
from voiceqa.errors import UnusableAudio
from voiceqa.files import file_sha256
from voiceqa.inference.error_isolation import isolate_errors
from voiceqa.inference.inputs import AudioInput, DecodedInput, VisitInput
from voiceqa.inference.task_selection import segment_with_tasks
from voiceqa.parallel import limit_blas_threads
from voiceqa.segmentation.channel_selection import Channel, select_channel
from voiceqa.segmentation.pipeline import SegmentationInput
from voiceqa.segmentation.types import UNKNOWN_TASK, Segment, SegmentationResult

MAX_VISIT_SAMPLES = (MAX_SECONDS + 1) * SAMPLE_RATE  # each cache holds the longest visit
MAX_CACHED_HASHES = 100_000


@dataclass(frozen=True)
class FileHash:
    """A file's SHA-256, which is valid while its size and modification time stay the same."""

    size_bytes: int = field(compare=False)
    mtime_ns: int = field(compare=False)
    sha256: str


@dataclass(frozen=True)
class _RecordingKey:
    """All that a recording contributes to its visit's segmentation."""

    file_hash: FileHash
    name: str
    task: str
    inferred_task: str
    segments: tuple[Segment, ...] | None
    path: Path = field(compare=False)


class AudioCache:
    """Thread-safe: concurrent requests for the same audio share one computation.

    Its methods raise `UnusableAudio` for a file that is missing or can't be decoded.
    """

    def __init__(self) -> None:
        self._hash_content = cached(LRUCache(MAX_CACHED_HASHES), condition=Condition())(
            lambda path, size_bytes, mtime_ns: FileHash(size_bytes, mtime_ns, file_sha256(path))
        )
        self._decode = cached(
            LRUCache(MAX_VISIT_SAMPLES, lambda channel: len(channel.recording.waveform)),
            key=lambda file_hash, _: file_hash,
            condition=Condition(),
        )(lambda _, path: select_channel(read_channels(path)))
        self._segment = cached(LRUCache(MAX_VISIT_SAMPLES, _count_samples), condition=Condition())(
            self._compute_segmentation
        )

    def hash_file(self, path: Path, stored: FileHash | None = None) -> FileHash:
        """Hash the file at `path`, unless it has the size and modification time of `stored`."""
        try:
            stat = path.stat()
            if stored and (stored.size_bytes, stored.mtime_ns) == (stat.st_size, stat.st_mtime_ns):
                return stored
            return self._hash_content(path, stat.st_size, stat.st_mtime_ns)
        except FileNotFoundError as error:
            raise UnusableAudio(
                f"the file is missing; restore {path}, or delete this recording and add it again"
            ) from error
        except OSError as error:
            raise UnusableAudio(f"the file can't be read ({error.strerror})") from error

    def is_same_content(self, first_path: Path, second_path: Path) -> bool:
        """Whether both files can be read and have the same bytes."""
        with suppress(OSError, UnusableAudio):
            is_same_size = first_path.stat().st_size == second_path.stat().st_size
            return is_same_size and self.hash_file(first_path) == self.hash_file(second_path)
        return False

    def read_channel(self, path: Path) -> Channel:
        """Decode the channel with the voice."""
        with isolate_errors():
            channel: Channel = self._decode(self.hash_file(path), path)
            return channel

    def segment_visit(
        self,
        visit: VisitInput,
        annotations: SegmentAnnotations,
        infer_task: Callable[[str], str] = lambda _: UNKNOWN_TASK,
    ) -> SegmentationResult:
        """Segment a visit of files, as `InferencePipeline` does. Every error names its files."""
        if not visit.inputs:
            raise UnusableAudio("this visit has no recording to rate")
        keys = []
        for recording in visit.inputs:
            path, name = Path(recording.path), recording.display_name
            segments = annotations.by_recording.get(recording.path)
            with _name_errors(name):
                file_hash = self.hash_file(path)
            segments_key = None if segments is None else tuple(segments)
            keys.append(
                _RecordingKey(file_hash, name, recording.task, infer_task(name), segments_key, path)
            )
        with limit_blas_threads(), isolate_errors():
            return self._segment(tuple(keys))

    def _compute_segmentation(self, keys: Sequence[_RecordingKey]) -> SegmentationResult:
        inferred_tasks = {key.name: key.inferred_task for key in keys}
        result = segment_with_tasks(
            self._read_inputs(keys), UNKNOWN_TASK, {}, inferred_tasks.__getitem__
        )
        reason = str(result.rejection or "")
        if not reason or any(reason.startswith(f"{key.name}: ") for key in keys):
            return result
        names = ", ".join(key.name for key in keys)
        return replace(result, rejection=UnusableAudio(f"{names}: {reason}"))

    def _read_inputs(self, keys: Sequence[_RecordingKey]) -> Iterator[DecodedInput]:
        total_samples = 0
        for key in keys:
            with _name_errors(key.name):
                channel = self.read_channel(key.path)
                sample_count = len(channel.recording.waveform)
                annotations = SegmentAnnotations({"": list(key.segments)} if key.segments else {})
                segments = annotations.get_segments("", sample_count / SAMPLE_RATE)
                total_samples += sample_count
                if total_samples > MAX_VISIT_SAMPLES:
                    raise UnusableAudio(
                        f"with it the visit is longer than {MAX_SECONDS // 60} minutes; "
                        "move it to another visit"
                    )
            source = SegmentationInput(key.name, channel, user_segments=segments)
            yield AudioInput(key.path, key.name, key.task), source


@contextmanager
def _name_errors(name: str) -> Iterator[None]:
    try:
        yield
    except UnusableAudio as error:
        raise UnusableAudio(f"{name}: {error}") from error


def _count_samples(result: SegmentationResult) -> int:
    return sum(len(recording.waveform) for recording in result.recordings)
