"""The prebuilt graphs match the current torch modules. tools/write_graphs.py regenerates them."""

import json

import numpy as np
import onnx
import pytest
from helpers import synthesise_visit

from voiceqa.config.encoders import EncoderConfig
from voiceqa.encoders.activation_statistics import load_torch_backend
from voiceqa.encoders.onnx import prebuilt
from voiceqa.encoders.onnx.model import OnnxModel
from voiceqa.encoders.onnx.prebuilt import GRAPH_DIRECTORY, get_graph_path

pytestmark = pytest.mark.slow

ENCODERS = [
    EncoderConfig(model=json.loads(path.read_text())["model"], revision=path.stem, layers=layers)
    for path in sorted(GRAPH_DIRECTORY.glob("*.json"))
    for layers in ((1,), (1, 2, 3))
]


def compute_relative_error(actual, expected, axis=None):
    return np.linalg.norm(actual - expected, axis=axis) / (
        np.linalg.norm(expected, axis=axis) + 1e-12
    )


@pytest.mark.parametrize("encoder", ENCODERS, ids=lambda encoder: get_graph_path(encoder).stem)
def test_a_graph_matches_torch_and_contains_no_weights(encoder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    variants = [encoder, encoder.model_copy(update={"int8": True})]
    for variant in variants:
        graph = onnx.load(get_graph_path(variant), load_external_data=False).graph
        assert all(np.count_nonzero(list(tensor.raw_data)) <= 128 for tensor in graph.initializer)

    run_torch = load_torch_backend(encoder, use_gpu=False)
    run_float32, run_int8 = (
        OnnxModel("summaries", variant, thread_count=1) for variant in variants
    )
    for frame_count in (30, 177):
        groups = np.eye(3, dtype="f")[np.arange(frame_count) % 3].T
        inputs = synthesise_visit()[8000:][: 320 * frame_count], groups
        (expected,) = run_torch(*inputs)
        assert compute_relative_error(*run_float32(*inputs), expected) < 1e-4
        (actual,) = run_int8(*inputs)
        # The float32 bound above excludes a fault in the graph, so this is quantisation error.
        # Measured: 0.05 to 0.11, and 0.17 for 30 frames through layers 1-3 of whisper-tiny, where
        # 5 of the 4608 activations make up 79% of the squared error.
        assert compute_relative_error(actual, expected) < 0.25
        # The median over the activations excludes those outliers. Measured: 0.029 to 0.082.
        assert np.median(compute_relative_error(actual, expected, axis=0)) < 0.1


def test_prebuilt_quantisation_matches_an_export(tmp_path, monkeypatch):
    encoder = ENCODERS[0].model_copy(update={"int8": True})
    inputs = synthesise_visit()[8000:24_000], np.ones((3, 50), "f")
    sums = []
    for is_prebuilt in (True, False):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / str(is_prebuilt)))
        monkeypatch.setattr(prebuilt, "has_prebuilt_graph", lambda *_, answer=is_prebuilt: answer)
        sums += OnnxModel("summaries", encoder, thread_count=1)(*inputs)
    assert compute_relative_error(*sums) < 0.005
