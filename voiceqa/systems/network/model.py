"""A head with its input and label scaling, and the network that connects it to features."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched, chain
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from voiceqa.audio.dsp import to_frames
from voiceqa.config.experiment import ExperimentConfig
from voiceqa.data.datadir import Utterance
from voiceqa.encoders.frontend import FeatureSet
from voiceqa.errors import VoiceqaError
from voiceqa.plugins import RECIPE_ROOT, load_plugin
from voiceqa.systems.network.heads import AdapterLstm, MeanPoolingHead
from voiceqa.systems.network.inputs import (
    FeatureProvider,
    UtteranceOrWaveform,
    group_indices_by_length,
)

HEADS = {
    "adapter_lstm": AdapterLstm,
    "pooled_linear": MeanPoolingHead,
    "pooled_ffnet": MeanPoolingHead,
    "linear_probe": MeanPoolingHead,
}
SIGMOID_MARGIN = 0.07  # of the labels' range, so that finite logits reach the extreme labels
CENTRE_CROP_POSITION = 0.5  # 0 is the start of the utterance, and 1 its end
LabelledUtterance = tuple[Utterance, Tensor]  # with its ratings, or its class


class Scaler(nn.Module):
    """Standardisation whose statistics are stored with the weights. Initially the identity."""

    # The buffer names are keys of the stored weights.
    mean: Tensor
    deviation: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("deviation", torch.ones(shape))

    def forward(self, layers: list[Tensor]) -> list[Tensor]:
        """Standardise each layer."""
        statistics = zip(layers, self.mean, self.deviation, strict=True)
        return [(layer - mean).div_(deviation) for layer, mean, deviation in statistics]

    def fit(self, mean: Tensor, mean_square: Tensor) -> None:
        """Set the mean and the standard deviation from the first two moments."""
        self.mean.copy_(mean)
        self.deviation.copy_((mean_square - mean**2).clamp(min=1e-6).sqrt())


class SigmoidOutput(nn.Module):
    """Maps logits into the range of the training labels, and a logit of 0 to their mean."""

    # The buffer names are keys of the stored weights.
    minimum: Tensor
    width: Tensor
    offset: Tensor

    def __init__(self, scale_count: int) -> None:
        super().__init__()
        self.register_buffer("minimum", torch.zeros(scale_count))
        self.register_buffer("width", torch.ones(scale_count))
        self.register_buffer("offset", torch.zeros(scale_count))

    def forward(self, logits: Tensor) -> Tensor:
        """Turn [batch, scales] logits into ratings."""
        return self.minimum + self.width * (logits + self.offset).sigmoid()

    def fit(self, labels: Tensor) -> None:
        """Fit to [utterances, scales] labels, which are NaN where a scale is unrated."""
        minimum, maximum = labels.nanquantile(labels.new_tensor([0, 1]), dim=0)
        margin = (SIGMOID_MARGIN * (maximum - minimum)).clamp(min=1e-3)
        width = maximum - minimum + 2 * margin
        self.minimum.copy_(minimum - margin)
        self.width.copy_(width)
        self.offset.copy_(((labels.nanmean(0) - minimum + margin) / width).logit())


class RatingModel(nn.Module):
    def __init__(
        self, config: ExperimentConfig, sizes: dict[str, int], code_root: Path | None = RECIPE_ROOT
    ) -> None:
        """`sizes` has each feature type's dimension. Plugins are loaded from `code_root`/local."""
        super().__init__()
        output_size = len(config.outputs)
        head_class: Any = HEADS.get(config.model.head) or load_plugin(config.model.head, code_root)
        arguments = config.model, config.features, sizes, output_size
        try:
            inspect.signature(head_class).bind(*arguments, **config.model.options)
        except TypeError as error:
            raise VoiceqaError(
                f"{config.model.head} doesn't accept (model, features, sizes, outputs) with "
                f"model.options = {config.model.options}: {error}"
            ) from error
        self.head = head_class(*arguments, **config.model.options)
        layers = config.features.layers
        self.feature_scalers = nn.ModuleDict(
            {
                feature_type: Scaler(len(layers[feature_type]), sizes[feature_type])
                for feature_type in layers
            }
        )
        self.rating_scaler = Scaler(output_size)
        self.sigmoid = SigmoidOutput(output_size) if config.model.sigmoid else None

    def forward(self, features: FeatureSet) -> Tensor:
        """Turn a batch's features into [batch, outputs]: ratings, or a logit for each class."""
        standardised = {
            feature_type: scaler(features[feature_type])
            for feature_type, scaler in self.feature_scalers.items()
        }
        outputs = self.head(standardised)
        batch_size = len(next(iter(features.values()))[0])
        expected_shape = [batch_size, len(self.rating_scaler.mean)]
        if [*outputs.shape] != expected_shape:
            raise VoiceqaError(
                f"the head's output must have shape {expected_shape}, got {[*outputs.shape]}"
            )
        if self.sigmoid:
            return self.sigmoid(outputs)
        return self.rating_scaler.mean + self.rating_scaler.deviation * outputs

    @torch.no_grad()
    def fit_feature_scalers(self, utterances: Iterable[FeatureSet]) -> None:
        """Fit a mean and std for each dimension of each layer, weighting utterances equally."""
        totals: dict[str, Tensor] = {}
        utterance_count = 0
        for features in utterances:
            utterance_count += 1
            for feature_type, layers in features.items():
                # In float32, a column that hardly varies would lose its variance to rounding.
                frames = torch.stack(layers).double()
                moments = torch.stack([frames.mean(1), frames.square().mean(1)])
                totals[feature_type] = totals.get(feature_type, 0) + moments
        for feature_type, scaler in self.feature_scalers.items():
            assert isinstance(scaler, Scaler)
            scaler.fit(*totals[feature_type] / utterance_count)


