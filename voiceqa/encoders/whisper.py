"""Hidden states of Whisper's encoder: the paper's ASR features."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d, gelu, pad
from torchaudio.functional import melscale_fbanks
from transformers import WhisperConfig
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from voiceqa.audio.io import SAMPLE_RATE
from voiceqa.encoders.frames import encode_in_chunks
from voiceqa.encoders.pretrained import load_pretrained

_STFT_WINDOW_LENGTH = 400
_STFT_HOP_LENGTH = 160
_MAX_SAMPLES = 30 * SAMPLE_RATE


class WhisperExtractor(nn.Module):
    padding_samples = 0  # it pads its input itself, and gives a frame for every 320 samples

    def __init__(self, directory: Path, layers: tuple[int, ...], padding_seconds: float) -> None:
        super().__init__()
        self.layers = layers
        self.silence_samples = round(padding_seconds * SAMPLE_RATE)
        config = WhisperConfig.from_pretrained(directory)
        self.total_layer_count = config.encoder_layers
        config.encoder_layers = max(layers)
        self.encoder = load_pretrained(
            WhisperEncoder, directory, config, key_mapping={r"^(model\.)?encoder\.": ""}
        )
        self.encoder.embed_positions.requires_grad_(requires_grad=False)  # fixed sinusoids
        self.log_mel = LogMel(config.num_mel_bins)

    def forward(self, waveforms: Tensor) -> list[Tensor]:
        """Turn [batch, samples] into one [batch, frames, size] for each selected layer."""
        return encode_in_chunks(self.encode, waveforms)

    def encode(self, waveforms: Tensor) -> list[Tensor]:
        """Encode [batch, samples] of at most 30 s in one pass."""
        if self.silence_samples:
            waveforms = pad(waveforms, (0, self.silence_samples))[:, :_MAX_SAMPLES]
        # WhisperEncoder.forward requires exactly 30 s, so its submodules are called directly.
        encoder = self.encoder
        hidden = gelu(encoder.conv2(gelu(encoder.conv1(self.log_mel(waveforms))))).mT
        hidden = (hidden + encoder.embed_positions.weight[: hidden.shape[1]]).contiguous()
        states = []
        for layer_number, layer in enumerate(encoder.layers, 1):
            hidden = layer(hidden, None)
            if layer_number in self.layers:
                is_last = layer_number == self.total_layer_count
                states.append(encoder.layer_norm(hidden) if is_last else hidden)
        return states

    def get_lower_modules(self, layer_count: int) -> list[nn.Module]:
        """List the convolutions, and every module up to transformer layer `layer_count`."""
        return [self.encoder.conv1, self.encoder.conv2, *self.encoder.layers[:layer_count]]

    def get_ffn_output_layers(self) -> list[nn.Module]:
        """List the output projection of each selected layer's feed-forward network."""
        return [self.encoder.layers[layer_number - 1].fc2 for layer_number in self.layers]


class LogMel(nn.Module):
    """Whisper's log-mel spectrogram. The STFT is a convolution, which is fast in ONNX Runtime."""

    # The prebuilt ONNX graphs refer to these buffers by name.
    waves: Tensor  # the windowed DFT basis
    filters: Tensor  # the mel filter bank

    def __init__(self, band_count: int) -> None:
        super().__init__()
        basis = torch.fft.rfft(torch.hann_window(_STFT_WINDOW_LENGTH, dtype=torch.float64).diag()).T
        waves = torch.cat([basis.real, basis.imag])[:, None].float()
        filters = melscale_fbanks(len(basis), 0, 8000, band_count, SAMPLE_RATE, "slaney", "slaney")
        self.register_buffer("waves", waves, persistent=False)
        self.register_buffer("filters", filters.T.repeat(1, 2), persistent=False)

    def forward(self, waveforms: Tensor) -> Tensor:
        """Turn [batch, samples] into [batch, bands, frames]."""
        with torch.autocast(waveforms.device.type, enabled=False):
            padded = pad(
                waveforms[:, None], (_STFT_WINDOW_LENGTH // 2, _STFT_WINDOW_LENGTH // 2), "reflect"
            )
            squares = conv1d(padded, self.waves, stride=_STFT_HOP_LENGTH)[..., :-1].square()
            log_mel = (self.filters @ squares).clamp(min=1e-10).log10()
        return (torch.maximum(log_mel, log_mel.amax((1, 2), keepdim=True) - 8) + 4) / 4
