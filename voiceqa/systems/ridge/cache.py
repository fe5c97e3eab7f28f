"""The cache of pooled features: dump/summaries-<key>/<view>/."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from voiceqa.audio.degradation import Degradation
from voiceqa.augmentation.pipeline import DegradedAudio
from voiceqa.augmentation.test_conditions import CLEAN_CONDITION, is_tested_under
from voiceqa.config.features import FeaturesConfig
from voiceqa.data.corpus_segmentation import load_visit_audio
from voiceqa.data.datadir import Utterance, group_by_visit
from voiceqa.data.feature_cache import ArkCache, Matrix, write_ark
from voiceqa.data.kaldi_text import format_pairs, kaldi_id
from voiceqa.data.waveforms import compute_visit_key
from voiceqa.files import hash_values, write_text
from voiceqa.segmentation.channel_selection import Channel
from voiceqa.segmentation.chunking import Chunk, split_into_chunks
from voiceqa.segmentation.pipeline import SegmentationInput, segment_visit
from voiceqa.segmentation.types import SPEECH, AnnotatedAudio, SegmentationResult
from voiceqa.systems.ridge.augmented_views import AugmentedView, list_views
from voiceqa.systems.ridge.features import (
    POOLED_TASKS,
    PooledFeatureExtractor,
    PooledFeatures,
    PooledFeatureSettings,
    TaskFeatures,
)

# Increment it when the same audio would give other chunks or augmentations. That invalidates the
# caches, but not finished experiments or packed models.
CACHE_VERSION = 3
# An experiment keeps the version that it began with, from this one on, so it is not retrained.
MIN_COMPATIBLE_CACHE_VERSION = 2
SHARD_VISITS = 8
# The key suffix of a task's seconds and SNR, and since version 3 its bandwidth and `Degradation`.
# The entry is empty if the task wasn't detected.
_METADATA_SUFFIX = "facts"


@dataclass(frozen=True, eq=False)
class LazyBlocks(Mapping[str, Matrix]):
    """One task's feature blocks, read on each access so that no corpus is held in memory."""

    ark_cache: ArkCache
    key_prefix: str
    names: Sequence[str]

    def __getitem__(self, name: str) -> Matrix:
        return self.ark_cache.read(f"{self.key_prefix}-{name}").ravel()

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


