"""The labelled clips of the public corpora, split by speaker into train, dev and test."""

import csv
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from voiceqa.audio.discovery import find_audio_files
from voiceqa.audio.dsp import split_into_frames, to_decibels
from voiceqa.audio.io import TimeRange, Waveform, read_channels, slice_waveform

SPLIT_BY_HASH = ("test", "dev", "train", "train", "train")
PVQD_TASKS = {"/a/": "a", "/i/": "i"} | dict.fromkeys(
    ("blue", "hard", "away", "egg", "lemon", "peter"), "speech"
)


@dataclass(frozen=True)
class Clip:
    corpus: str
    speaker: str  # for an environmental sound, its category and source
    label: str  # a class of the frame classifier, or "egg"
    path: Path
    waveform: Waveform
    snr_db: float = (
        40  # of the source recording; the default is for those without background frames
    )
    time_range: TimeRange | None = None  # within the file
    has_egg: bool = False  # whether its speaker was recorded with an electroglottograph

    @property
    def split(self) -> str:
        """`train`, `dev` or `test`, by a hash of the speaker."""
        split = SPLIT_BY_HASH[
            zlib.crc32(f"{self.corpus} {self.speaker}".encode()) % len(SPLIT_BY_HASH)
        ]
        # Too few speakers have an EGG to fill three splits.
        return "test" if self.has_egg and split == "dev" else split


def read_clips(corpora_directory: Path) -> list[Clip]:
    """Read every clip. docs/development.md gives the directory layout."""
    readers = (_read_pvqd, _read_saarbruecken, _read_speechocean, _read_telephone, _read_esc10)
    return [clip for reader in readers for clip in reader(corpora_directory)]


def read_trimmed_vowels(corpora_directory: Path) -> list[Clip]:
    """Read the vowels of svd_vowels and minsk2020, which the two networks were not trained on."""
    with (corpora_directory / "svd_vowels/sessions.csv").open() as file:
        speakers = {row["session"]: row["speaker"] for row in csv.DictReader(file)}
    clips = []
    for path in find_audio_files(corpora_directory / "svd_vowels"):
        session, task = path.stem.split("-", 1)
        clips.append(Clip("Saarbrücken", speakers[session], task[0], path, read_mono(path)))
    for path in find_audio_files(corpora_directory / "minsk2020"):
        speaker, task = path.stem.split("_")
        clips.append(
            Clip("Minsk2020", f"{path.parent.name} {speaker}", task, path, read_mono(path))
        )
    return clips


def read_mono(path: Path) -> Waveform:
    """Read the louder channel."""
    return max((channel.waveform for channel in read_channels(path)), key=np.std)


def compute_frame_power(waveform: Waveform) -> np.ndarray:
    """Compute each frame's power above 100 Hz, excluding inaudible rumble."""
    frames = split_into_frames(waveform)
    return (np.abs(np.fft.rfft(frames * np.hanning(frames.shape[1]))[:, 2:]) ** 2).sum(
        axis=1
    ) + 1e-20


def _estimate_snr_db(clip: Waveform, recording_power: np.ndarray) -> float:
    non_silent = recording_power[recording_power > 1e-9 * recording_power.max()]
    return float(
        to_decibels(compute_frame_power(clip).mean() / np.percentile(non_silent, 5)).clip(22, 60)
    )


def _read_pvqd(corpora: Path) -> Iterator[Clip]:
    with (corpora / "pvqd_task_times.csv").open() as file:
        times = {row["Participant ID"].strip().upper(): row for row in csv.DictReader(file)}
    for path in find_audio_files(corpora / "pvqd"):
        match = re.match(r"[A-Z]+\d+", path.name.upper())
        if match and (row := times.get(match[0])):
            waveform = read_mono(path)
            power = compute_frame_power(waveform)
            for task, label in PVQD_TASKS.items():
                if row[f"{task} Start"] and row[f"{task} End"]:
                    time_range = float(row[f"{task} Start"]), float(row[f"{task} End"])
                    if len(clip := slice_waveform(waveform, *time_range)) > 4000:
                        yield Clip(
                            "PVQD",
                            match[0],
                            label,
                            path,
                            clip,
                            _estimate_snr_db(clip, power),
                            time_range,
                        )


def _read_saarbruecken(corpora: Path) -> Iterator[Clip]:
    with (corpora / "svd/sessions.csv").open() as file:
        speakers = {row["session"]: row["speaker"] for row in csv.DictReader(file)}
    sessions = (path.stem.split("-")[0] for path in corpora.glob("svd/egg/*"))
    egg_speakers = {speakers.get(session, session) for session in sessions}
    for path in find_audio_files(corpora / "svd"):
        session, task = path.stem.split("-", 1)
        label = {"phrase": "speech", "phrase-egg": "egg"}.get(task, task[0])
        label = "vowel" if task.endswith("lhl") else label
        speaker = speakers.get(session, session)
        yield Clip(
            "Saarbrücken", speaker, label, path, read_mono(path), has_egg=speaker in egg_speakers
        )


def _read_speechocean(corpora: Path) -> Iterator[Clip]:
    for directory in sorted((corpora / "speechocean762/WAVE").iterdir()):
        for path in find_audio_files(directory)[:3]:
            waveform = read_mono(path)
            snr_db = _estimate_snr_db(waveform, compute_frame_power(waveform))
            yield Clip("speechocean762", directory.name, "speech", path, waveform, snr_db)


def _read_telephone(corpora: Path) -> Iterator[Clip]:
    for path in find_audio_files(corpora / "uams_pd"):
        yield Clip("telephone", path.stem, "a", path, read_mono(path))


def _read_esc10(corpora: Path) -> Iterator[Clip]:
    for path in find_audio_files(corpora / "esc10"):
        source = f"{path.parent.name} {path.stem.split('-')[1]}"
        yield Clip("ESC-10", source, "other", path, read_mono(path))
