"""Speaker diarization: cluster the segments' speaker embeddings, and select the patient.

The similarity of two sets of segments is the duration-weighted mean cosine of their embeddings.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voiceqa.audio.dsp import FrameArray, Mask
from voiceqa.segmentation.config import SegmentationConfig
from voiceqa.segmentation.types import SPEECH, Segment


@dataclass(frozen=True)
class DiarizationResult:
    is_target_speaker: Mask  # [segments]
    is_confident: bool  # if False, `is_target_speaker` is only the most likely assignment


class _SegmentEmbeddings:
    """A visit's segments as arrays. A set of segments is a boolean mask, [segments]."""

    def __init__(
        self, segments: Sequence[Segment], embeddings: FrameArray, config: SegmentationConfig
    ) -> None:
        tasks = np.array([segment.task for segment in segments])
        self.embeddings = embeddings
        self.cosines = embeddings @ embeddings.T
        self.durations = np.array([segment.seconds for segment in segments])
        self.weights = self.durations.clip(max=config.max_weight_seconds)
        self.is_reliable = self.durations >= config.min_seed_seconds
        self.is_speech: Mask = tasks == SPEECH
        self.is_vowel = ~self.is_speech
        self.is_a: Mask = tasks == "a"

    def compute_similarity(self, first: Mask, second: Mask) -> float:
        weights = np.outer(self.weights[first], self.weights[second])
        return float(np.average(self.cosines[first][:, second], weights=weights))

    def cluster_speakers(self, selected: Mask, threshold: float) -> list[Mask]:
        """Cluster by average linkage, until every two clusters are less similar than `threshold`.

        Only reliable segments seed a cluster. Each other one joins the most similar cluster.
        """
        seeds = np.flatnonzero(selected & self.is_reliable)
        if not len(seeds):
            return [selected] if selected.any() else []
        similarities = self.cosines[np.ix_(seeds, seeds)]
        np.fill_diagonal(similarities, -np.inf)
        sizes = self.weights[seeds]
        labels = np.arange(len(seeds))
        while similarities.max() >= threshold:
            target, source = divmod(int(similarities.argmax()), len(seeds))
            pair = [target, source]
            merged = sizes[pair] @ similarities[pair] / sizes[pair].sum()
            similarities[target] = similarities[:, target] = merged
            similarities[source] = similarities[:, source] = -np.inf
            sizes[target] += sizes[source]
            labels[labels == source] = target
        memberships = (labels == np.unique(labels)[:, None]) * self.weights[seeds]
        cluster_similarities = self.cosines[:, seeds] @ memberships.T / memberships.sum(axis=1)
        assignments = cluster_similarities.argmax(axis=1)
        assignments[seeds] = memberships.argmax(axis=0)
        return [selected & (assignments == index) for index in range(len(memberships))]


def select_target_speaker(
    segments: Sequence[Segment],
    embeddings: FrameArray,
    config: SegmentationConfig,
    *,
    has_speech_file: bool,
) -> DiarizationResult:
    """Select the patient's segments: those of the speaker who matches the vowels and speaks most.

    Args:
        segments: The phrases and vowels of a visit, in order.
        embeddings: [segments, dimensions], each of unit norm.
        config: The diarization thresholds.
        has_speech_file: Whether a recording has only speech, which is then not an instruction.
    """
    visit = _SegmentEmbeddings(segments, embeddings, config)
    speakers = visit.cluster_speakers(visit.is_speech, _compute_speech_threshold(visit, config))
    # One person's /a/ and /i/ can differ as much as two people do, so only /a/ is clustered.
    vowel_clusters = visit.cluster_speakers(visit.is_a, config.same_speaker_vowel_similarity)
    vowels_only = DiarizationResult(visit.is_vowel, is_confident=len(vowel_clusters) < 2)
    if not speakers:
        return vowels_only

    speaking_seconds = np.array([visit.durations[speaker].sum() for speaker in speakers])
    vowel_similarities = np.zeros(len(speakers))
    if visit.is_vowel.any():
        vowel_similarities = np.array(
            [visit.compute_similarity(speaker, visit.is_vowel) for speaker in speakers]
        )
        is_instruction = (
            not has_speech_file
            and speaking_seconds.sum() < config.max_instruction_seconds
            and vowel_similarities.max() < config.min_speech_to_vowel_similarity
        )
        if is_instruction:
            return vowels_only

    scores = np.log(speaking_seconds) + config.vowel_similarity_weight * vowel_similarities
    target = int(scores.argmax())
    other_speakers = [
        index
        for index, seconds in enumerate(speaking_seconds)
        if index != target and seconds >= config.min_other_speaker_seconds
    ]
    has_no_main_speaker = (
        len(speakers) > config.max_speakers
        and speaking_seconds[target] < speaking_seconds.sum() / config.max_speakers
    )
    is_ambiguous = (
        has_no_main_speaker
        or any(
            scores[target] - scores[index] < config.min_score_margin
            or _has_matching_vowel(visit, speakers[index], speakers[target], config)
            for index in other_speakers
        )
        or _has_speaker_change(visit, config)
    )
    is_demonstration = _find_demonstrations(visit, vowel_clusters, speakers[target], config)
    is_target_speaker = (speakers[target] | visit.is_vowel) & ~is_demonstration
    for speaker, seconds in zip(speakers, speaking_seconds, strict=True):
        if (
            seconds < config.min_other_speaker_seconds
            and visit.compute_similarity(speaker, speakers[target])
            >= config.same_speaker_speech_similarity
        ):
            is_target_speaker |= speaker
    return DiarizationResult(is_target_speaker, is_confident=not is_ambiguous)


