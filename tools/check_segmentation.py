"""Evaluate segmentation (VAD, task detection, diarization) on held-out speakers and sounds."""

import argparse
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
from numpy.random import Generator
from segmentation.corpora import Clip, read_clips, read_mono, read_trimmed_vowels
from segmentation.simulation import SceneSimulator
from segmentation.vowel_evaluation import (
    Row,
    evaluate_noisy_vowels,
    evaluate_synthetic_sounds,
    evaluate_vowel_files,
    format_rate,
)

from voiceqa import Assessor
from voiceqa.audio.io import SAMPLE_RATE, Recording, Waveform, read_channels
from voiceqa.audio.synthesis import record
from voiceqa.augmentation.effects import add_noise
from voiceqa.augmentation.test_conditions import apply_shoebox_reverb, simulate_phone_microphone
from voiceqa.parallel import limit_blas_threads
from voiceqa.segmentation.channel_selection import Channel, select_channel
from voiceqa.segmentation.pipeline import SegmentationInput, segment_visit, segment_waveform
from voiceqa.segmentation.types import SPEECH, VALID_TASKS, Segment

Speakers = list[list[Clip]]


def is_rejected(*waveforms: Waveform) -> bool:
    inputs = (SegmentationInput("", Channel.from_waveform(waveform)) for waveform in waveforms)
    return segment_visit(inputs).rejection is not None


def sum_overlap_seconds(
    segments: Sequence[Segment], tasks: Collection[str], start: float, end: float
) -> float:
    return sum(
        max(0, segment.trim(start, end).seconds) for segment in segments if segment.task in tasks
    )


def normalise_clips(clips: Sequence[Clip], label: str) -> list[Waveform]:
    """Return the waveforms of the clips with this `label`, at a common RMS."""
    return [0.05 * clip.waveform / clip.waveform.std() for clip in clips if clip.label == label]


def concatenate_tasks(
    waveforms: Sequence[Waveform], rng: Generator, room_seed: int | None = None
) -> Waveform:
    """Concatenate with pauses of 0.8 s. `room_seed` adds a simulated room and microphone."""
    spliced = record([np.pad(waveform, round(0.15 * SAMPLE_RATE)) for waveform in waveforms], rng)
    if room_seed is None:
        return spliced
    room_rng = np.random.default_rng(room_seed)
    reverberant = apply_shoebox_reverb(spliced, room_rng)
    noisy = add_noise(reverberant, room_rng.normal(size=len(reverberant)), 35)
    return simulate_phone_microphone(noisy, room_rng)


def evaluate_task_detection(pvqd: Speakers, others: Speakers, rng: Generator) -> Iterator[Row]:
    sentence_seconds = 0.0
    as_vowel_seconds = 0.0
    as_speech_seconds = 0.0
    detections = []
    spliced_detections = []
    for clips in pvqd:
        segments = segment_waveform(read_mono(clips[0].path)).segments
        for clip in clips:
            assert clip.time_range
            start, end = clip.time_range
            if clip.label == SPEECH:
                sentence_seconds += end - start
                as_vowel_seconds += sum_overlap_seconds(segments, VALID_TASKS[1:], start, end)
                as_speech_seconds += sum_overlap_seconds(segments, [SPEECH], start, end)
            elif clip.label == "a":
                overlap_seconds = sum_overlap_seconds(segments, ["a"], start, end)
                detections.append(overlap_seconds >= (end - start) / 2)
        speech = normalise_clips(clips, SPEECH)
        for vowel in normalise_clips(clips, "a"):
            start = len(concatenate_tasks(speech[:3], rng)) / SAMPLE_RATE
            spliced = concatenate_tasks([*speech[:3], vowel, *speech[3:]], rng)
            seconds = len(vowel) / SAMPLE_RATE
            segments = segment_waveform(spliced).segments
            overlap_seconds = sum_overlap_seconds(segments, ["a"], start, start + seconds + 0.2)
            spliced_detections.append(overlap_seconds >= seconds / 2)
    yield "Sentence time called a vowel", f"{as_vowel_seconds / sentence_seconds:.2%}"
    yield "Sentence time kept as speech", f"{as_speech_seconds / sentence_seconds:.2%}"
    yield "/a/ found", format_rate(detections)
    yield "/a/ found between sentences, with pauses of 0.8 s", format_rate(spliced_detections)
    confusions = [
        any(segment.task == "a" for segment in segment_waveform(clip.waveform).segments)
        for clips in pvqd + others
        for clip in clips
        if clip.label in ("i", "u")
    ]
    yield "/i/ or /u/ taken for /a/", format_rate(confusions)


