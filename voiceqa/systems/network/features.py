"""Stage 3: extract missing features into dump/<extractor and settings>/layer<n>/<shard>.ark.

Entries are keyed by their audio and never change, so experiments and jobs share them freely.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from voiceqa.audio.io import SAMPLE_RATE, Waveform
from voiceqa.config.features import FeaturesConfig
from voiceqa.data.datadir import Utterance
from voiceqa.data.feature_cache import ArkCache, Matrix
from voiceqa.data.kaldi_text import format_pairs
from voiceqa.data.waveforms import compute_audio_key, load_waveform
from voiceqa.files import hash_values, write_text

# Part of every key: increment it when the same audio and settings would give other features.
FEATURES_VERSION = 1
# Bounds both the memory in use and the work that an interruption loses.
SHARD_BYTES = 200_000_000
SHARD_UTTERANCES = 200
# The audio in one forward pass. A CPU gains nothing from more.
CPU_BATCH_SECONDS = 30
GPU_BATCH_SECONDS = 200
# These values are left out of a cache's key and its settings.json.
_IMPLICIT_SETTINGS = (
    ("padding_seconds", 0),
    ("activations", "hidden"),
    ("precision", "auto"),
    ("pooling", ()),
)


class LayerCache(ArkCache):
    """The cached features of one layer of one extractor, keyed by audio hash."""

    def __init__(
        self, dumpdir: Path, features: FeaturesConfig, feature_type: str, layer: int
    ) -> None:
        self.feature_type = feature_type
        self.layer = layer
        encoder = features.encoders.get(feature_type)
        assert encoder is None or encoder.revision, "pin_revisions comes first"
        settings: dict[str, Any] = {"kind": feature_type, "compress": features.compress}
        if encoder:
            settings |= encoder.model_dump(exclude={"layers", "model"})
            settings |= {"activations": features.activations, "precision": features.precision}
        settings["pooling"] = features.pooling
        settings = {
            key: value for key, value in settings.items() if (key, value) not in _IMPLICIT_SETTINGS
        }
        name = Path(encoder.model).name if encoder else feature_type
        parent = dumpdir / f"{name}-{hash_values(FEATURES_VERSION, settings)}"
        # A pooled matrix is one row, which the columns' compression headers would outweigh.
        super().__init__(
            parent / f"layer{layer:02d}",
            settings,
            compress=features.compress and not features.pooling,
        )

    def write_feats_scp(self, dataset_name: str, utterances: Iterable[Utterance]) -> None:
        """Write a feats.scp for Kaldi's and ESPnet's tools, which look up utterances."""
        locations = {
            utterance.id: "{}:{}".format(*self.locations[compute_audio_key(utterance)])
            for utterance in utterances
        }
        write_text(self.directory / dataset_name / "feats.scp", format_pairs(locations))


def open_layer_caches(dumpdir: Path, features: FeaturesConfig) -> list[LayerCache]:
    """Open the cache of each layer that the features use."""
    return [
        LayerCache(dumpdir, features, feature_type, layer)
        for feature_type, layers in features.layers.items()
        for layer in layers
    ]


@dataclass
class PendingExtraction:
    """The uncached features of one extractor, over all the experiments that use it."""

    feature_type: str
    features: FeaturesConfig
    caches: dict[int, LayerCache] = field(default_factory=dict)
    utterances: dict[str, Utterance] = field(default_factory=dict)  # by audio key
    missing: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))  # by layer


def find_pending_extractions(
    dumpdir: Path, feature_requests: Iterable[tuple[FeaturesConfig, Iterable[Utterance]]]
) -> list[PendingExtraction]:
    """Group the uncached features of `feature_requests` by extractor."""
    extractions: dict[Path, PendingExtraction] = {}
    for features, utterances in feature_requests:
        utterances_by_key = {compute_audio_key(utterance): utterance for utterance in utterances}
        for cache in open_layer_caches(dumpdir, features):
            pending = extractions.setdefault(
                cache.directory.parent, PendingExtraction(cache.feature_type, features)
            )
            cache = pending.caches.setdefault(cache.layer, cache)
            for key in utterances_by_key.keys() - cache.locations.keys():
                pending.utterances[key] = utterances_by_key[key]
                pending.missing[cache.layer].add(key)
    return [pending for pending in extractions.values() if pending.utterances]


def run_extraction(pending: PendingExtraction, *, use_gpu: bool) -> None:
    """Extract the `pending` features, and write them in shards named after their precision."""
    # Imported here so that a run with a complete cache doesn't import torch.
    import torch

    from voiceqa.encoders.devices import select_device, select_dtype, use_precision
    from voiceqa.encoders.frontend import Frontend

    layers = sorted(pending.missing)
    device = select_device(use_gpu=use_gpu)
    features = _select_layers(pending.features, pending.feature_type, layers)
    frontend = Frontend(features).to(device)
    dtype = select_dtype(features.precision, device)
    frontend.cast_linear_layers(dtype)
    precision = str(dtype).removeprefix("torch.")
    if any(encoder.int8 for encoder in features.encoders.values()):
        precision = "int8"
    name = pending.caches[layers[0]].directory.parent.name.rpartition("-")[0]
    progress = tqdm(desc=f"{name} in {precision}", total=len(pending.utterances), unit="utt")

    shard: dict[int, dict[str, Matrix]] = defaultdict(dict)
    shard_bytes = 0
    shard_utterance_count = 0
    remaining_count = len(pending.utterances)
    for keys, waveforms in _iterate_batches(pending, use_gpu=use_gpu):
        with torch.inference_mode(), use_precision(features.precision, device):
            outputs = frontend(torch.from_numpy(waveforms).to(device))
        for key, output in zip(keys, outputs, strict=True):
            for layer, state in zip(layers, output[pending.feature_type], strict=True):
                if key in pending.missing[layer]:
                    shard[layer][key] = state.cpu().numpy()
                    shard_bytes += state.nbytes
        progress.update(len(keys))
        shard_utterance_count += len(keys)
        remaining_count -= len(keys)
        is_full = shard_bytes > SHARD_BYTES or shard_utterance_count >= SHARD_UTTERANCES
        if is_full or not remaining_count:
            for layer, matrices in shard.items():
                pending.caches[layer].write_shard(matrices, f"{precision}-")
            shard = defaultdict(dict)
            shard_bytes = 0
            shard_utterance_count = 0
    progress.close()


def _iterate_batches(
    pending: PendingExtraction, *, use_gpu: bool
) -> Iterator[tuple[list[str], np.ndarray]]:
    """Yield audio keys with their [batch, samples]. A batch has one length, so needs no padding."""
    asr = pending.features.asr
    padding_seconds = asr.effective_padding_seconds if asr and pending.feature_type == "asr" else 0
    batch_seconds = GPU_BATCH_SECONDS if use_gpu else CPU_BATCH_SECONDS
    # In this order each recording is decoded once.
    ordered = sorted(pending.utterances.items(), key=lambda entry: entry[1].id)
    for window in batched(ordered, SHARD_UTTERANCES):
        waveforms_by_length: dict[int, dict[str, Waveform]] = defaultdict(dict)
        for key, utterance in window:
            waveform = load_waveform(utterance).copy()  # a view would retain its recording
            batch = waveforms_by_length[len(waveform)]
            batch[key] = waveform
            if len(batch) * (len(waveform) / SAMPLE_RATE + padding_seconds) >= batch_seconds:
                yield [*batch], np.stack([*batch.values()])
                del waveforms_by_length[len(waveform)]
        for batch in waveforms_by_length.values():
            yield [*batch], np.stack([*batch.values()])


def _select_layers(
    features: FeaturesConfig, feature_type: str, layers: list[int]
) -> FeaturesConfig:
    """Return `features` with only the given layers of one feature type."""
    selection: dict[str, object] = {"asr": None, "ssl": None, "mel": feature_type == "mel"}
    if encoder := features.encoders.get(feature_type):
        selection[feature_type] = encoder.model_copy(update={"layers": tuple(layers)})
    else:
        selection["precision"] = "float32"
    return features.model_copy(update=selection)
