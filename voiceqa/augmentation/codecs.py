"""Lossy codecs, through FFmpeg."""

import io
from dataclasses import dataclass, field

import numpy as np
import soxr

from voiceqa.audio.io import SAMPLE_RATE, Waveform


@dataclass(frozen=True)
class Codec:
    encoder: str
    container_format: str
    transparent_bit_rate: int  # in bit/s; `Degradation` is 0 at this bit rate
    options: dict[str, str] = field(default_factory=dict)  # they select the fast algorithms

    def apply(self, waveform: Waveform, bit_rate: float) -> Waveform:
        """Encode and decode a waveform at a peak level of -6 dB, and keep its length."""
        import av

        scaled = 0.5 * waveform / (np.abs(waveform).max() or 1)
        frame = av.AudioFrame.from_ndarray(scaled[None], "flt", "mono")
        frame.sample_rate = SAMPLE_RATE
        frame.pts = 0
        buffer = io.BytesIO()
        with av.open(buffer, "w", format=self.container_format) as output:
            stream = output.add_stream(
                self.encoder, SAMPLE_RATE, self.options, layout="mono", bit_rate=round(bit_rate)
            )
            assert isinstance(stream, av.AudioStream)
            output.mux([*stream.encode(frame), *stream.encode(None)])
        buffer.seek(0)
        with av.open(buffer, "r") as container:
            frames = list(container.decode(audio=0))
        decoded = np.concatenate([frame.to_ndarray()[0] for frame in frames])
        resampled = soxr.resample(decoded, frames[0].sample_rate, SAMPLE_RATE)
        return np.pad(resampled, (0, len(waveform)))[: len(waveform)]


MP3 = Codec("libmp3lame", "mp3", 64_000, {"compression_level": "7"})
AAC = Codec("aac", "mp4", 48_000, {"aac_coder": "fast"})
OPUS = Codec("libopus", "ogg", 24_000, {"compression_level": "2"})
