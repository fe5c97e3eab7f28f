"""Downstream heads: the paper's adapters and LSTM, and its mean-pooling baselines.

`AdapterLstm` follows sections 2.1, 2.2 and 3.2. `MeanPoolingHead` is our reading of Table 2's
wav2vec2 baselines. Submodule and parameter names are keys of the stored weights.
"""

import torch
from torch import Tensor, nn

from voiceqa.config.features import FeaturesConfig, Precision
from voiceqa.config.network import ModelConfig
from voiceqa.encoders.devices import use_precision
from voiceqa.encoders.frontend import FeatureSet

LEAKY_SLOPE = 0.05


class LayerMixer(nn.Module):
    """An adapter for each layer of an encoder, and their sum under softmax weights."""

    def __init__(
        self, layer_count: int, input_size: int, adapter_size: int, precision: Precision
    ) -> None:
        """`precision` applies to the adapters in training, where they take most of a step."""
        super().__init__()
        self.precision = precision
        self.adapters = nn.ModuleList(
            nn.Sequential(
                nn.Linear(input_size, adapter_size),
                nn.LeakyReLU(LEAKY_SLOPE),
                nn.LayerNorm(adapter_size),
            )
            for _ in range(layer_count)
        )
        self.logits = nn.Parameter(torch.zeros(layer_count))

    def forward(self, states: list[Tensor]) -> Tensor:
        """Combine one [batch, frames, input_size] per layer into [batch, frames, adapter_size]."""
        with use_precision(self.precision if self.training else "float32", states[0].device):
            adapted = [adapter(state) for adapter, state in zip(self.adapters, states, strict=True)]
        return torch.tensordot(self.logits.softmax(0), torch.stack(adapted).float(), dims=1)


class AdapterLstm(nn.Module):
    def __init__(
        self, model: ModelConfig, features: FeaturesConfig, sizes: dict[str, int], output_size: int
    ):
        super().__init__()
        self.mixers = nn.ModuleDict(
            {
                feature_type: LayerMixer(
                    len(encoder.layers), sizes[feature_type], model.adapter_size, features.precision
                )
                for feature_type, encoder in features.encoders.items()
            }
        )
        self.dropout = nn.Dropout(model.dropout)
        input_size = len(self.mixers) * model.adapter_size + sizes.get("mel", 0)
        self.lstm = nn.LSTM(
            input_size, model.lstm_size, num_layers=2, bidirectional=True, batch_first=True
        )
        self.output = nn.Linear(2 * model.lstm_size, output_size)

    def forward(self, features: FeatureSet) -> Tensor:
        """Turn a batch's features into [batch, outputs]."""
        mixed = [mixer(features[feature_type]) for feature_type, mixer in self.mixers.items()]
        frames = self.dropout(torch.cat([*mixed, *features.get("mel", [])], dim=2))
        return self.output(self.lstm(frames)[0]).mean(1)


class MeanPoolingHead(nn.Module):
    def __init__(
        self, model: ModelConfig, features: FeaturesConfig, sizes: dict[str, int], output_size: int
    ):
        super().__init__()
        input_size = sum(
            sizes[feature_type] * len(layers) for feature_type, layers in features.layers.items()
        )
        self.hidden = nn.Sequential(nn.Dropout(model.dropout))
        if model.head == "pooled_ffnet":
            width = model.ffnet_size
            self.hidden.extend([nn.Linear(input_size, width), nn.ReLU()])
            self.hidden.extend([nn.Linear(width, width), nn.ReLU()])
            input_size = width
        self.output = nn.Linear(input_size, output_size)
        if model.head == "linear_probe":
            # With more features than utterances, training would leave most random weights as noise.
            nn.init.zeros_(self.output.weight)
            nn.init.zeros_(self.output.bias)

    def forward(self, features: FeatureSet) -> Tensor:
        """Turn a batch's features into [batch, outputs]."""
        means = [
            layer.mean(1) for feature_type in sorted(features) for layer in features[feature_type]
        ]
        return self.output(self.hidden(torch.cat(means, dim=1)))
