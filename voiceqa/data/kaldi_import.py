"""Import an external Kaldi data directory as a list of recordings, without modifying it."""

import os
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from voiceqa.audio.io import SAMPLE_RATE, Waveform, slice_waveform, write_audio
from voiceqa.data.kaldi_text import KaldiSegmentEntry, read_kaldi_segments, read_pairs
from voiceqa.data.tables.recording_index import RecordingEntry
from voiceqa.errors import VoiceqaError, raise_problems
from voiceqa.files import hash_values
from voiceqa.segmentation.channel_selection import read_voice_channel

MAX_OVERSHOOT_SECONDS = 0.5  # of a segment's end, as in Kaldi's extract-segments


@dataclass(frozen=True)
class KaldiImporter:
    """Extracts segments, and the output of wav.scp commands, as WAV files into `copies`."""

    directory: Path
    copies: Path
    allow_commands: bool

    def list_entries(self) -> list[RecordingEntry]:
        """List the utterances, without running or writing anything."""
        sources = read_pairs(self.directory / "wav.scp")
        commands = [key for key, source in sources.items() if source.endswith("|")]
        if commands and not self.allow_commands:
            raise VoiceqaError(
                f"{self.directory}/wav.scp has commands, as for {commands[0]}. Read them, and if "
                "you trust them give --allow_commands, or allow_commands in conf/corpus.yaml"
            )
        speakers = read_pairs(self.directory / "utt2spk")
        entries = []
        errors = []
        for key, segment in self._read_segments(sources).items():
            if segment.recording not in sources or key not in speakers:
                errors.append(f"{key} is missing from wav.scp or utt2spk")
                continue
            source = sources[segment.recording]
            if segment.time_range or source.endswith("|"):
                path = self.copies / f"{hash_values(key)}.wav"
            else:
                path = self._resolve_path(source)
            groups = tuple({segment.recording, speakers[key]})
            entries.append(RecordingEntry(key, path, groups, speakers[key]))
        raise_problems(f"the files in {self.directory} are inconsistent", errors)
        return entries

    def extract_audio(self, entries: list[RecordingEntry]) -> None:
        """Write the WAV file of each entry that is a segment or a command."""
        sources = read_pairs(self.directory / "wav.scp")
        segments = self._read_segments(sources)
        by_channel = defaultdict(list)
        for entry in entries:
            if entry.path.parent == self.copies:
                segment = segments[entry.name]
                by_channel[segment.recording, segment.channel].append(entry)
        errors = []
        for recording, channel in tqdm(
            by_channel, "Reading wav.scp", unit="file", disable=not by_channel
        ):
            try:
                with self._open_source(sources[recording]) as path:
                    waveform = read_voice_channel(path, channel)
                for entry in by_channel[recording, channel]:
                    write_audio(
                        entry.path, _slice_entry(waveform, entry.name, segments[entry.name])
                    )
            except VoiceqaError as error:
                errors.append(f"{recording}: {error}")
        raise_problems(f"{self.directory}/wav.scp can't be used", errors)

    def _read_segments(self, sources: dict[str, str]) -> dict[str, KaldiSegmentEntry]:
        path = self.directory / "segments"
        if path.exists():
            return read_kaldi_segments(path)
        return {key: KaldiSegmentEntry(key) for key in sources}

    def _list_search_roots(self) -> list[Path]:
        """List the bases of relative paths in wav.scp. Kaldi's is the recipe above data/<set>.

        If data/<set> is a symbolic link, the parents of its target follow its own.
        """
        directories = Path(os.path.normpath(self.directory.absolute())), self.directory.resolve()
        return [root for path in directories for root in (path.parent.parent, path.parent, path)]

    def _resolve_path(self, source: str) -> Path:
        candidates = [root / source for root in self._list_search_roots()]
        return next(filter(Path.exists, candidates), candidates[0])

    @contextmanager
    def _open_source(self, source: str) -> Iterator[Path]:
        """Yield the file of a wav.scp value; for a command, a temporary file with its output."""
        if not source.endswith("|"):
            yield self._resolve_path(source)
            return
        with tempfile.NamedTemporaryFile() as output:
            process = subprocess.run(
                ["bash", "-o", "pipefail", "-c", source.removesuffix("|")],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                cwd=self._list_search_roots()[0],
            )
            if process.returncode:
                stderr = " ".join(process.stderr.decode(errors="replace").split())[-200:]
                raise VoiceqaError(f"its command failed with status {process.returncode}. {stderr}")
            yield Path(output.name)


def _slice_entry(waveform: Waveform, key: str, segment: KaldiSegmentEntry) -> Waveform:
    duration_seconds = len(waveform) / SAMPLE_RATE
    start, end = segment.time_range or (0, duration_seconds)
    if end == -1:  # Kaldi's notation for the end of the recording
        end = duration_seconds
    if (
        not (0 <= start < end <= duration_seconds + MAX_OVERSHOOT_SECONDS)
        or start >= duration_seconds
    ):
        raise VoiceqaError(
            f"segment {key} ({start:g} to {end:g} s) is not within the recording's "
            f"{duration_seconds:.2f} s"
        )
    return slice_waveform(waveform, start, end)
