"""Stage 1 for merged corpora. Each corpus becomes a site, for leave-one-site-out evaluation."""

import os
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

from pydantic import Field

from voiceqa.audio.fingerprints import has_matching_fingerprint
from voiceqa.config.loading import Settings, load_settings
from voiceqa.data.corpus_segmentation import read_annotated_segments
from voiceqa.data.datadir import Corpus, DataDir, Utterance, combine_datadirs, read_datadir
from voiceqa.data.kaldi_text import kaldi_id
from voiceqa.data.sources import resolve_recipe_path
from voiceqa.data.waveforms import compute_visit_fingerprints
from voiceqa.errors import VoiceqaError, raise_problems


class CorporaConfig(Settings):
    """The schema of conf/corpora.yaml."""

    name: str
    recipes: tuple[Path, ...] = Field(min_length=2)  # whose stage 1 has been run


def prepare(source: str) -> DataDir:
    """Merge the corpora of the recipes that the corpora.yaml at `source` lists."""
    return merge_corpora(load_settings(CorporaConfig, Path(source)))


def merge_corpora(config: CorporaConfig) -> DataDir:
    """Merge corpora, retaining the scales whose name, range and classes are equal in all."""
    datasets = [_read_prefixed_datadir(resolve_recipe_path(recipe)) for recipe in config.recipes]
    corpora = [dataset.corpus for dataset in datasets]
    if len({kaldi_id(corpus.name) for corpus in corpora}) < len(corpora):
        raise VoiceqaError(
            f"the corpora must have unique names, got {[corpus.name for corpus in corpora]}; "
            "rename the duplicate and rerun its stage 1"
        )
    _require_no_shared_audio(datasets)
    first = corpora[0]
    shared_scales = {
        scale: limits
        for scale, limits in first.scales.items()
        if all(corpus.scales.get(scale) == limits for corpus in corpora)
        if all(corpus.classes.get(scale) == first.classes.get(scale) for corpus in corpora)
    }
    if not shared_scales:
        listing = "; ".join(f"{corpus.name} has {', '.join(corpus.scales)}" for corpus in corpora)
        raise VoiceqaError(
            f"the corpora share no scale with the same name and range or classes: {listing}"
        )
    classes = {scale: names for scale, names in first.classes.items() if scale in shared_scales}
    note = " ".join(dict.fromkeys(corpus.note for corpus in corpora)).strip()
    merged = combine_datadirs(datasets)
    return replace(
        merged,
        corpus=Corpus(config.name, shared_scales, note, classes),
        ratings=merged.ratings[merged.ratings["scale"].isin(list(shared_scales))],
        segments=[segment for dataset in datasets for segment in dataset.segments],
    )


def _read_prefixed_datadir(recipe: Path) -> DataDir:
    """Read a recipe's data/all, and prefix every id with the corpus's name."""
    if not (recipe / "data/all/corpus.json").exists():
        raise VoiceqaError(f"{recipe} has no data/all; run {recipe}/run.sh --stop_stage 1")
    with chdir(recipe):
        data = read_datadir(Path("data/all"), made_by_stage=1)
        annotations = read_annotated_segments(Path("data/all"), data)
    prefix = kaldi_id(data.corpus.name) + "_"

    def add_prefix(utterance: Utterance) -> Utterance:
        return replace(
            utterance,
            id=prefix + utterance.id,
            recording=prefix + utterance.recording,
            patient=prefix + utterance.patient,
            visit=prefix + utterance.visit,
            path=Path(os.path.normpath(recipe.resolve() / utterance.path)),
        )

    utterances = [add_prefix(utterance) for utterance in data.utterances]
    segments = [add_prefix(segment) for group in annotations.values() for segment in group]
    visits = data.visits.assign(visit=prefix + data.visits["visit"], site=data.corpus.name)
    ratings = data.ratings.assign(visit=prefix + data.ratings["visit"])
    return DataDir(data.corpus, utterances, visits, ratings, segments)


def _require_no_shared_audio(datasets: list[DataDir]) -> None:
    """Reject audio that occurs in two corpora, which would be data leakage between sites."""
    seen_fingerprints: list[str] = []
    for dataset in datasets:
        visit_fingerprints = compute_visit_fingerprints(dataset.utterances)
        duplicate_visits = {
            visit
            for visit, fingerprint in visit_fingerprints
            if has_matching_fingerprint(fingerprint, seen_fingerprints)
        }
        raise_problems(
            "data leakage: these visits' audio is also in another corpus", sorted(duplicate_visits)
        )
        seen_fingerprints += [fingerprint for _, fingerprint in visit_fingerprints]
