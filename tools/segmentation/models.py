"""The frame classifier (VAD) and the speaker embedding model in torch. Both ship as ONNX."""

import torch
from torch import Tensor, nn

from voiceqa.segmentation.features import FEATURE_SIZE
from voiceqa.segmentation.models import FRAME_CLASSES, MAX_SNR_DB

EMBEDDING_SIZE = 128


def _make_conv_block(
    in_channels: int, out_channels: int, kernel_size: int, dilation: int = 1
) -> nn.Module:
    padding = dilation * (kernel_size // 2)
    return nn.Sequential(
        nn.Conv1d(
            in_channels, out_channels, kernel_size, padding=padding, dilation=dilation, bias=False
        ),
        nn.BatchNorm1d(out_channels),
        nn.ReLU(),
    )


class FrameClassifier(nn.Module):
    """Dilated convolutions with a receptive field of 1.3 s on each side of a frame."""

    def __init__(self, channels: int = 96) -> None:
        super().__init__()
        self.first = _make_conv_block(FEATURE_SIZE, channels, 3)
        dilations = (1, 2, 4, 8, 16, 32, 2)
        self.layers = nn.ModuleList(
            _make_conv_block(channels, channels, 3, dilation) for dilation in dilations
        )
        self.last = nn.Conv1d(channels, len(FRAME_CLASSES) + 1, 1)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Map [batch, frames, FEATURE_SIZE] to class log probabilities and SNR in dB, per frame."""
        hidden = self.first(features.mT)
        for layer in self.layers:
            hidden = hidden + layer(hidden)
        outputs = self.last(hidden).mT
        return outputs[..., :-1].log_softmax(-1), (outputs[..., -1] + 2) * MAX_SNR_DB / 4


def _make_channels_last_block(
    in_channels: int, out_channels: int, kernel_size: int, stride: int = 1
) -> nn.Module:
    """Convolve over time as a 2-D convolution, which has the faster channels-last kernels."""
    padding = (0, kernel_size // 2)
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, (1, kernel_size), (1, stride), padding, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


class SpeakerEncoder(nn.Module):
    """A small x-vector network (Snyder et al. 2018) with attentive statistics pooling."""

    def __init__(self, channels: int = 224) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _make_channels_last_block(FEATURE_SIZE, channels, 3, stride=2),
            _make_channels_last_block(channels, channels, 3),
            _make_channels_last_block(channels, channels, 1),
            _make_channels_last_block(channels, 2 * channels, 1),
        )
        self.attention = nn.Linear(2 * channels, 1)
        self.last = nn.Sequential(
            nn.BatchNorm1d(4 * channels),
            nn.Dropout(0.1),
            nn.Linear(4 * channels, EMBEDDING_SIZE),
            nn.BatchNorm1d(EMBEDDING_SIZE, affine=False),
        )

    def forward(self, features: Tensor) -> Tensor:
        """Map [batch, frames, FEATURE_SIZE] to unit-norm [batch, EMBEDDING_SIZE]."""
        hidden = self.layers(features[:, None].permute(0, 3, 1, 2))[:, :, 0].mT
        weights = self.attention(hidden).softmax(1).mT
        mean = (weights @ hidden).float()
        mean_square = (weights @ hidden.square()).float()
        statistics = torch.cat([mean, (mean_square - mean.square()).clamp(1e-3).sqrt()], 2)[:, 0]
        return nn.functional.normalize(self.last(statistics).float())