def evaluate_diarization(
    title: str, patients: Speakers, others: Speakers, rng: Generator
) -> Iterator[Row]:
    """Measure how a second speaker shifts the Grade. Both share one room and one microphone."""
    assessor = Assessor()
    shifts = []
    rejections = []
    for room_seed, clips in enumerate(patients):
        patient_waveforms = normalise_clips(clips, "a") + normalise_clips(clips, SPEECH)
        baseline = assessor.assess(
            concatenate_tasks(patient_waveforms, rng, room_seed), SAMPLE_RATE
        )
        if not baseline.ok:
            continue
        other_speakers = [speaker for speaker in others if speaker is not clips]
        for gain in (1, 0.5):
            waveforms = list(patient_waveforms)
            inserted_seconds = 0.0
            other_speaker = other_speakers[rng.integers(len(other_speakers))]
            for sentence in normalise_clips(other_speaker, SPEECH):
                if inserted_seconds < 7:
                    waveforms.insert(rng.integers(len(waveforms) + 1), gain * sentence)
                    inserted_seconds += len(sentence) / SAMPLE_RATE
            result = assessor.assess(concatenate_tasks(waveforms, rng, room_seed), SAMPLE_RATE)
            rejections.append(not result.ok)
            if result.ok:
                shifts.append(abs(result.ratings["grade"].value - baseline.ratings["grade"].value))
    yield f"{title}: mean Grade shift", f"{np.mean(shifts):.3f}"
    yield f"{title}: refused", format_rate(rejections)


def evaluate_healthy_prompts(pvqd: Speakers, rng: Generator) -> Iterator[Row]:
    """Insert three sentences of a voice rated below 0.5, 6 dB down, for one rated 1 or more."""
    assessor = Assessor()
    visits = [normalise_clips(clips, "a") + normalise_clips(clips, SPEECH) for clips in pvqd]

    def predict_grade(waveforms: Sequence[Waveform]) -> float:
        result = assessor.assess(concatenate_tasks(waveforms, rng), SAMPLE_RATE)
        return result.ratings["grade"].value if result.ok else np.nan

    grades = np.array([predict_grade(waveforms) for waveforms in visits])
    shifts = []
    for index in np.repeat(np.flatnonzero(grades >= 1), 2):
        waveforms = list(visits[index])
        for sentence in normalise_clips(pvqd[rng.choice(np.flatnonzero(grades < 0.5))], SPEECH)[:3]:
            waveforms.insert(rng.integers(len(waveforms) + 1), 0.5 * sentence)
        shifts.append(abs(predict_grade(waveforms) - grades[index]))
    title = "A healthy speaker's three sentences, disordered patient"
    yield f"{title}: mean Grade shift", f"{np.nanmean(shifts):.3f}"
    yield f"{title}: refused", format_rate(np.isnan(shifts).tolist())


def evaluate_file_pairs(by_corpus: dict[str, Speakers]) -> Iterator[Row]:
    """Give two files as one visit: of one speaker, and of two consecutive speakers."""
    visits = [
        (np.concatenate(normalise_clips(clips, SPEECH)), vowels[0])
        for clips in by_corpus["PVQD"]
        if (vowels := normalise_clips(clips, "a"))
    ]
    rejections = [is_rejected(speech, vowel) for speech, vowel in visits]
    yield "One PVQD patient's speech and /a/ in two files refused", format_rate(rejections)
    rejections = [is_rejected(speech, vowel) for (speech, _), (_, vowel) in pairwise(visits)]
    yield "Speech and /a/ of two PVQD patients in two files refused", format_rate(rejections)
    sentences = [
        sentence
        for clips in by_corpus["Saarbrücken"]
        for sentence in normalise_clips(clips, SPEECH)[:1]
    ]
    rejections = [is_rejected(*pair) for pair in pairwise(sentences)]
    yield "Sentences of two Saarbrücken speakers in two files refused", format_rate(rejections)


