"""Open any audio file as tracks of samples. The format is detected from the content."""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import soundfile

from voiceqa.audio import csl, headers
from voiceqa.audio.tracks import BLOCK_FRAMES, TRUNCATED_MESSAGE, SampleBlock, Track
from voiceqa.errors import UnusableAudio

# libsndfile is tried first on these formats. FFmpeg takes 0.1 s to import, and decodes a
# big-endian WAV as noise.
_WAV_AND_FLAC = (b"RIFF", b"RIFX", b"fLaC")


class UnreadableFileError(UnusableAudio):
    """A path that the operating system can't open, so its content is unknown."""


@contextmanager
def open_tracks(path: Path) -> Iterator[list[Track]]:
    """Open a file's audio tracks, of which there is at least one. Raises `UnusableAudio`."""
    with ExitStack() as stack:
        try:
            yield _find_tracks(stack.enter_context(_open_regular_file(path)), stack)
        except FileNotFoundError as error:
            raise UnreadableFileError("there is no such file; check its name") from error
        except OSError as error:
            path_type = "folder" if os.path.isdir(path) else "file"  # noqa: PTH112 (never raises)
            raise UnreadableFileError(
                f"the {path_type} can't be read ({error.strerror})"
            ) from error


def _open_regular_file(path: Path) -> BinaryIO:
    if "\0" in str(path):
        raise FileNotFoundError
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        os.scandir(path).close()  # raises OSError if it can't be read
    if not stat.S_ISREG(mode):  # opening a pipe would block
        raise UnusableAudio("this is not a file")
    return path.open("rb", buffering=0)


def _find_tracks(file: BinaryIO, stack: ExitStack) -> list[Track]:
    header = file.read(28)
    if not header:
        raise UnusableAudio("the file is empty; copy or export it again")
    if header.startswith(csl.SIGNATURE):
        return csl.read_csl(file)
    headers.check_not_truncated(file, header)
    is_stale = headers.has_stale_size(file, header)
    if header.startswith(_WAV_AND_FLAC) and not is_stale:
        file.seek(0)
        with suppress(soundfile.LibsndfileError):
            sound_file = stack.enter_context(soundfile.SoundFile(file))
            # libsndfile fails at the end of a FLAC without a duration, and of an MP3 inside a WAV.
            if sound_file.frames < 2**62 and not sound_file.subtype.startswith("MPEG"):
                seconds = sound_file.frames / sound_file.samplerate
                blocks = _iter_blocks(sound_file)
                return [Track(sound_file.samplerate, sound_file.channels, seconds, blocks)]
    if header.startswith(b"RIFX"):
        raise UnusableAudio(TRUNCATED_MESSAGE)

    from voiceqa.audio import ffmpeg

    return ffmpeg.read_tracks(file, ignore_wav_size=is_stale and header.startswith(b"RIFF"))


def _iter_blocks(sound_file: soundfile.SoundFile) -> Iterator[SampleBlock]:
    remaining_frames = sound_file.frames
    with suppress(soundfile.LibsndfileError):
        while len(block := sound_file.read(BLOCK_FRAMES, "float32", always_2d=True)):
            remaining_frames -= len(block)
            yield block
    if remaining_frames > 0:
        raise UnusableAudio(TRUNCATED_MESSAGE)