def _compute_speech_threshold(visit: _SegmentEmbeddings, config: SegmentationConfig) -> float:
    """Return the clustering threshold: higher for a consistent voice than for an unstable one."""
    phrases = np.flatnonzero(visit.is_reliable & visit.is_speech)
    if len(phrases) < config.min_neighbour_phrase_count:
        return config.same_speaker_speech_similarity
    cosines = visit.cosines[np.ix_(phrases, phrases)]
    np.fill_diagonal(cosines, -1)
    neighbour_similarity = float(np.median(cosines.max(axis=1)))
    return max(
        config.same_speaker_speech_similarity,
        config.same_speaker_neighbour_ratio * neighbour_similarity,
    )


def _has_matching_vowel(
    visit: _SegmentEmbeddings, speaker: Mask, target_speaker: Mask, config: SegmentationConfig
) -> bool:
    """Return whether a vowel is more similar to `speaker` than to `target_speaker`, by a margin."""
    margin = config.matching_vowel_similarity
    vowel_masks = np.eye(len(speaker), dtype=bool)[visit.is_vowel & visit.is_reliable]
    return any(
        visit.compute_similarity(speaker, vowel)
        > max(margin, visit.compute_similarity(target_speaker, vowel) + margin)
        for vowel in vowel_masks
    )


def _find_demonstrations(
    visit: _SegmentEmbeddings,
    vowel_clusters: list[Mask],
    target_speaker: Mask,
    config: SegmentationConfig,
) -> Mask:
    """Mark the vowels that a clinician demonstrates, provided that others match the patient."""
    similarities = [visit.compute_similarity(target_speaker, cluster) for cluster in vowel_clusters]
    is_demonstration = np.zeros_like(target_speaker)
    if any(similarity > config.matching_vowel_similarity for similarity in similarities):
        for cluster, similarity in zip(vowel_clusters, similarities, strict=True):
            if similarity < config.min_speech_to_vowel_similarity:
                is_demonstration |= cluster
    return is_demonstration


def _has_speaker_change(visit: _SegmentEmbeddings, config: SegmentationConfig) -> bool:
    """Return whether the speaker changes at some point, with speech and an /a/ on each side.

    Each side pools many phrases, so this separates speakers too similar for the clustering.
    """
    phrases = np.flatnonzero(visit.is_reliable & visit.is_speech)
    vowels = np.flatnonzero(visit.is_reliable & visit.is_a)
    if len(vowels) < 2:
        return False
    if visit.cosines[np.ix_(vowels, vowels)].min() >= config.speaker_change_vowel_similarity:
        return False
    for split in range(2, len(phrases) - 1):
        sides = phrases[:split], phrases[split:]
        is_between_vowels = vowels[0] < phrases[split] and vowels[-1] > phrases[split - 1]
        min_side_seconds = min(visit.weights[side].sum() for side in sides)
        if not is_between_vowels or min_side_seconds < config.speaker_change_min_seconds:
            continue
        before, after = (_pool_embeddings(visit, side) for side in sides)
        within = np.clip([before.within_similarity, after.within_similarity], 0.05, 1)
        if before.mean @ after.mean < config.speaker_change_ratio * np.sqrt(within.prod()):
            return True
    return False


@dataclass(frozen=True)
class _PooledEmbeddings:
    mean: FrameArray  # [dimensions]
    within_similarity: float  # the mean cosine over pairs of different segments


def _pool_embeddings(visit: _SegmentEmbeddings, indices: NDArray[np.intp]) -> _PooledEmbeddings:
    weights = visit.weights[indices] / visit.weights[indices].sum()
    mean = weights @ visit.embeddings[indices]
    diagonal_weight = weights @ weights  # each segment's cosine with itself is 1
    return _PooledEmbeddings(mean, float((mean @ mean - diagonal_weight) / (1 - diagonal_weight)))