def evaluate_rejection(by_corpus: dict[str, Speakers], rng: Generator) -> Iterator[Row]:
    for corpus, speakers in by_corpus.items():
        if corpus != "ESC-10":
            visits = [
                sorted({clip.path for clip in clips if clip.label != "egg"}) for clips in speakers
            ]
            rejections = [is_rejected(*map(read_mono, paths)) for paths in visits]
            yield f"One speaker refused, {corpus}", format_rate(rejections)
    pvqd = [read_mono(clips[0].path) for clips in by_corpus["PVQD"]]
    normalised = (waveform / waveform.std() for waveform in pvqd)
    rejections = [is_rejected(np.concatenate(pair)) for pair in pairwise(normalised)]
    yield "Two PVQD patients in one file refused", format_rate(rejections)
    yield from evaluate_file_pairs(by_corpus)
    for snr_db in (20, 5):
        noisy = (add_noise(waveform, rng.normal(size=len(waveform)), snr_db) for waveform in pvqd)
        rejections = [is_rejected(np.pad(waveform, (0, SAMPLE_RATE))) for waveform in noisy]
        yield f"Refused in white noise at {snr_db} dB, with a gap", format_rate(rejections)
    sounds = [clip for clips in by_corpus["ESC-10"] for clip in clips if "baby" not in clip.speaker]
    yield "Other sounds rated", format_rate([not is_rejected(clip.waveform) for clip in sounds])


def evaluate_channel_selection(clips: list[Clip]) -> Row:
    outcomes = []
    for egg in (clip for clip in clips if clip.label == "egg"):
        microphone = read_mono(egg.path.with_stem(egg.path.stem.removesuffix("-egg")))
        for waveforms in ((microphone, egg.waveform), (egg.waveform, microphone)):
            channels = (Recording(waveform, SAMPLE_RATE, 0, 0) for waveform in waveforms)
            outcomes.append(select_channel(channels).recording.waveform is microphone)
    return "The microphone chosen beside an EGG, in either order", format_rate(outcomes)


def measure_speed(pvqd: Speakers) -> Row:
    start_time = time.perf_counter()
    audio_seconds = 0.0
    for clips in pvqd:
        channel = select_channel(read_channels(clips[0].path))
        segment_visit([SegmentationInput("", channel)])
        audio_seconds += len(channel.recording.waveform) / SAMPLE_RATE
    speed = audio_seconds / (time.perf_counter() - start_time)
    return "Decoding and segmentation, on one core", f"{speed:.0f} times real time"


def evaluate_segmentation(clips: list[Clip], *, with_ratings: bool = True) -> Iterator[Row]:
    grouped: dict[str, dict[str, list[Clip]]] = defaultdict(lambda: defaultdict(list))
    for clip in clips:
        grouped[clip.corpus][clip.speaker].append(clip)
    by_corpus = {corpus: list(speakers.values()) for corpus, speakers in grouped.items()}
    pvqd = by_corpus["PVQD"]
    saarbruecken = by_corpus["Saarbrücken"]
    rng = np.random.default_rng(0)
    with limit_blas_threads():
        yield from evaluate_task_detection(pvqd, saarbruecken, rng)
        yield from evaluate_rejection(by_corpus, rng)
        yield evaluate_channel_selection(clips)
        yield measure_speed(pvqd)
    if with_ratings:
        yield from evaluate_diarization("8 s of a second PVQD speaker", pvqd, pvqd, rng)
        yield from evaluate_healthy_prompts(pvqd, np.random.default_rng(1))
        with_vowel = [speaker for speaker in saarbruecken if normalise_clips(speaker, "a")]
        yield from evaluate_diarization(
            "A second speaker's sentence, Saarbrücken", with_vowel, saarbruecken, rng
        )


def evaluate_trimmed_vowels(
    clips: list[Clip], split: str, simulator: SceneSimulator
) -> Iterator[Row]:
    """Evaluate on Saarbrücken's `split`. All of Minsk2020 belongs to the test split."""
    saarbruecken = [clip for clip in clips if clip.corpus == "Saarbrücken" and clip.split == split]
    minsk = [clip for clip in clips if clip.corpus == "Minsk2020" and split == "test"]
    with limit_blas_threads():
        yield from evaluate_vowel_files("disordered Saarbrücken", saarbruecken)
        yield from evaluate_vowel_files("Minsk2020", minsk)
        yield evaluate_noisy_vowels("both corpora", saarbruecken + minsk, simulator.sample_noise)
        yield evaluate_synthetic_sounds()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "corpora", type=Path, help="the directory that docs/development.md describes"
    )
    parser.add_argument("--part", choices=["dev", "test"], default="test")
    options = parser.parse_args()
    clips = [clip for clip in read_clips(options.corpora) if clip.split == options.part]
    print("| Test | Result |\n|---|---|")
    simulator = SceneSimulator(clips, np.random.default_rng(0))
    trimmed_vowels = read_trimmed_vowels(options.corpora)
    vowel_rows = evaluate_trimmed_vowels(trimmed_vowels, options.part, simulator)
    for title, result in chain(evaluate_segmentation(clips), vowel_rows):
        print(f"| {title} | {result} |", flush=True)


if __name__ == "__main__":
    main()
