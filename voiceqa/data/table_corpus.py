"""Stage 1 for a corpus of recordings and rating tables, as described by conf/corpus.yaml."""

import logging
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pandas as pd

from voiceqa.config.corpus import CorpusConfig
from voiceqa.config.loading import load_settings
from voiceqa.data.datadir import RATING_COLUMNS, Corpus, DataDir, Utterance
from voiceqa.data.kaldi_import import KaldiImporter
from voiceqa.data.segment_io import read_segment_annotations
from voiceqa.data.sources import resolve_recipe_path
from voiceqa.data.tables.corpus import collect_rated_visits, make_utterance_id
from voiceqa.data.tables.recording_index import RecordingIndex, list_recording_entries
from voiceqa.data.tables.visits import RatedVisit
from voiceqa.files import file_sha256
from voiceqa.segmentation.types import Segment

log = logging.getLogger(__name__)

# Where the segments and command outputs of a Kaldi data directory are written as files.
EXTRACTED_AUDIO_DIRECTORY = Path("downloads/audio")


def prepare(source: str) -> DataDir:
    """Read the corpus that the corpus.yaml at `source` describes."""
    config = load_settings(CorpusConfig, Path(source))
    audio_directory = resolve_recipe_path(config.audio)
    recording_index = build_recording_index(
        audio_directory, allow_commands=config.allow_commands, join_files=config.join_files
    )
    visits = collect_rated_visits(config, recording_index)
    if importer := _open_kaldi_importer(audio_directory, allow_commands=config.allow_commands):
        importer.extract_audio([entry for visit in visits.values() for entry in visit.recordings])
    utterances = _build_utterances(visits)
    visit_rows = [
        {"visit": name, "site": "all"} | visit.metadata
        for name, visit in visits.items()
        if visit.recordings
    ]
    segments_by_path = read_corpus_segments(config, recording_index)
    segments = [
        replace(utterance, task=segment.task, span=(segment.start, segment.end))
        for utterance in utterances
        for segment in segments_by_path.get(str(utterance.path), ())
    ]
    ratings = _build_ratings_table(visits)
    return DataDir(build_corpus(config), utterances, pd.DataFrame(visit_rows), ratings, segments)


def read_corpus_segments(
    config: CorpusConfig, recording_index: RecordingIndex
) -> dict[str, list[Segment]]:
    """Read the corpus's table of segments, if it has one, by the path of each recording."""
    paths = [str(entry.path) for entry in recording_index.entries]
    return read_segment_annotations(
        config.segments and resolve_recipe_path(config.segments), paths
    ).by_recording


def build_corpus(config: CorpusConfig) -> Corpus:
    """Build the corpus description (name, scales, note and classes) from its config."""
    scales = config.scales.items()
    classes = {name: list(scale.classes) for name, scale in scales if scale.classes}
    return Corpus(config.name, {name: scale.limits for name, scale in scales}, config.note, classes)


def build_recording_index(
    audio_directory: Path, *, allow_commands: bool, join_files: bool = False
) -> RecordingIndex:
    """Index the recordings of an audio directory or a Kaldi data directory."""
    if importer := _open_kaldi_importer(audio_directory, allow_commands=allow_commands):
        entries = [
            replace(entry, needs_extraction=entry.path.parent == EXTRACTED_AUDIO_DIRECTORY)
            for entry in importer.list_entries()
        ]
    else:
        entries = list_recording_entries(audio_directory)
    return RecordingIndex(entries, join_files=join_files)


def _open_kaldi_importer(directory: Path, *, allow_commands: bool) -> KaldiImporter | None:
    if not (directory / "wav.scp").exists():
        return None
    return KaldiImporter(directory, EXTRACTED_AUDIO_DIRECTORY, allow_commands=allow_commands)


def _build_utterances(visits: dict[str, RatedVisit]) -> list[Utterance]:
    canonical_patients = _merge_duplicate_patients(visits)
    utterances = []
    for name, visit in visits.items():
        patient = canonical_patients[visit.patient]
        for entry in visit.recordings:
            utterance_id = make_utterance_id(patient, entry)
            utterances.append(
                Utterance(
                    utterance_id,
                    utterance_id,
                    entry.path,
                    patient,
                    name,
                    visit.get_task(entry.path),
                )
            )
    return utterances


def _build_ratings_table(visits: dict[str, RatedVisit]) -> pd.DataFrame:
    """Tabulate the ratings, with each visit's trial labels numbered from 1."""
    rows = []
    for name, visit in visits.items():
        trials = sorted({key.trial for key in visit.ratings})
        for key, value in visit.ratings.items():
            rows.append((name, key.scale, key.rater, trials.index(key.trial) + 1, value))
    return pd.DataFrame(rows, columns=RATING_COLUMNS)


def _merge_duplicate_patients(visits: dict[str, RatedVisit]) -> dict[str, str]:
    """Map each patient to a canonical id, which patients with an identical file share.

    Otherwise that file could be in two splits, which is data leakage.
    """
    patients_by_hash = defaultdict(set)
    for visit in visits.values():
        for entry in visit.recordings:
            patients_by_hash[file_sha256(entry.path)].add(visit.patient)
    groups = {visit.patient: {visit.patient} for visit in visits.values()}
    for patients in patients_by_hash.values():
        merged = set().union(*(groups[patient] for patient in patients))
        groups |= dict.fromkeys(merged, merged)
    descriptions = {" = ".join(sorted(group)) for group in groups.values() if len(group) > 1}
    if descriptions:
        log.warning(
            "Merged patients who have an identical recording: %s",
            ", ".join(sorted(descriptions)[:20]),
        )
    return {patient: min(group) for patient, group in groups.items()}
