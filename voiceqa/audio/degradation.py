"""How a room, a device or a codec has degraded a recording."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Degradation:
    """Each field is 0 for a clean recording, and rises with the degradation.

    Augmentation knows these values, and the default model learns to estimate them. Caches and
    weights store them in this order.
    """

    reverberation: float = 0  # the energy after the first 50 ms, relative to that before
    clipping: float = 0  # the fraction of the voice's samples that were clipped
    compression: float = 0  # by MP3 or AAC: log2 of the transparent bit rate over the actual one
    speech_coding: float = 0  # the same for a speech codec, which resynthesises the voice
    muffling: float = 0  # the octaves by which a low-pass cutoff lies below the telephone band's
    slowdown: float = 0  # the octaves by which a wrong sample rate lowers the pitch
    speedup: float = 0  # the octaves by which it raises the pitch
