"""Feature providers: read features from the ark cache, or compute them from waveforms."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from voiceqa.audio.io import Waveform
from voiceqa.config.experiment import ExperimentConfig
from voiceqa.config.features import FeaturesConfig
from voiceqa.data.datadir import Utterance
from voiceqa.data.feature_cache import RowSelector
from voiceqa.data.waveforms import compute_audio_key, cut_utterance, load_recording
from voiceqa.encoders.devices import use_precision
from voiceqa.encoders.frames import HOP_LENGTH, WINDOW_LENGTH, count_frames
from voiceqa.encoders.frontend import FeatureSet, Frontend
from voiceqa.systems.network.features import LayerCache, open_layer_caches

UtteranceOrWaveform = Utterance | Waveform  # the cache supports only utterances

MAX_DECODED_BYTES = 4_000_000_000  # 17 hours; further recordings are decoded on every use
MIN_FREE_GPU_FRACTION = 0.2

# Decoded features by layer directory and audio key, shared by the folds that a job trains.
# Decoding and copying them again would take several times as long as a step on the GPU.
_gpu_layers: dict[tuple[Path, str], Tensor] = {}


class CachedFeatureProvider(nn.Module):
    def __init__(self, features: FeaturesConfig, dumpdir: Path, device: torch.device) -> None:
        super().__init__()
        self.caches = open_layer_caches(dumpdir, features)
        self.device = device

    def forward(
        self, utterances: Sequence[Utterance], crops: Sequence[RowSelector | None]
    ) -> list[FeatureSet]:
        """Read each utterance's features from the cache: the frames of its crop, or all."""
        return [self._read(*pair) for pair in zip(utterances, crops, strict=True)]

    def _read(self, utterance: Utterance, crop: RowSelector | None) -> FeatureSet:
        key = compute_audio_key(utterance)
        features = defaultdict(list)
        for cache in self.caches:
            features[cache.feature_type].append(self._read_layer(cache, key, crop or slice))
        return dict(features)

    def _read_layer(self, cache: LayerCache, key: str, crop: RowSelector) -> Tensor:
        if self.device.type == "cpu":
            return torch.from_numpy(cache.read(key, crop))
        layer = _gpu_layers.get((cache.directory, key))
        if layer is None:
            layer = torch.from_numpy(cache.read(key)).to(self.device)
            free_bytes, total_bytes = torch.cuda.mem_get_info()
            if free_bytes > MIN_FREE_GPU_FRACTION * total_bytes:
                _gpu_layers[cache.directory, key] = layer
        return layer[crop(len(layer))]


class WaveformFeatureProvider(nn.Module):
    def __init__(
        self,
        features: FeaturesConfig,
        device: torch.device,
        *,
        fine_tune: bool,
        crop_waveforms: bool = False,
    ) -> None:
        super().__init__()
        self.frontend = Frontend(features)
        self.precision = features.precision
        self.fine_tune = fine_tune
        self.crop_waveforms = crop_waveforms
        self.device = device
        self._frozen_modules: list[nn.Module] = []
        self._recordings: dict[tuple[Path, int | None], Waveform] = {}
        self._decoded_bytes = 0
        if not fine_tune:
            self.freeze([self.frontend])
        self.to(device).eval()

    def freeze(self, modules: Iterable[nn.Module]) -> None:
        """Exclude `modules` from training: they get no gradients and no dropout."""
        self._frozen_modules += [module.requires_grad_(requires_grad=False) for module in modules]

    def train(self, mode: bool = True) -> Self:  # noqa: FBT001, FBT002 (torch's signature)
        """Set the mode of all but the frozen modules."""
        super().train(mode and self.fine_tune)
        for module in self._frozen_modules:
            module.eval()
        return self

    def forward(
        self, sources: Sequence[UtteranceOrWaveform], crops: Sequence[RowSelector | None]
    ) -> list[FeatureSet]:
        """Compute each utterance's features: the frames of its crop, or all."""
        waveforms = [self._load_waveform(source) for source in sources]
        if self.crop_waveforms:  # this gives the waveforms one duration, and so one batch
            return self._encode(
                [_crop_waveform(*pair) for pair in zip(waveforms, crops, strict=True)]
            )
        # The encoders get the whole utterance as context, as they do for the cache.
        return [_crop_features(*pair) for pair in zip(self._encode(waveforms), crops, strict=True)]

    def _encode(self, waveforms: Sequence[Waveform]) -> list[FeatureSet]:
        features: dict[int, FeatureSet] = {}
        with use_precision(self.precision if self.training else "float32", self.device):
            for indices in group_indices_by_length(map(len, waveforms)):
                batch = torch.from_numpy(np.stack([waveforms[index] for index in indices]))
                features.update(zip(indices, self.frontend(batch.to(self.device)), strict=True))
        return [features[index] for index in range(len(waveforms))]

    def _load_waveform(self, source: UtteranceOrWaveform) -> Waveform:
        """Return the samples of `source`, decoding each recording only once."""
        if not isinstance(source, Utterance):
            return source
        key = source.path, source.channel
        recording = self._recordings.get(key)
        if recording is None:
            recording = load_recording(source).waveform
            if self._decoded_bytes < MAX_DECODED_BYTES:
                self._recordings[key] = recording
                self._decoded_bytes += recording.nbytes
        return cut_utterance(recording, source)


FeatureProvider = CachedFeatureProvider | WaveformFeatureProvider


def open_feature_provider(
    config: ExperimentConfig, dumpdir: Path, device: torch.device
) -> FeatureProvider:
    """Create the feature provider for `config.training.encoders`."""
    training = config.training
    if training.encoders == "cached":
        return CachedFeatureProvider(config.features, dumpdir, device)
    _gpu_layers.clear()  # the encoders need the memory
    provider = WaveformFeatureProvider(
        config.features,
        device,
        fine_tune=training.encoders == "fine_tuned",
        crop_waveforms=training.crop_waveforms,
    )
    if training.frozen_layers is not None:
        for feature_type in config.features.encoders:
            extractor = provider.frontend.extractors[feature_type]
            provider.freeze(extractor.get_lower_modules(training.frozen_layers))  # type: ignore[operator]
    return provider


def group_indices_by_length(lengths: Iterable[int]) -> list[list[int]]:
    """Group the indices of equal `lengths`, so that each group is a batch without padding."""
    groups = defaultdict(list)
    for index, length in enumerate(lengths):
        groups[length].append(index)
    return list(groups.values())


def _crop_waveform(waveform: Waveform, crop: RowSelector | None) -> Waveform:
    if crop is None:
        return waveform
    frames = crop(count_frames(len(waveform)))
    return waveform[frames.start * HOP_LENGTH : (frames.stop - 1) * HOP_LENGTH + WINDOW_LENGTH]


def _crop_features(features: FeatureSet, crop: RowSelector | None) -> FeatureSet:
    if crop is None:
        return features
    return {
        feature_type: [layer[crop(len(layer))] for layer in layers]
        for feature_type, layers in features.items()
    }
