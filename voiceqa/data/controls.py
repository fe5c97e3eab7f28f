"""Controls: unrated ordinary speakers, as data directories under data/controls."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from voiceqa.config.ridge import ControlsConfig
from voiceqa.data.datadir import RATING_COLUMNS, Corpus, DataDir, Utterance, read_datadir
from voiceqa.data.kaldi_text import kaldi_id
from voiceqa.data.table_corpus import build_recording_index
from voiceqa.errors import VoiceqaError


def get_controls_directory(datadir: Path, name: str) -> Path:
    """Return the data directory of one corpus of controls."""
    return datadir / "controls" / name


def unrated_speakers(
    corpus: Corpus, files: dict[str, list[Path]], metadata: pd.DataFrame | None = None
) -> DataDir:
    """Build a data directory with one unrated visit for each speaker.

    Args:
        corpus: The corpus, whose name prefixes every id.
        files: The audio paths, by speaker.
        metadata: Further columns of visits.csv, such as `age`, indexed by speaker.
    """
    visit_ids = {speaker: kaldi_id(f"{corpus.name}_{speaker}") for speaker in files}
    utterances = [
        Utterance(f"{visit_id}-{index}", f"{visit_id}-{index}", path, visit_id, visit_id)
        for speaker, visit_id in visit_ids.items()
        for index, path in enumerate(files[speaker], 1)
    ]
    visits = pd.DataFrame({"visit": pd.Series(visit_ids), "site": corpus.name})
    if metadata is not None:
        visits = visits.join(metadata)
    return DataDir(corpus, utterances, visits, pd.DataFrame(columns=RATING_COLUMNS))


def scan_control_recordings(name: str, directory: Path) -> DataDir:
    """Read a Kaldi data directory, or a directory with a subdirectory or file for each speaker."""
    paths_by_speaker: dict[str, list[Path]] = {}
    for entry in build_recording_index(directory, allow_commands=False).entries:
        if entry.path.is_symlink() and not entry.path.exists():
            raise VoiceqaError(f"{entry.path} is a broken symbolic link to {entry.path.readlink()}")
        if not entry.path.exists():
            raise VoiceqaError(
                f"the controls in {directory} must be whole audio files, but {entry.name} is not"
            )
        speaker = entry.speaker or next(iter(entry.groups), entry.stem)
        paths_by_speaker.setdefault(speaker, []).append(entry.path)
    return unrated_speakers(Corpus(name, {}), paths_by_speaker)


def read_controls(datadir: Path, controls: Sequence[ControlsConfig]) -> list[DataDir]:
    """Read the data directory of each corpus in `controls`."""
    return [
        read_datadir(get_controls_directory(datadir, config.name), made_by_stage=1)
        for config in controls
    ]
