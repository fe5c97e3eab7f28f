"""Export an encoder from torch to ONNX with a dynamic time axis, and quantise it to int8."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn

from voiceqa.audio.io import SAMPLE_RATE
from voiceqa.config.encoders import EncoderConfig
from voiceqa.encoders.activation_statistics import ActivationStatistics
from voiceqa.encoders.extractors import make_extractor
from voiceqa.encoders.frames import HOP_LENGTH


class _UnbatchedExtractor(nn.Module):
    def __init__(self, extractor: nn.Module) -> None:
        super().__init__()
        self.extractor = extractor

    def forward(self, waveform: Tensor) -> list[Tensor]:
        layers = self.extractor.encode(waveform[None])  # type: ignore[operator]
        return [layer[0] for layer in layers]


def export_encoder(feature_type: str, encoder: EncoderConfig) -> onnx.ModelProto:
    """Export the module for `feature_type` (`asr`, `ssl` or `summaries`) in float32."""
    example_inputs = [torch.zeros(2 * SAMPLE_RATE)]
    if feature_type == "summaries":
        module: nn.Module = ActivationStatistics(encoder)
        example_inputs.append(torch.zeros(3, len(example_inputs[0]) // HOP_LENGTH))
    else:
        module = _UnbatchedExtractor(make_extractor(feature_type, encoder))
    dynamic_shapes = [{tensor.ndim - 1: torch.export.Dim.AUTO} for tensor in example_inputs]
    with _disable_warnings():
        program = torch.onnx.export(
            module.eval(), tuple(example_inputs), dynamic_shapes=dynamic_shapes, verbose=False
        )
    assert program is not None
    return program.model_proto


def quantise_int8(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy of `model` with dynamic int8 quantisation of its linear layers."""
    with _disable_warnings(), tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "int8.onnx"
        # The reduced range keeps processors without VNNI from saturating.
        quantize_dynamic(
            model,
            path,
            ["MatMul"],
            per_channel=True,
            reduce_range=True,
            weight_type=QuantType.QInt8,
        )
        return onnx.load(path)


@contextmanager
def _disable_warnings() -> Iterator[None]:
    """Suppress the exporter's warnings, which concern only its internals."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous_level)
