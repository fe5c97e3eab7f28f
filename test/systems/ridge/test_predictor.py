"""The bundled model's ratings in ONNX Runtime, against those in torch."""

from functools import cache

import numpy as np
import pytest

from voiceqa import Assessor
from voiceqa.encoders.activation_statistics import load_torch_backend
from voiceqa.encoders.onnx.model import OnnxModel
from voiceqa.systems.ridge.blocks import activations

GRBAS = ("grade", "roughness", "breathiness", "asthenia", "strain")


def open_float32_onnx(encoder, *, use_gpu):
    return OnnxModel("summaries", encoder.model_copy(update={"int8": False}), thread_count=1)


@pytest.mark.slow
def test_onnx_runtime_differs_from_torch_only_by_int8_quantisation(audio_path, monkeypatch):
    def predict_grbas(open_encoder):
        monkeypatch.setattr(activations, "_open_encoder", cache(open_encoder))
        ratings = Assessor().assess(audio_path).ratings
        return np.array([ratings[scale].value for scale in GRBAS])

    onnx_int8 = predict_grbas(activations._open_encoder)
    onnx_float32 = predict_grbas(open_float32_onnx)
    torch_float32 = predict_grbas(load_torch_backend)
    # At equal precision the two runtimes agree. Measured: equal to 3 decimals.
    np.testing.assert_allclose(onnx_float32, torch_float32, atol=0.002, rtol=0)
    # The bundled model's encoders are int8, which torch runs in float32. Measured: up to 0.034.
    np.testing.assert_allclose(onnx_int8, torch_float32, atol=0.06, rtol=0)
