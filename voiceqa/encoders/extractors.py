"""Load a pretrained encoder of any family as a torch module."""

from typing import TYPE_CHECKING

from voiceqa.config.encoders import EncoderConfig, WhisperEncoderConfig
from voiceqa.encoders.checkpoints import find_snapshot

if TYPE_CHECKING:
    from voiceqa.encoders.ssl import SslExtractor
    from voiceqa.encoders.whisper import WhisperExtractor


def make_extractor(feature_type: str, encoder: EncoderConfig) -> "WhisperExtractor | SslExtractor":
    """Load the encoder that a config names under `feature_type`: `asr`, `ssl` or `summaries`."""
    snapshot = find_snapshot(feature_type, encoder)
    # Imported here because transformers takes seconds to import, and mel features don't need it.
    if snapshot.config["model_type"] == "whisper":
        from voiceqa.encoders.whisper import WhisperExtractor

        padding_seconds = (
            encoder.effective_padding_seconds if isinstance(encoder, WhisperEncoderConfig) else 0
        )
        return WhisperExtractor(snapshot.directory, encoder.layers, padding_seconds)
    from voiceqa.encoders.ssl import SslExtractor

    return SslExtractor(snapshot.directory, encoder.layers)
