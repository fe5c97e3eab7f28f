"""Detect data leakage: overlap between a packed model's training data and an evaluation corpus."""

import logging

from voiceqa.audio.fingerprints import has_matching_fingerprint
from voiceqa.data.datadir import DataDir
from voiceqa.data.waveforms import compute_visit_fingerprints
from voiceqa.errors import VoiceqaError, raise_problems
from voiceqa.systems.model_package import ModelMetadata

log = logging.getLogger(__name__)


def check_no_leakage(model_name: str, metadata: ModelMetadata, data: DataDir) -> None:
    """Raise `VoiceqaError` if `data` matches the model's corpus name or audio fingerprints."""
    if metadata.corpus == data.corpus.name:
        raise VoiceqaError(
            f"data leakage: the model {model_name} was trained on the corpus {metadata.corpus}, "
            "which includes the test patients; if all these patients are new, rename this corpus"
        )
    if not metadata.audio_fingerprints:
        log.warning(
            "The model %s has no audio fingerprints, so data leakage can't be detected. Verify "
            "that none of these patients is in its training data, or pack it again.",
            model_name,
        )
        return
    leaked_visits = {
        visit
        for visit, fingerprint in compute_visit_fingerprints(data.utterances)
        if has_matching_fingerprint(fingerprint, metadata.audio_fingerprints)
    }
    raise_problems(
        f"data leakage: {len(leaked_visits)} of {len(data.visits)} visits are in the training "
        f"data of the model {model_name}; remove their patients from the corpus",
        sorted(leaked_visits),
    )
