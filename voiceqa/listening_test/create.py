"""`voiceqa listening-test create`: write a directory for each rater, and the organiser's key."""

import logging
import os
import re
import secrets
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from voiceqa.data.task_labels import find_named_vowels
from voiceqa.errors import UnusableAudio, VoiceqaError, list_problems
from voiceqa.files import atomic_write_directory, write_versioned_json
from voiceqa.inference.inputs import VisitInput, list_recording_paths, make_visit_input
from voiceqa.listening_test.models import FORMAT_VERSION, KEY_FILENAME, Key, Scale
from voiceqa.listening_test.pages import render_page
from voiceqa.listening_test.playlists import build_playlists, generate_id
from voiceqa.listening_test.sources import Source, SourceItem
from voiceqa.listening_test.stimuli import StimulusOptions, anonymise_flac, render_stimulus
from voiceqa.parallel import get_thread_count, limit_blas_threads
from voiceqa.text import normalise, replace_control_characters

log = logging.getLogger(__name__)

_RATER_NAME_PATTERN = r"[^\W_][\w -]{0,39}"
_WINDOWS_DEVICE_PATTERN = r"con|prn|aux|nul|(com|lpt)\d"


@dataclass(frozen=True)
class Anchor:
    """A reference recording that every rater hears first, with its label."""

    path: Path
    label: str


@dataclass(frozen=True)
class ListeningTestConfig:
    """The options of `create`, which docs/listening_test.md describes."""

    raters: Sequence[str]
    scales: tuple[Scale, ...]
    anchors: Sequence[Anchor]
    instructions: str
    raters_per_item: int
    repeat_fraction: float
    seed: int | None
    cut: str | None
    channel: int | None

    def __post_init__(self) -> None:
        for rater in self.raters:
            is_device_name = re.fullmatch(_WINDOWS_DEVICE_PATTERN, rater.lower())
            if is_device_name or not re.fullmatch(_RATER_NAME_PATTERN, rater):
                raise VoiceqaError(
                    "a rater's name must be a directory name of 1 to 40 letters, digits, spaces, "
                    f"'-' and '_', got {rater!r}"
                )
        if len(set(map(normalise, self.raters))) < len(self.raters):
            raise VoiceqaError(f"--raters names a rater twice: {','.join(self.raters)}")
        if not 1 <= self.raters_per_item <= len(self.raters):
            raise VoiceqaError(
                f"--raters_per_item must be from 1 to {len(self.raters)}, "
                f"got {self.raters_per_item}"
            )
        if not 0 <= self.repeat_fraction <= 1:
            raise VoiceqaError(f"--repeat must be from 0 to 1, got {self.repeat_fraction}")
        if self.seed is not None and self.seed < 0:
            raise VoiceqaError(f"--seed must be >= 0, got {self.seed}")


def parse_anchors(specifications: Sequence[str]) -> list[Anchor]:
    """Parse each `FILE` or `FILE=LABEL`. The default label doesn't reveal the file's name."""
    anchors = []
    for number, text in enumerate(specifications, 1):
        name, _, label = (text, "", "") if os.path.lexists(text) else text.partition("=")
        anchors.append(Anchor(Path(name), label or f"Example {number}"))
    return anchors


def create_listening_test(
    source: Source, config: ListeningTestConfig, output_directory: Path
) -> bool:
    """Write the test into a new or empty directory, and return whether every item was usable."""
    _check_output_directory(output_directory, source)
    items = _exclude_anchors(source.items, config.anchors)
    named_vowels = find_named_vowels(list_recording_paths(item.audio for item in items))
    options = StimulusOptions(config.cut, config.channel, source.segments, named_vowels)
    with (
        atomic_write_directory(output_directory) as directory,
        tempfile.TemporaryDirectory(dir=directory) as temp_name,
    ):
        anchor_paths = _render_anchors(config.anchors, options, Path(temp_name))
        rendered = _render_items(items, options, Path(temp_name))
        key = _build_key([item for item, _ in rendered], source, config)
        for rater, playlist in key.playlists.items():
            anchor_ids = [generate_id() for _ in config.anchors]
            stimulus_paths = dict(zip(anchor_ids, anchor_paths, strict=True))
            stimulus_paths |= {entry.id: rendered[entry.item_index][1] for entry in playlist}
            page = _render_rater_page(key, rater, anchor_ids, config)
            _write_rater_directory(directory / rater, page, stimulus_paths)
        write_versioned_json(directory / KEY_FILENAME, FORMAT_VERSION, key.model_dump())
    _print_summary(key, output_directory)
    return len(rendered) == len(items)


def _check_output_directory(directory: Path, source: Source) -> None:
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise VoiceqaError(f"{directory} exists and is not empty; name a new directory")
    if source.directory and directory.resolve().is_relative_to(source.directory.resolve()):
        raise VoiceqaError(
            f"{directory} is inside {source.directory}, where its audio would be mistaken for "
            "further recordings; name a directory outside it"
        )