class Network(nn.Module):
    def __init__(
        self,
        config: ExperimentConfig,
        inputs: FeatureProvider,
        sample: UtteranceOrWaveform,
        code_root: Path | None = RECIPE_ROOT,
    ) -> None:
        """`sample` is used only to infer the feature dimensions."""
        super().__init__()
        self.config = config
        self.inputs = inputs  # `inputs` and `model` prefix the keys of fine-tuned weights
        with torch.no_grad():
            (features,) = self.get_features([sample], [None])
        sizes = {feature_type: layers[0].shape[1] for feature_type, layers in features.items()}
        torch.manual_seed(config.seed)
        self.model = RatingModel(config, sizes, code_root).to(inputs.device)

    @property
    def trainable_module(self) -> nn.Module:
        """The module that is trained and saved. It includes the encoders only when fine-tuning."""
        return self if self.config.training.encoders == "fine_tuned" else self.model

    def forward(
        self, sources: Sequence[UtteranceOrWaveform], crop_positions: Sequence[float | None]
    ) -> Tensor:
        """Turn utterances into [utterances, outputs]. `crop_positions` are those of `get_features`.

        Utterances of one length go through the model together, so that nothing is padded.
        """
        if self.training:
            sources = [self._perturb_speed(source) for source in sources]
        features = self.get_features(sources, crop_positions)
        frame_counts = (len(next(iter(utterance.values()))[0]) for utterance in features)
        outputs: dict[int, Tensor] = {}
        for indices in group_indices_by_length(frame_counts):
            batch = _stack_features([features[index] for index in indices])
            outputs.update(zip(indices, self.model(batch), strict=True))
        return torch.stack([outputs[index] for index in range(len(features))])

    def get_features(
        self, sources: Sequence[UtteranceOrWaveform], positions: Sequence[float | None]
    ) -> list[FeatureSet]:
        """Get each utterance's features: all, or the config's crop at a position from 0 to 1."""
        seconds = self.config.training.crop_seconds
        crops = [
            partial(_select_crop_frames, to_frames(seconds), position)
            if seconds and position is not None
            else None
            for position in positions
        ]
        return self.inputs(sources, crops)

    def fit_scalers(self, examples: Sequence[LabelledUtterance]) -> None:
        """Fit the scalers of the features and the ratings."""
        self.eval()
        progress = tqdm(examples, "Standardising", unit="utt", leave=False)
        batches = self._split_batches(utterance for utterance, _ in progress)
        self.model.fit_feature_scalers(
            chain.from_iterable(
                self.get_features(batch, [CENTRE_CROP_POSITION] * len(batch)) for batch in batches
            )
        )
        if not self.config.classes:
            labels = torch.stack([label for _, label in examples]).double()
            self.model.rating_scaler.fit(labels.nanmean(0), labels.square().nanmean(0))
            if self.model.sigmoid:
                self.model.sigmoid.fit(labels)

    @torch.no_grad()
    def predict(
        self, sources: Sequence[UtteranceOrWaveform], crop_position: float | None = None
    ) -> Tensor:
        """Predict [utterances, outputs], and return them on the CPU."""
        self.eval()
        batches = self._split_batches(sources)
        return torch.cat([self(batch, [crop_position] * len(batch)) for batch in batches]).cpu()

    def _perturb_speed(self, source: UtteranceOrWaveform) -> UtteranceOrWaveform:
        factors = self.config.training.speed_factors
        if factors == (1,) or not isinstance(source, Utterance):
            return source
        return replace(source, speed=factors[torch.randint(len(factors), ())])

    def _split_batches(
        self, sources: Iterable[UtteranceOrWaveform]
    ) -> Iterator[Sequence[UtteranceOrWaveform]]:
        training = self.config.training
        return batched(sources, training.micro_batch_size or training.batch_size)


def _select_crop_frames(crop_frame_count: int, position: float, frame_count: int) -> slice:
    start = round(position * max(0, frame_count - crop_frame_count))
    return slice(start, start + crop_frame_count)


def _stack_features(utterances: Sequence[FeatureSet]) -> FeatureSet:
    return {
        feature_type: [
            torch.stack(layer)
            for layer in zip(*(features[feature_type] for features in utterances), strict=True)
        ]
        for feature_type in utterances[0]
    }
