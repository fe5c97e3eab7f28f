"""A Kaldi data directory with ratings. The files are described in docs/data.md."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import pandas as pd

from voiceqa.audio.io import TimeRange
from voiceqa.config.loading import format_suggestion
from voiceqa.data.class_labels import compute_majority_vote
from voiceqa.data.csv_files import format_csv, read_csv
from voiceqa.data.kaldi_text import KaldiSegmentEntry, format_pairs, read_kaldi_segments, read_pairs
from voiceqa.data.sources import resolve_recipe_path
from voiceqa.errors import VoiceqaError, raise_problems
from voiceqa.files import read_text, read_versioned_json, write_text, write_versioned_json
from voiceqa.segmentation.types import UNKNOWN_TASK

FORMAT_VERSION = 1
RATING_COLUMNS = ["visit", "scale", "rater", "trial", "value"]
# Files in data/all
UNRECORDED_RATINGS_FILE = "unrecorded.csv"  # the ratings of visits that have no recording
USER_SEGMENTS_FILE = "segments"  # written by the user, never by a stage
CORPUS_SEGMENTS_FILE = "corpus_segments"  # came with the corpus; written by stage 1


@dataclass(frozen=True)
class Utterance:
    """A recording, or a time range of one, with its patient, visit and task."""

    id: str  # starts with the patient
    recording: str
    path: Path
    patient: str
    visit: str
    task: str = UNKNOWN_TASK
    span: TimeRange | None = None  # None is the whole recording
    channel: int | None = None  # zero-based, only with a span; None selects it automatically
    speed: float = 1  # of playback, for speed perturbation; a data directory doesn't store it


@dataclass(frozen=True)
class Corpus:
    name: str
    scales: dict[str, tuple[float, float]]  # the minimum and maximum rating
    note: str = ""  # printed above the results: a credit, or that the voices are synthetic
    # For categorical scales, the names of the values 0, 1, 2...
    classes: dict[str, list[str]] = field(default_factory=dict)

    def require_scales(self, scales: Iterable[str]) -> None:
        """Raise `VoiceqaError` for a scale that the corpus lacks."""
        for scale in scales:
            if scale not in self.scales:
                raise VoiceqaError(
                    f"{self.name} has no scale {format_suggestion(scale, [*self.scales])}"
                )


@dataclass(frozen=True)
class DataDir:
    corpus: Corpus
    utterances: Sequence[Utterance]
    visits: pd.DataFrame  # columns `visit`, `site`, and any other metadata
    ratings: pd.DataFrame  # RATING_COLUMNS: one row per visit, scale, rater and trial
    # Set only by a `prepare`: copies of its recordings, each with an annotated task and span.
    segments: Sequence[Utterance] = ()

    @property
    def patients(self) -> set[str]:
        return {utterance.patient for utterance in self.utterances}

    def compute_labels(self) -> pd.DataFrame:
        """Return [visits, scales]: the mean of the raters' means, their majority vote, or NaN."""
        by_rater = self.ratings.groupby(["visit", "scale", "rater"])["value"].mean()
        labels = by_rater.groupby(["visit", "scale"]).mean().unstack()
        for scale in self.corpus.classes.keys() & set(labels):
            votes = self.ratings[self.ratings["scale"] == scale].groupby("visit")["value"]
            labels[scale] = votes.agg(compute_majority_vote)
        # Rounded, so that a mean of exactly 1 or 2 stays on its side of a class edge.
        return labels.reindex(index=self.visits["visit"], columns=[*self.corpus.scales]).round(9)

    def replace_utterances(self, utterances: Iterable[Utterance]) -> "DataDir":
        """Return a copy with these utterances, and only their visits and ratings."""
        ordered = sorted(utterances, key=lambda utterance: utterance.id)
        visit_ids = {utterance.visit for utterance in ordered}
        visits = self.visits[self.visits["visit"].isin(visit_ids)]
        ratings = self.ratings[self.ratings["visit"].isin(visit_ids)]
        return replace(self, utterances=ordered, visits=visits, ratings=ratings)

    def select_patients(self, patients: Collection[str]) -> "DataDir":
        """Return a copy with only these patients."""
        return self.replace_utterances(
            utterance for utterance in self.utterances if utterance.patient in patients
        )

    def select_rated_visits(self, scales: Sequence[str]) -> "DataDir":
        """Return a copy with the visits that have a rating on at least one of `scales`."""
        self.corpus.require_scales(scales)
        rated = set(self.ratings.loc[self.ratings["scale"].isin(scales), "visit"])
        return self.replace_utterances(
            utterance for utterance in self.utterances if utterance.visit in rated
        )