def _exclude_anchors(items: Sequence[SourceItem], anchors: Sequence[Anchor]) -> list[SourceItem]:
    """Remove the items that contain an anchor, since its label would reveal their rating."""
    anchor_paths = {os.path.realpath(anchor.path) for anchor in anchors}
    retained = []
    for item in items:
        if anchor_paths.isdisjoint(map(os.path.realpath, list_recording_paths([item.audio]))):
            retained.append(item)
        else:
            log.info("Not rated, since it is an anchor: %s", item.display_name)
    return retained


def _render_anchors(
    anchors: Sequence[Anchor], options: StimulusOptions, directory: Path
) -> list[Path]:
    paths = []
    for anchor in anchors:
        try:
            paths.append(_write_stimulus(make_visit_input(anchor.path), options, directory))
        except UnusableAudio as error:
            raise VoiceqaError(f"anchor {anchor.path}: {error}") from error
    return paths


def _render_items(
    items: Sequence[SourceItem], options: StimulusOptions, directory: Path
) -> list[tuple[SourceItem, Path]]:
    """Return each usable item with the path of its stimulus, and log the others."""
    rendered = []
    errors = []
    with limit_blas_threads(), ThreadPoolExecutor(get_thread_count()) as executor:
        futures = [
            executor.submit(_write_stimulus, item.audio, options, directory) for item in items
        ]
        try:
            progress = tqdm(futures, unit="item", leave=False, disable=None)
            for item, future in zip(items, progress, strict=True):
                try:
                    rendered.append((item, future.result()))
                except UnusableAudio as error:
                    errors.append(replace_control_characters(f"{item.display_name}: {error}"))
        finally:
            executor.shutdown(cancel_futures=True)
    if not rendered:
        raise VoiceqaError(list_problems("there is no usable recording to rate", errors))
    if errors:
        log.warning("%s", list_problems(f"Left out ({len(errors)} of {len(items)})", errors))
    return rendered


def _write_stimulus(visit: VisitInput, options: StimulusOptions, directory: Path) -> Path:
    content, warnings = render_stimulus(visit, options)
    for warning in warnings:
        log.warning("%s", replace_control_characters(warning))
    path = directory / generate_id()
    path.write_bytes(content)
    return path


def _build_key(items: Sequence[SourceItem], source: Source, config: ListeningTestConfig) -> Key:
    seed = secrets.randbits(32) if config.seed is None else config.seed
    patients = [item.patient or index for index, item in enumerate(items)]
    audio_directory = source.find_audio_directory(items)
    return Key(
        test_id=generate_id(),
        seed=seed,
        cut=config.cut,
        audio_directory=str(audio_directory),
        scales=config.scales,
        items=tuple(item.to_record(audio_directory) for item in items),
        playlists=build_playlists(
            patients, config.raters, config.raters_per_item, config.repeat_fraction, seed
        ),
    )


def _render_rater_page(
    key: Key, rater: str, anchor_ids: Sequence[str], config: ListeningTestConfig
) -> str:
    """Render a page. The template gets nothing of the key that would identify an item."""
    manifest = {
        "format_version": FORMAT_VERSION,
        "test_id": key.test_id,
        "rater": rater,
        "playlist": [presentation.id for presentation in key.playlists[rater]],
    }
    labels = [anchor.label for anchor in config.anchors]
    return render_page(
        "rater.html",
        manifest=manifest,
        scales=key.scales,
        anchor_labels=dict(zip(anchor_ids, labels, strict=True)),
        instructions=config.instructions,
    )


def _write_rater_directory(directory: Path, page: str, stimulus_paths: Mapping[str, Path]) -> None:
    """Write the files in the order of their random ids, so that no timestamp reveals anything."""
    audio_directory = directory / "audio"
    audio_directory.mkdir(parents=True)
    (directory / "index.html").write_text(page, encoding="utf-8", errors="replace")
    timestamp = time.time()
    for stimulus_id, stimulus_path in sorted(stimulus_paths.items()):
        path = audio_directory / f"{stimulus_id}.flac"
        path.write_bytes(anonymise_flac(stimulus_path.read_bytes()))
        os.utime(path, (timestamp, timestamp))


def _print_summary(key: Key, directory: Path) -> None:
    patient_count = len({item.patient for item in key.items} - {""})
    patients = f" of {patient_count} patients" if patient_count else ""
    print(f"{len(key.items)} items{patients}, ordered with --seed {key.seed}:")
    for rater, playlist in key.playlists.items():
        repeat_count = sum(presentation.trial > 1 for presentation in playlist)
        page_path = directory / rater / "index.html"
        print(f"  {page_path}: {len(playlist)} to rate, with {repeat_count} repeated")
    print(
        f"Give each rater only their own directory. Keep {directory / KEY_FILENAME}: it links the "
        "random names to your recordings, and no answer can be merged without it.\n"
        "Voices are personal data, even under random names: a listener may recognise a voice, or "
        "hear a name. Share them only as the patients' consent allows."
    )
