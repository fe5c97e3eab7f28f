"""Inference with a packed default model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from voiceqa.errors import UnusableAudio
from voiceqa.segmentation.chunking import ChunksByTask, split_into_chunks
from voiceqa.segmentation.types import UNKNOWN_TASK, AnnotatedAudio
from voiceqa.systems.model_package import ModelPackage
from voiceqa.systems.predictor import FloatArray, Prediction
from voiceqa.systems.ridge.conditions import get_clipped_fraction, get_reverberation_db
from voiceqa.systems.ridge.features import (
    POOLED_TASKS,
    PooledFeatureExtractor,
    PooledFeatureSettings,
)
from voiceqa.systems.ridge.model import REGRESSOR_TASKS
from voiceqa.systems.ridge.serialisation import load_ridge_model


class RidgePredictor:
    """A `Predictor`."""

    is_thread_safe = True

    def __init__(self, package: ModelPackage) -> None:
        self.metadata = package.metadata
        self.model = load_ridge_model(package.weights_path)
        self.tasks = [task for task in POOLED_TASKS if task in self.model.regressors]
        self.settings = package.read_settings(PooledFeatureSettings)
        self.extract_features = PooledFeatureExtractor(
            self.settings, self.tasks, code_root=package.code_root
        )

    def infer_task(self, file_name: str) -> str:
        return UNKNOWN_TASK

    def select_chunks(self, recordings: Sequence[AnnotatedAudio]) -> ChunksByTask:
        all_chunks = split_into_chunks(recordings, self.settings.vowels)
        supported = {task: chunks for task, chunks in all_chunks.items() if task in self.tasks}
        if not supported:
            vowel = f"a sustained /{'/ or /'.join(self.settings.vowels)}/"
            expected = " or ".join(
                vowel if task == "vowel" else "running speech" for task in self.tasks
            )
            raise UnusableAudio(f"this model rates {expected}, and none was detected; record that")
        return supported

    def predict(self, chunks: ChunksByTask, snr_db: float) -> Prediction:
        regressor_name = self.model.select_regressors(chunks)[0]
        features = self.extract_features(chunks, snr_db)
        output = self.model.predict(features, regressor_name)
        metadata = self.metadata
        if metadata.classes:
            scale = metadata.scales[0]
            probabilities = output.compute_probabilities(metadata.outputs, scale, metadata.edges)
            prediction = Prediction(
                regressor_name, probabilities, predicted_class=int(probabilities.argmax())
            )
        else:
            ratings = output.get_ratings(metadata.outputs)
            shift = output.get_shift(metadata.outputs)
            prediction = Prediction(regressor_name, ratings[0], bounds=ratings[1:], shift=shift)
        if output.estimates is not None:
            prediction = replace(
                prediction,
                reverberation_db=get_reverberation_db(output.estimates),
                clipped_fraction=get_clipped_fraction(output.estimates),
            )
        return replace(
            prediction,
            rejection_reason=output.rejection_reason,
            repeatability_scale=output.repeatability_scale,
            bandwidth_hz=features[REGRESSOR_TASKS[regressor_name][0]].bandwidth_hz,
        )

    def embed(self, chunks: ChunksByTask) -> FloatArray:
        """Return the standardised features. A missing task is zeros, which is the training mean."""
        features = self.extract_features(chunks, snr_db=0)
        return np.concatenate(
            [
                standardiser(features[task].vector)
                if task in features
                else np.zeros_like(standardiser.mean)
                for task, standardiser in self.model.standardisers.items()
            ]
        )
