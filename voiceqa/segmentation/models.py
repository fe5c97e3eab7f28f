"""Run the frame classifier (VAD, task and SNR) and the speaker embedding model.

Both are small ONNX models from tools/train_segmentation.py and tools/train_speaker_encoder.py.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from voiceqa.audio.dsp import FRAMES_PER_SECOND, FrameArray
from voiceqa.encoders.onnx.session import (
    CORRUPT_MODEL_ERRORS,
    PROVIDERS,
    InferenceSession,
    create_session_options,
)
from voiceqa.errors import VoiceqaError

FRAME_CLASSES = ("speech", "a", "i", "u", "vowel", "other", "background")
VOWEL_CLASSES = slice(FRAME_CLASSES.index("a"), FRAME_CLASSES.index("vowel") + 1)
MAX_SNR_DB = 45  # the estimate saturates here
FRAME_CLASSIFIER_PATH = Path(__file__).with_name("frame_classifier.onnx")
SPEAKER_ENCODER_PATH = Path(__file__).with_name("speaker_encoder.onnx")
_BLOCK_FRAMES = 6000  # bounds the memory
_CONTEXT_FRAMES = 70  # covers the receptive field, so that the blocks change no result


@dataclass(frozen=True)
class FrameClassification:
    probabilities: FrameArray  # [frames, len(FRAME_CLASSES)]
    snr_db: FrameArray  # [frames]; meaningful only in frames with voice

    def get_class_seconds(self, class_name: str) -> float:
        """Return the expected duration of one of `FRAME_CLASSES`."""
        frame_count = self.probabilities[:, FRAME_CLASSES.index(class_name)].sum()
        return float(frame_count / FRAMES_PER_SECOND)


def classify_frames(features: FrameArray) -> FrameClassification:
    """Classify each frame of `features`, [frames, FEATURE_SIZE], and estimate its SNR."""
    blocks = []
    for start in range(0, len(features), _BLOCK_FRAMES):
        context_start = max(0, start - _CONTEXT_FRAMES)
        context_end = start + _BLOCK_FRAMES + _CONTEXT_FRAMES
        outputs = _run_model(FRAME_CLASSIFIER_PATH, features[context_start:context_end])
        blocks.append([output[start - context_start :][:_BLOCK_FRAMES] for output in outputs])
    log_probabilities, snr_db = map(np.concatenate, zip(*blocks, strict=True))
    return FrameClassification(np.exp(log_probabilities), snr_db.clip(0, MAX_SNR_DB))


def embed_speaker(features: FrameArray) -> FrameArray:
    """Compute the unit-norm speaker embedding of one segment's [frames, FEATURE_SIZE]."""
    return _run_model(SPEAKER_ENCODER_PATH, features)[0]


def make_damaged_model_error(path: Path) -> VoiceqaError:
    """Create an error that is not `UnusableAudio`, so that it ends the run instead of one visit."""
    return VoiceqaError(f"the segmentation model {path} is missing or damaged; reinstall voiceqa")


def _run_model(path: Path, features: FrameArray) -> list[FrameArray]:
    outputs = _load_session(path).run(None, {"features": features[None]})
    return [output[0] for output in outputs]


@cache
def _load_session(path: Path) -> InferenceSession:
    try:
        return InferenceSession(
            path.read_bytes(), create_session_options(thread_count=1), PROVIDERS
        )
    except (OSError, *CORRUPT_MODEL_ERRORS) as error:
        raise make_damaged_model_error(path) from error