class PooledFeatureCache:
    """The pooled features of each view of a visit. A visit is passed as its utterances."""

    def __init__(
        self,
        dumpdir: Path,
        features: FeaturesConfig,
        *,
        are_controls: bool = False,
        only_clean: bool = False,
    ) -> None:
        config = features.summaries
        assert config and config.cache_version, "call pin_features first"
        self.config = config
        self.settings = PooledFeatureSettings.from_features(features)
        views = list_views(config, are_controls=are_controls)
        self.views = views[:1] if only_clean else views
        key_fields = {
            "summary_version": config.cache_version,
            **self.settings.get_cache_key_fields(),
        }
        if config.code_key:
            key_fields["code"] = config.code_key
        self.directory = dumpdir / f"summaries-{hash_values(key_fields)}"
        self._arks = {
            view.name: ArkCache(self.directory / view.directory_name, key_fields, compress=False)
            for view in self.views
        }

    def list_views(self, visit: Sequence[Utterance]) -> list[AugmentedView]:
        """List the views of `visit`, without the test conditions that it is not selected for."""
        return [
            view for view in self.views if is_tested_under(visit[0].visit, view.name, self.config)
        ]

    def read(self, visit: Sequence[Utterance], view_name: str) -> PooledFeatures:
        """Read the features of one view of `visit`, for the tasks that were detected in it."""
        ark_cache = self._arks[view_name]
        key = compute_visit_key(visit)
        features = {}
        for task in POOLED_TASKS:
            if len(metadata := ark_cache.read(f"{key}-{task}-{_METADATA_SUFFIX}").ravel()):
                blocks = LazyBlocks(ark_cache, f"{key}-{task}", self.settings.blocks)
                seconds, snr_db, *conditions = metadata.tolist()
                features[task] = TaskFeatures(blocks, seconds, snr_db)
                if conditions:
                    bandwidth_hz, *degradation = conditions
                    features[task] = TaskFeatures(
                        blocks, seconds, snr_db, bandwidth_hz, Degradation(*degradation)
                    )
        return features

    def write_feats_scp(self, dataset_name: str, utterances: Iterable[Utterance]) -> None:
        """Write a feats.scp with one vector per visit: its speech features, then its vowel's.

        A missing task is all zeros, and visit2tasks lists the detected tasks.
        """
        directory = self.directory / "sets" / dataset_name
        visits = group_by_visit(utterances)
        visit_keys = [(name, compute_visit_key(visit)) for name, visit in visits.items()]
        ark_path = directory / f"{hash_values(visit_keys)}.ark"
        scp_path = directory / "feats.scp"
        if ark_path.exists() and scp_path.exists():
            return
        features = {
            kaldi_id(name): self.read(visit, CLEAN_CONDITION) for name, visit in visits.items()
        }
        vectors = _concatenate_tasks(features)
        for stale_path in (scp_path, *directory.glob("*.ark")):
            stale_path.unlink(missing_ok=True)
        offsets = write_ark(ark_path, vectors, compress=False)
        tasks = {name: " ".join(features[name]) for name in vectors}
        write_text(directory / "visit2tasks", format_pairs(tasks))
        locations = {name: f"{ark_path}:{offset}" for name, offset in offsets.items()}
        write_text(scp_path, format_pairs(locations))

    def find_missing_views(
        self, utterances: Iterable[Utterance]
    ) -> list[tuple[list[Utterance], list[AugmentedView]]]:
        """List each visit that has uncached views, with those views."""
        missing = []
        for visit in group_by_visit(utterances).values():
            key = f"{compute_visit_key(visit)}-{POOLED_TASKS[0]}-{_METADATA_SUFFIX}"
            if views := [
                view
                for view in self.list_views(visit)
                if key not in self._arks[view.name].locations
            ]:
                missing.append((visit, views))
        return missing

    def extract_missing_views(self, utterances: Iterable[Utterance], *, use_gpu: bool) -> None:
        """Extract and cache the features of every uncached view."""
        if not (missing := self.find_missing_views(utterances)):
            return
        extract_features = PooledFeatureExtractor(self.settings, use_gpu=use_gpu)
        shards: dict[str, dict[str, Matrix]] = defaultdict(dict)
        for visit_count, (visit, views) in enumerate(
            tqdm(missing, "Pooled features", unit="visit"), 1
        ):
            key = compute_visit_key(visit)
            sources = load_visit_audio(visit)
            clean = segment_visit(sources)
            for view in views:
                segmentation = clean
                degradations = [Degradation()] * len(sources)
                if view.name != CLEAN_CONDITION:
                    segmentation, degradations = self._segment_view(view, sources, clean)
                chunks = split_into_chunks(segmentation.recordings, self.settings.vowels)
                features = extract_features(chunks, segmentation.snr_db or 0)
                for task, task_features in features.items():
                    degradation = _average_degradations(degradations, chunks[task])
                    features[task] = replace(task_features, degradation=degradation)
                shards[view.name] |= _to_entries(key, features)
            if visit_count % SHARD_VISITS == 0 or visit_count == len(missing):
                while shards:
                    name, shard = shards.popitem()
                    self._arks[name].write_shard(shard)

    def _segment_view(
        self, view: AugmentedView, sources: list[SegmentationInput], clean: SegmentationResult
    ) -> tuple[SegmentationResult, list[Degradation]]:
        """Apply `view` to a visit's recordings. Return the segmentation and their degradations.

        A test view is segmented from scratch, as by `assess`. A training view reuses the segments.
        """
        transformed_sources = []
        degradations = []
        for source, recording in zip(sources, clean.recordings, strict=True):
            if segments := [
                segment
                for segment in recording.segments
                if segment.task in (SPEECH, *self.settings.vowels)
            ]:
                # Seeded by the samples, so that a WAV and its FLAC get the same rooms.
                seed = [zlib.crc32(recording.waveform.tobytes()), zlib.crc32(view.name.encode())]
                transformed = view.apply(
                    AnnotatedAudio(recording.waveform, segments), np.random.default_rng(seed)
                )
                should_resegment = view.view_type == "test" and source.user_segments is None
                channel = Channel.from_waveform(transformed.waveform)
                transformed_sources.append(
                    replace(
                        source,
                        channel=channel,
                        user_segments=None if should_resegment else transformed.segments,
                    )
                )
                degradations.append(
                    transformed.degradation
                    if isinstance(transformed, DegradedAudio)
                    else Degradation()
                )
        return segment_visit(transformed_sources), degradations


def _average_degradations(degradations: list[Degradation], chunks: list[Chunk]) -> Degradation:
    """Average the recordings' `degradations`, weighted by the duration of their `chunks`."""
    values = [astuple(degradations[chunk.recording_index]) for chunk in chunks]
    weights = [len(chunk.waveform) for chunk in chunks]
    return Degradation(*np.average(values, axis=0, weights=weights).tolist())


def _concatenate_tasks(features_by_visit: dict[str, PooledFeatures]) -> dict[str, Matrix]:
    """Return one vector for each visit that has a task, with zeros for a missing task."""
    sizes = {
        task: len(task_features.vector)
        for features in features_by_visit.values()
        for task, task_features in features.items()
    }
    zeros = {task: np.zeros(sizes.get(task, 0), np.float32) for task in POOLED_TASKS}
    return {
        visit: np.concatenate(
            [features[task].vector if task in features else zeros[task] for task in POOLED_TASKS]
        )
        for visit, features in features_by_visit.items()
        if features
    }


def _to_entries(key: str, features: PooledFeatures) -> dict[str, Matrix]:
    entries = {f"{key}-{task}-{_METADATA_SUFFIX}": np.zeros(0, np.float32) for task in POOLED_TASKS}
    for task, task_features in features.items():
        entries |= {f"{key}-{task}-{name}": vector for name, vector in task_features.blocks.items()}
        assert task_features.degradation
        metadata = [task_features.seconds, task_features.snr_db, task_features.bandwidth_hz]
        metadata += astuple(task_features.degradation)
        entries[f"{key}-{task}-{_METADATA_SUFFIX}"] = np.array(metadata, np.float32)
    return entries
