"""Bind the prebuilt, weightless ONNX graphs to an encoder's weights, without torch.

tools/write_graphs.py writes the graphs, and a manifest for each revision of an encoder. A graph's
external initializers have the names of the checkpoint's tensors, with a suffix if they are
transposed or quantised. Only those tensors are downloaded, and each is verified by its SHA-256.
"""

import hashlib
import json
from pathlib import Path
from typing import BinaryIO, TypedDict

import numpy as np
from huggingface_hub import constants, hf_hub_url
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]
from platformdirs import user_cache_path
from safetensors.numpy import load_file
from tqdm import tqdm

from voiceqa import __version__
from voiceqa.config.encoders import EncoderConfig
from voiceqa.downloading import OFFLINE_MESSAGE, DownloadError, stream_bytes
from voiceqa.encoders.onnx.session import (
    PROVIDERS,
    InferenceSession,
    OrtValue,
    create_session_options,
)
from voiceqa.errors import VoiceqaError
from voiceqa.hub import find_cached_file

WEIGHTS_FILE = "model.safetensors"
GRAPH_DIRECTORY = Path(__file__).with_name("graphs")
CONSTANTS_PATH = GRAPH_DIRECTORY / "constants.safetensors"  # the log-mel's, which all graphs share
_INT8_LIMIT = 64  # the reduced range of `export.quantise_int8`


class PinnedTensor(TypedDict):
    start: int  # in bytes, within the hub's file
    end: int
    shape: list[int]  # of 32-bit floats
    sha256: str


def read_pinned_tensors(
    encoder: EncoderConfig, tensor_specs: dict[str, PinnedTensor]
) -> dict[str, np.ndarray]:
    """Read tensors from a copy in the Hugging Face cache, or else download and keep them.

    The caller must hold the lock on the cache directory, since the download appends to one file.
    """
    if hub_path := find_cached_file(encoder.model, WEIGHTS_FILE, encoder.revision):
        with hub_path.open("rb") as hub_file:
            if tensors := _read_tensors(hub_file, 0, tensor_specs):
                return tensors
    path = user_cache_path("voiceqa") / f"{Path(encoder.model).name}-{encoder.revision}.tensors"
    try:
        with path.open("a+b") as file:
            return _download_tensors(encoder, tensor_specs, file)
    except DownloadError as error:
        raise VoiceqaError(
            f"the encoder {encoder.model} is needed once, and can't be downloaded: {error}"
        ) from error


def _download_tensors(
    encoder: EncoderConfig, tensor_specs: dict[str, PinnedTensor], file: BinaryIO
) -> dict[str, np.ndarray]:
    """Resume the download in `file`. If an earlier run's bytes are corrupt, restart it once."""
    start = min(tensor["start"] for tensor in tensor_specs.values())
    end = max(tensor["end"] for tensor in tensor_specs.values())
    attempt_count = 2 if file.tell() else 1
    for _ in range(attempt_count):
        _append_range(encoder, start, end, file)
        if tensors := _read_tensors(file, start, tensor_specs):
            return tensors
        # Windows can't unlink a file that another process, such as a virus scanner, has open.
        file.seek(0)
        file.truncate()
    raise DownloadError("what arrived is not the published file; a proxy may have changed it")


def _append_range(encoder: EncoderConfig, start: int, end: int, file: BinaryIO) -> None:
    """Append the bytes from `start` to `end` of the hub's file that `file` doesn't have yet."""
    if file.tell() >= end - start:
        return
    if constants.HF_HUB_OFFLINE:
        raise DownloadError(OFFLINE_MESSAGE)
    url = hf_hub_url(encoder.model, WEIGHTS_FILE, revision=encoder.revision)
    with tqdm(
        desc=f"Downloading {encoder.model}, once",
        total=end - start,
        initial=file.tell(),
        unit="B",
        unit_scale=True,
        leave=False,
        disable=None,  # where there is no terminal
    ) as progress:
        for block in stream_bytes(url, start + file.tell(), end, _build_request_headers()):
            progress.update(file.write(block))


def _build_request_headers() -> dict[str, str]:
    """Build the hub client's headers, which carry HF_TOKEN or the stored login."""
    try:
        return build_hf_headers(library_name="voiceqa", library_version=__version__)
    except Exception as error:  # reading the token may involve a file, or a request to refresh it
        raise DownloadError(f"the Hugging Face token can't be read: {error}") from error


def _read_tensors(
    file: BinaryIO, offset: int, tensor_specs: dict[str, PinnedTensor]
) -> dict[str, np.ndarray] | None:
    """Read tensors from `file`, whose first byte is at `offset` in the hub's file.

    Returns None on a checksum mismatch.
    """
    tensors = {}
    for name, tensor in tensor_specs.items():
        file.seek(tensor["start"] - offset)
        content = file.read(tensor["end"] - tensor["start"])
        if hashlib.sha256(content).hexdigest() != tensor["sha256"]:
            return None
        tensors[name] = np.frombuffer(content, "<f4").reshape(tensor["shape"])
    return tensors


def get_manifest_path(encoder: EncoderConfig) -> Path:
    """Return the file that lists an encoder's graphs, and its tensors with their hashes."""
    return GRAPH_DIRECTORY / f"{encoder.revision}.json"


def get_graph_path(encoder: EncoderConfig) -> Path:
    """Return the file of the graph for these layers of an encoder."""
    layers = "_".join(map(str, encoder.layers))
    suffix = "-int8" if encoder.int8 else ""
    return GRAPH_DIRECTORY / f"{str(encoder.revision)[:7]}-layers_{layers}{suffix}.onnx"


def has_prebuilt_graph(feature_type: str, encoder: EncoderConfig) -> bool:
    """Whether the package includes a graph for this feature type, revision and layers."""
    return (
        feature_type == "summaries"
        and get_manifest_path(encoder).exists()
        and get_graph_path(encoder).exists()
    )


def bind_weights(encoder: EncoderConfig, path: Path) -> None:
    """Write the encoder's prebuilt graph to `path` with its weights, downloading them if needed."""
    manifest = json.loads(get_manifest_path(encoder).read_bytes())
    tensors = read_pinned_tensors(encoder, manifest["tensors"]) | load_file(CONSTANTS_PATH)
    names = manifest["graphs"][get_graph_path(encoder).name]
    arrays = [np.ascontiguousarray(_derive_initializer(name, tensors)) for name in names]
    values = [OrtValue.ortvalue_from_numpy(array) for array in arrays]
    options = create_session_options(thread_count=1, portable=True)
    options.add_external_initializers(names, values)
    options.optimized_model_filepath = str(path)
    options.add_session_config_entry("session.save_model_format", "ONNX")
    InferenceSession(get_graph_path(encoder).read_bytes(), options, PROVIDERS)


def _derive_initializer(name: str, tensors: dict[str, np.ndarray]) -> np.ndarray:
    """Compute the initializer `TENSOR[:transposed|:transposed_scale|:transposed_quantized]`."""
    name, _, suffix = name.partition(":")
    if not suffix:
        return tensors[name]
    transposed = tensors[name].T
    if suffix == "transposed":
        return transposed
    scales = np.abs(transposed).max(axis=0) / _INT8_LIMIT
    scales[scales == 0] = 1
    return scales if suffix == "transposed_scale" else (transposed / scales).round().astype(np.int8)