def group_by_visit(utterances: Iterable[Utterance]) -> dict[str, list[Utterance]]:
    """Group utterances by their visit."""
    visits = defaultdict(list)
    for utterance in utterances:
        visits[utterance.visit].append(utterance)
    return visits


def combine_datadirs(datadirs: Sequence[DataDir]) -> DataDir:
    """Concatenate data directories of one corpus that share no visit."""
    visits = pd.concat([data.visits for data in datadirs], ignore_index=True)
    ratings = pd.concat([data.ratings for data in datadirs], ignore_index=True)
    utterances = [utterance for data in datadirs for utterance in data.utterances]
    return DataDir(datadirs[0].corpus, [], visits, ratings).replace_utterances(utterances)


def write_datadir(data: DataDir, directory: Path) -> None:
    """Write a data directory. Raises `VoiceqaError` if `directory` holds an external one."""
    files = _format_files(data.replace_utterances(data.utterances))
    header = directory / "corpus.json"
    existing = {name: read_text(directory / name) for name in files if (directory / name).exists()}
    if existing and not header.exists():
        raise VoiceqaError(
            f"{directory} holds files that voiceqa didn't write; use another directory"
        )
    if existing != files:
        write_versioned_json(header, FORMAT_VERSION, {"unfinished": True})
    for name, text in files.items():
        write_text(directory / name, text)
    write_versioned_json(
        header, FORMAT_VERSION, {**asdict(data.corpus), "cut": "segments" in files}
    )


def read_datadir(directory: Path, made_by_stage: int) -> DataDir:
    """Read a data directory. If it is missing, the error names the stage that makes it."""
    path = directory / "corpus.json"
    if not path.exists() or "unfinished" in (header := read_versioned_json(path, FORMAT_VERSION)):
        raise VoiceqaError(f"{directory} is missing or unfinished; stage {made_by_stage} makes it")
    scales = {name: (low, high) for name, (low, high) in header["scales"].items()}
    try:
        return DataDir(
            Corpus(header["name"], scales, header["note"], header["classes"]),
            _read_utterances(directory, has_segments=header["cut"]),
            read_csv(directory / "visits.csv", ["visit", "site"]),
            read_csv(directory / "ratings.csv", ["visit", "scale", "rater"]),
        )
    except (KeyError, ValueError, FileNotFoundError) as error:
        raise VoiceqaError(
            f"the files in {directory} are inconsistent ({error}); stage {made_by_stage} makes them"
        ) from error


def _read_utterances(directory: Path, *, has_segments: bool) -> list[Utterance]:
    paths, patients, visits, tasks = (
        read_pairs(directory / name) for name in ("wav.scp", "utt2spk", "utt2visit", "utt2task")
    )
    entries = {key: KaldiSegmentEntry(key) for key in paths}
    if has_segments:
        entries = read_kaldi_segments(directory / "segments")
        if not entries:
            raise ValueError("segments is empty")
    return [
        Utterance(
            key,
            entry.recording,
            resolve_recipe_path(Path(paths[entry.recording])),
            patients[key],
            visits[key],
            tasks[key],
            entry.time_range,
            entry.channel,
        )
        for key, entry in entries.items()
    ]


def _format_files(data: DataDir) -> dict[str, str]:
    utterances = data.utterances
    id_counts = Counter(utterance.id for utterance in utterances)
    duplicates = [key for key, count in id_counts.items() if count > 1]
    raise_problems("these utterance ids are not unique", duplicates)
    by_patient = defaultdict(list)
    for utterance in utterances:
        by_patient[utterance.patient].append(utterance.id)
    files = {
        "wav.scp": format_pairs({utterance.recording: utterance.path for utterance in utterances}),
        "utt2spk": format_pairs({utterance.id: utterance.patient for utterance in utterances}),
        "spk2utt": format_pairs({patient: " ".join(ids) for patient, ids in by_patient.items()}),
        "utt2visit": format_pairs({utterance.id: utterance.visit for utterance in utterances}),
        "utt2task": format_pairs({utterance.id: utterance.task for utterance in utterances}),
        "visits.csv": format_csv(data.visits.sort_values("visit")),
        "ratings.csv": format_csv(data.ratings[RATING_COLUMNS].sort_values(RATING_COLUMNS)),
    }
    if segments_text := format_kaldi_segments(utterances):
        files["segments"] = segments_text
    return files


def format_kaldi_segments(utterances: Iterable[Utterance]) -> str:
    """Format the utterances that have a span as Kaldi's `segments`."""
    values = {}
    for utterance in utterances:
        if utterance.span:
            start, end = utterance.span
            channel = "" if utterance.channel is None else f" {utterance.channel}"
            values[utterance.id] = f"{utterance.recording} {start:.3f} {end:.3f}{channel}"
    return format_pairs(values)
