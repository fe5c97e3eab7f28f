"""Hidden states of HuBERT, wav2vec2 or WavLM: the paper's SSL features."""

from pathlib import Path

from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, Wav2Vec2FeatureExtractor

from voiceqa.encoders.frames import HOP_LENGTH, WINDOW_LENGTH, encode_in_chunks
from voiceqa.encoders.pretrained import load_pretrained


class SslExtractor(nn.Module):
    # With this padding on each side, there is exactly one frame per HOP_LENGTH samples.
    padding_samples = (WINDOW_LENGTH - HOP_LENGTH) // 2

    def __init__(self, directory: Path, layers: tuple[int, ...]) -> None:
        super().__init__()
        self.layers = layers
        self.normalise_input = Wav2Vec2FeatureExtractor.from_pretrained(directory).do_normalize
        # In training, LayerDrop would renumber the layers and SpecAugment would mask the voice.
        config = AutoConfig.from_pretrained(
            directory, layerdrop=0.0, mask_time_prob=0.0, mask_feature_prob=0.0
        )
        is_truncated = max(layers) < config.num_hidden_layers
        config.num_hidden_layers = max(layers)
        self.model = load_pretrained(AutoModel, directory, config)
        if is_truncated and config.do_stable_layer_norm:
            self.model.encoder.layer_norm = nn.Identity()  # it belongs to the true last layer

    def forward(self, waveforms: Tensor) -> list[Tensor]:
        """Turn [batch, samples] into one [batch, frames, size] for each selected layer."""
        return encode_in_chunks(self.encode, waveforms)

    def encode(self, waveforms: Tensor) -> list[Tensor]:
        """Encode [batch, samples] of at most 30 s in one pass."""
        if self.normalise_input:
            variance = waveforms.var(1, correction=0, keepdim=True)
            waveforms = (waveforms - waveforms.mean(1, keepdim=True)) / (variance + 1e-7).sqrt()
        states = self.model(waveforms, output_hidden_states=True).hidden_states
        return [states[layer] for layer in self.layers]

    def get_lower_modules(self, layer_count: int) -> list[nn.Module]:
        """List the convolutions, and every module up to transformer layer `layer_count`."""
        if layer_count == 0:
            return [self.model.feature_extractor]
        encoder = self.model.encoder
        modules = [self.model.feature_extractor, self.model.feature_projection]
        modules += [encoder.pos_conv_embed, *encoder.layers[:layer_count]]
        if not self.model.config.do_stable_layer_norm:  # otherwise it follows the last layer
            modules.append(encoder.layer_norm)
        return modules

    def get_ffn_output_layers(self) -> list[nn.Module]:
        """List the output projection of each selected layer's feed-forward network."""
        blocks = self.model.encoder.layers
        return [blocks[layer - 1].feed_forward.output_dense for layer in self.layers]
