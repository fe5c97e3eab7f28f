"""All of an experiment's extractors as one module: from a waveform to aligned features."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from voiceqa.config.encoders import EncoderConfig
from voiceqa.config.features import FeaturesConfig
from voiceqa.encoders.frames import encode_in_chunks

# By feature type (`asr`, `ssl` or `mel`), one [frames, size] tensor per layer.
# A head receives [batch, frames, size].
FeatureSet = dict[str, list[Tensor]]


class Frontend(nn.Module):
    """Takes batches of one duration only: padding would change HuBERT's features."""

    def __init__(self, features: FeaturesConfig) -> None:
        # Imported here, so that training on cached features doesn't wait for transformers.
        from voiceqa.encoders.extractors import make_extractor
        from voiceqa.encoders.mel import MelExtractor

        super().__init__()
        self.activations = features.activations
        self.pooling = features.pooling
        self.extractors = nn.ModuleDict(
            {
                feature_type: (_Int8Extractor if encoder.int8 else make_extractor)(
                    feature_type, encoder
                )
                for feature_type, encoder in features.encoders.items()
            }
        )
        if features.mel:
            self.extractors["mel"] = MelExtractor()
        self.eval()

    def forward(self, waveforms: Tensor) -> list[FeatureSet]:
        """Compute the features of each row of `waveforms`, which is [batch, samples]."""
        layers_by_type = {
            feature_type: [
                self._pool(layer.float()).unbind()
                for layer in self._extract(feature_type, waveforms)
            ]
            for feature_type in self.extractors
        }
        return [
            {
                feature_type: [layer[row] for layer in layers]
                for feature_type, layers in layers_by_type.items()
            }
            for row in range(len(waveforms))
        ]

    def cast_linear_layers(self, dtype: torch.dtype) -> None:
        """Cast the linear layers for inference under autocast, which would do so in every pass."""
        for module in self.modules():
            if isinstance(module, nn.Linear):
                module.to(dtype)

    def _extract(self, feature_type: str, waveforms: Tensor) -> list[Tensor]:
        extractor = self.extractors[feature_type]
        if self.activations == "ffn" and feature_type != "mel":
            return encode_in_chunks(partial(_capture_ffn_activations, extractor), waveforms)
        return extractor(waveforms)

    def _pool(self, frames: Tensor) -> Tensor:
        """Turn [batch, frames, size] into [batch, 1, statistics * size], if pooling is set."""
        if not self.pooling:
            return frames
        # The constant keeps the gradient finite for an activation that never varies.
        variance, mean = torch.var_mean(frames, dim=1, correction=0, keepdim=True)
        statistics = {"mean": mean, "std": (variance + 1e-12).sqrt()}
        return torch.cat([statistics[name] for name in self.pooling], dim=2)


def _capture_ffn_activations(extractor: Any, waveforms: Tensor) -> list[Tensor]:
    """Return the input of the output projection of each selected layer's feed-forward network."""
    activations: list[Tensor] = []
    with ExitStack() as hooks:
        for layer in extractor.get_ffn_output_layers():
            hooks.enter_context(
                layer.register_forward_pre_hook(lambda _, inputs: activations.append(inputs[0]))
            )
        extractor.encode(waveforms)
    return activations


class _Int8Extractor(nn.Module):
    """Always runs on the CPU, so that cached features don't depend on the job's device."""

    def __init__(self, feature_type: str, encoder: EncoderConfig) -> None:
        from voiceqa.encoders.onnx.model import OnnxModel

        super().__init__()
        self.model = OnnxModel(feature_type, encoder, torch.get_num_threads())

    def forward(self, waveforms: Tensor) -> list[Tensor]:
        layers = encode_in_chunks(self._encode, waveforms.cpu())
        return [layer.to(waveforms.device) for layer in layers]

    def _encode(self, waveforms: Tensor) -> list[Tensor]:
        """Encode row by row, since dynamic quantisation derives its scale from the whole input."""
        rows = [self.model(waveform) for waveform in waveforms.numpy()]
        return [torch.from_numpy(np.stack(layer)) for layer in zip(*rows, strict=True)]
