"""The log-mel spectrogram with its first and second deltas."""

import torch
from torch import Tensor, nn
from torchaudio.functional import compute_deltas
from torchaudio.transforms import MelSpectrogram

from voiceqa.audio.io import SAMPLE_RATE
from voiceqa.encoders.frames import HOP_LENGTH, WINDOW_LENGTH

MEL_BAND_COUNT = 40


class MelExtractor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mel = MelSpectrogram(
            SAMPLE_RATE, WINDOW_LENGTH, hop_length=HOP_LENGTH, n_mels=MEL_BAND_COUNT, center=False
        )

    def forward(self, waveforms: Tensor) -> list[Tensor]:
        """Turn [batch, samples] into a single layer of [batch, frames, 120]."""
        with torch.autocast(waveforms.device.type, enabled=False):
            log_mel = (self.mel(waveforms) + 1e-6).log()
            delta = compute_deltas(log_mel)
            return [torch.cat([log_mel, delta, compute_deltas(delta)], dim=1).mT]
