"""Temporal pooling of an encoder's feed-forward network (FFN) activations, for one chunk."""

from collections.abc import Callable
from threading import Lock

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from voiceqa.config.encoders import EncoderConfig
from voiceqa.encoders.devices import select_device
from voiceqa.encoders.extractors import make_extractor


class ActivationStatistics(nn.Module):
    def __init__(self, encoder: EncoderConfig) -> None:
        super().__init__()
        self.extractor = make_extractor("summaries", encoder)
        self.activations: list[Tensor] = []
        for layer in self.extractor.get_ffn_output_layers():
            layer.register_forward_pre_hook(lambda _, x: self.activations.append(x[0][0]))

    def forward(self, waveform: Tensor, groups: Tensor) -> Tensor:
        """Sum the FFN activations over time.

        Args:
            waveform: [samples] at 16 kHz.
            groups: [groups, frames], the one-hot assignment of each frame to a group.

        Returns:
            [2 * groups + 1, activations]: the sum for each group, the sum of squares for each
            group, and the sum of absolute differences between consecutive frames.
        """
        padding = self.extractor.padding_samples
        self.extractor.encode((pad(waveform, (padding, padding)) if padding else waveform)[None])
        ones = groups.sum(0, keepdim=True)[:, 1:]  # a matrix product is faster than a reduction
        sums = [
            torch.cat([groups @ x, groups @ (x * x), ones @ (x[1:] - x[:-1]).abs()])
            for x in self.activations
        ]
        self.activations.clear()
        return torch.cat(sums, dim=1)


def load_torch_backend(encoder: EncoderConfig, *, use_gpu: bool) -> Callable[..., list[np.ndarray]]:
    """Load `ActivationStatistics` as a function with the same signature as its `OnnxModel`."""
    device = select_device(use_gpu=use_gpu)
    module = ActivationStatistics(encoder)
    module.to(device).eval()
    lock = Lock()  # the module stores the activations of one chunk at a time

    @torch.inference_mode()
    def run(*arrays: np.ndarray) -> list[np.ndarray]:
        with lock:
            sums = module(*(torch.from_numpy(array).to(device) for array in arrays))
        return [sums.cpu().numpy()]

    return run
