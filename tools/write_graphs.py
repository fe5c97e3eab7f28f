"""Write the weightless ONNX graphs that let the plain install rate without torch.

Run it after changing the torch modules in voiceqa/encoders, or the bundled model's encoders.
"""

import hashlib
import json
import shutil
from itertools import product
from typing import Any

import numpy as np
import onnx
from onnx.numpy_helper import to_array
from safetensors.numpy import load_file, save_file

from voiceqa.config.encoders import EncoderConfig
from voiceqa.encoders.checkpoints import find_snapshot
from voiceqa.encoders.onnx.export import export_encoder, quantise_int8
from voiceqa.encoders.onnx.prebuilt import (
    CONSTANTS_PATH,
    GRAPH_DIRECTORY,
    WEIGHTS_FILE,
    get_graph_path,
    get_manifest_path,
)

# Released models use these, so none may be removed.
REVISIONS = {
    "openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
}
LAYERS = [(1,), (1, 2, 3)]
MAX_INLINE_VALUES = 16  # shapes and scalars stay in the graph


def rename_initializers(model: onnx.ModelProto, weights: dict[str, np.ndarray]) -> None:
    """Rename each large initializer after the checkpoint tensor that has the same values."""
    names = {array.tobytes(): name for name, array in weights.items()}
    names |= {
        array.T.tobytes(): f"{name}:transposed"
        for name, array in weights.items()
        if array.ndim == 2
    }
    renamed = {}
    for tensor in model.graph.initializer:
        if (array := to_array(tensor)).size > MAX_INLINE_VALUES:
            constant = tensor.name.partition(".")[2] if ".log_mel." in tensor.name else None
            renamed[tensor.name] = constant or names[array.tobytes()]
            tensor.name = renamed[tensor.name]
    for node in model.graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.ClearField("metadata_props")  # tracebacks, with local paths
    for proto in (model.graph, *model.graph.input, *model.graph.output):
        proto.ClearField("metadata_props")
    model.graph.ClearField("value_info")


def strip_weights(model: onnx.ModelProto) -> dict[str, np.ndarray]:
    """Mark each large initializer as external data, and return the arrays by name."""
    stripped = {}
    for tensor in model.graph.initializer:
        if (array := to_array(tensor)).size > MAX_INLINE_VALUES and array.any():
            stripped[tensor.name] = array
            empty = onnx.TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type)
            empty.data_location = onnx.TensorProto.EXTERNAL
            empty.external_data.add(key="location", value="weights")
            tensor.CopyFrom(empty)
    return stripped


def pin_tensors(content: bytes, names: set[str]) -> dict[str, Any]:
    """Return the byte range, shape and SHA-256 of each of `names` in a safetensors file."""
    data_offset = 8 + int.from_bytes(content[:8], "little")
    pinned = {}
    for name, entry in json.loads(content[8:data_offset]).items():
        if name in names:
            start, end = (data_offset + offset for offset in entry["data_offsets"])
            checksum = hashlib.sha256(content[start:end]).hexdigest()
            pinned[name] = {"start": start, "end": end, "shape": entry["shape"], "sha256": checksum}
    return pinned


def write_graphs(model_name: str, revision: str) -> None:
    encoder = EncoderConfig(model=model_name, revision=revision, layers=LAYERS[0])
    checkpoint_path = find_snapshot("summaries", encoder).directory / WEIGHTS_FILE
    weights = {
        name: array for name, array in load_file(checkpoint_path).items() if ".encoder." in name
    }
    graphs = {}
    for layers, int8 in product(LAYERS, (False, True)):
        encoder = encoder.model_copy(update={"layers": layers, "int8": int8})
        model = export_encoder("summaries", encoder)
        rename_initializers(model, weights)
        model = quantise_int8(model) if int8 else model
        stripped = strip_weights(model)
        get_graph_path(encoder).write_bytes(model.SerializeToString())
        graphs[get_graph_path(encoder).name] = list(stripped)
        save_file(
            {name: stripped[name] for name in stripped if name.startswith("log_mel.")},
            CONSTANTS_PATH,
        )
    used_names = {name.partition(":")[0] for names in graphs.values() for name in names}
    manifest = {
        "model": model_name,
        "graphs": graphs,
        "tensors": pin_tensors(checkpoint_path.read_bytes(), used_names),
    }
    get_manifest_path(encoder).write_text(json.dumps(manifest) + "\n")


if __name__ == "__main__":
    shutil.rmtree(GRAPH_DIRECTORY, ignore_errors=True)
    GRAPH_DIRECTORY.mkdir()
    for name, revision in REVISIONS.items():
        write_graphs(name, revision)
