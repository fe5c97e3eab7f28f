"""Inference with a packed network, on utterances that are cut as in its recipe."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from voiceqa.audio.io import SAMPLE_RATE, slice_waveform
from voiceqa.config.experiment import ClassesConfig, ExperimentConfig
from voiceqa.config.network import TrainingConfig
from voiceqa.data.chunking import compute_utterance_spans
from voiceqa.data.composing import concatenate_vowels, vowel_in_name
from voiceqa.errors import UnusableAudio
from voiceqa.segmentation.chunking import Chunk, ChunksByTask
from voiceqa.segmentation.types import SPEECH, UNKNOWN_TASK, AnnotatedAudio
from voiceqa.systems.model_package import ModelPackage
from voiceqa.systems.network.checkpoint import load_tensors
from voiceqa.systems.network.inputs import WaveformFeatureProvider
from voiceqa.systems.network.model import Network
from voiceqa.systems.network.system import NetworkSettings
from voiceqa.systems.predictor import FloatArray, Prediction, decode_outputs, pool_utterances

MAX_UTTERANCE_SECONDS = 120  # all its features are in memory at once
# The vowels that are detected reliably. /u/, /e/ and /o/ may be mislabelled, as in Japanese.
_RELIABLE_VOWELS = ("a", "i")

if sys.platform != "win32":
    # torch's threads don't survive a fork, and the child would deadlock waiting for them.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


class NetworkPredictor:
    """A `Predictor`."""

    is_thread_safe = False

    def __init__(self, package: ModelPackage) -> None:
        self.metadata = package.metadata
        self.settings = package.read_settings(NetworkSettings)
        self.subset = self.settings.subset
        classes = self.metadata.classes
        config = ExperimentConfig.model_construct(
            scales=self.metadata.scales,
            classes=ClassesConfig(names=classes) if classes else None,
            features=self.settings.features,
            model=self.settings.model,
            training=TrainingConfig(
                encoders="fine_tuned" if self.settings.is_fine_tuned else "frozen"
            ),
        )
        provider = WaveformFeatureProvider(
            config.features, fine_tune=False, device=torch.device("cpu")
        )
        self.network = Network(
            config, provider, np.zeros(SAMPLE_RATE, np.float32), package.code_root
        )
        self.network.trainable_module.load_state_dict(
            load_tensors(package.weights_path)[0]["weights"]
        )
        self.network.eval()

    def infer_task(self, file_name: str) -> str:
        is_composed = self.subset.utterances == "composed_vowels"
        return (is_composed and vowel_in_name(Path(file_name))) or UNKNOWN_TASK

    def select_chunks(self, recordings: Sequence[AnnotatedAudio]) -> ChunksByTask:
        def cut_chunk(task: str, index: int, start: float, end: float) -> Chunk:
            waveform = slice_waveform(recordings[index].waveform, start, end)
            return Chunk(waveform, (task,), index, start, end)

        chunks = [
            cut_chunk(segment.task, index, *times)
            for index, recording in enumerate(recordings)
            for segment in recording.segments
            for times in compute_utterance_spans(
                self.subset, segment.task, segment.time_range, self.settings.seed
            )
        ]
        match self.subset.utterances:
            case "speech_chunks":
                task = SPEECH
                expected = f"{min(self.subset.chunk_seconds):g} s or more of running speech"
            case "vowel_takes":
                task = "vowel"
                expected = f"a sustained /{'/ or /'.join(self.subset.vowels)}/"
            case "composed_vowels":
                task = "vowel"
                chunks = _compose_vowels(chunks, self.subset.vowels)
                expected = (
                    f"the sustained vowels {' '.join(self.subset.vowels)}, in that order in one "
                    "file or in files named a_1.wav, i.wav and so on that are rated together"
                )
            case _:
                task = "recording"
                expected = "whole recordings"
                chunks = [
                    cut_chunk(task, index, 0, len(recording.waveform) / SAMPLE_RATE)
                    for index, recording in enumerate(recordings)
                ]
        if not chunks:
            raise UnusableAudio(f"this model rates {expected}, which was not detected; record it")
        if max(len(chunk.waveform) for chunk in chunks) > MAX_UTTERANCE_SECONDS * SAMPLE_RATE:
            raise UnusableAudio(
                f"this model accepts at most {MAX_UTTERANCE_SECONDS} s per utterance; "
                "split the recording"
            )
        return {task: chunks}

    @torch.inference_mode()
    def predict(self, chunks: ChunksByTask, snr_db: float) -> Prediction:
        (utterances,) = chunks.values()
        outputs = np.vstack(
            [self.network([chunk.waveform], [None]).numpy() for chunk in utterances]
        )
        ranges = [*self.metadata.ranges.values()]
        is_classification = bool(self.metadata.classes)
        values, predicted_class = pool_utterances(
            decode_outputs(
                outputs,
                ranges if self.settings.model.clip else None,
                is_classification=is_classification,
            )
        )
        if is_classification:
            return Prediction("network", values, predicted_class=predicted_class)
        margins = [self.settings.margins[scale] for scale in self.metadata.scales]
        bounds = (values + np.outer([-1, 1], margins)).clip(*np.transpose(ranges))
        return Prediction("network", values, bounds)

    @torch.inference_mode()
    def embed(self, chunks: ChunksByTask) -> FloatArray:
        """Concatenate each layer's mean over time, and average over the utterances."""
        (utterances,) = chunks.values()
        means = []
        for chunk in utterances:
            (features,) = self.network.get_features([chunk.waveform], [None])
            means.append(
                torch.cat([layer.mean(0) for layers in features.values() for layer in layers])
            )
        return torch.stack(means).mean(0).numpy()


def _compose_vowels(chunks: list[Chunk], vowels: Sequence[str]) -> list[Chunk]:
    """Concatenate `vowels` once per repetition of the first. Returns [] if a vowel is missing."""
    tasks = [chunk.tasks[0] for chunk in chunks]
    if not set(vowels) <= set(tasks):
        # Label by position: any number of repetitions of the first vowel, then the others once.
        positional_tasks = [vowels[0]] * (len(chunks) - len(vowels)) + [*vowels]
        if len(chunks) < len(vowels) or any(
            actual != expected and expected in _RELIABLE_VOWELS
            for actual, expected in zip(tasks, positional_tasks, strict=True)
        ):
            return []
        tasks = positional_tasks
    labelled = [(task, chunk.waveform) for task, chunk in zip(tasks, chunks, strict=True)]
    try:
        return [
            replace(chunks[index], waveform=waveform, tasks=tuple(vowels))
            for index, waveform in concatenate_vowels(labelled, vowels).items()
        ]
    except UnusableAudio:
        return []
