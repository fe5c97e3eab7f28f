"""The benchmark's baselines, in stock transformers and torch at float32.

As a script, it runs the baseline's stage 3: baselines.py ASR SSL ARK DATA_DIRECTORY...
"""

import sys
import time
from itertools import batched
from pathlib import Path

import kaldiio
import numpy as np
import soundfile
import soxr
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, l1_loss
from transformers import AutoModel, WhisperFeatureExtractor, WhisperModel

from voiceqa.audio.io import TimeRange
from voiceqa.data.kaldi_text import read_pairs

SAMPLE_RATE = 16_000
CHUNK_SECONDS = 3


def read_waveform(path: str | Path) -> np.ndarray:
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return soxr.resample(samples[:, 0], rate, SAMPLE_RATE)


class BaselineEncoders:
    def __init__(self, asr: str, ssl: str) -> None:
        self.mel = WhisperFeatureExtractor.from_pretrained(asr)
        self.whisper = WhisperModel.from_pretrained(asr)
        self.ssl = AutoModel.from_pretrained(ssl)

    @torch.inference_mode()
    def encode_padded(self, chunk: np.ndarray) -> None:
        """Encode as the paper does: padded to 30 s, through all of Whisper, with two tokens."""
        mel = self.mel(chunk, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        tokens = torch.full((1, 2), self.whisper.config.decoder_start_token_id)
        self.whisper(mel, decoder_input_ids=tokens, output_hidden_states=True)
        self.ssl(torch.from_numpy(chunk)[None], output_hidden_states=True)

    def encode_unpadded(self, utterance: np.ndarray) -> list[Tensor]:
        """Return the hidden states of the last six layers of both encoders."""
        encoder = self.whisper.encoder
        mel = self.mel(utterance, sampling_rate=SAMPLE_RATE, padding="longest", return_tensors="pt")
        hidden = gelu(encoder.conv2(gelu(encoder.conv1(mel.input_features.to(self.ssl.device))))).mT
        hidden = hidden + encoder.embed_positions.weight[: hidden.shape[1]]
        states = [hidden := layer(hidden, None) for layer in encoder.layers]
        ssl = self.ssl(
            torch.from_numpy(utterance)[None].to(self.ssl.device), output_hidden_states=True
        )
        return [*states[-6:], *ssl.hidden_states[-6:]]


@torch.inference_mode()
def extract_baseline_features(
    encoders: BaselineEncoders, ark: Path, directories: list[Path]
) -> None:
    """Write the features uncompressed and without the mel, which favours the baseline."""
    with kaldiio.WriteHelper(f"ark:{ark}") as write:
        for directory in directories:
            paths = read_pairs(directory / "wav.scp")
            loaded_recording = None
            for key, segment in read_pairs(directory / "segments").items():
                recording, start, end = segment.split()
                if recording != loaded_recording:
                    waveform = read_waveform(paths[recording])
                    loaded_recording = recording
                utterance = waveform[
                    round(float(start) * SAMPLE_RATE) : round(float(end) * SAMPLE_RATE)
                ]
                for layer, state in enumerate(encoders.encode_unpadded(utterance)):
                    write(f"{key}-{layer}", state[0].numpy())


class BaselineHead(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.adapters = nn.ModuleList(
            nn.Sequential(nn.Linear(size, 120), nn.LeakyReLU(0.05), nn.LayerNorm(120))
            for _ in range(12)
        )
        self.logits = nn.Parameter(torch.zeros(2, 6, 1, 1))
        self.lstm = nn.LSTM(360, 16, num_layers=2, bidirectional=True)
        self.output = nn.Linear(32, 1)

    def forward(self, layers: list[Tensor], mel: Tensor) -> Tensor:
        adapted = torch.stack(
            [adapter(layer) for adapter, layer in zip(self.adapters, layers, strict=True)]
        )
        mixed = (self.logits.softmax(1) * adapted.unflatten(0, (2, 6))).sum(1)
        return self.output(self.lstm(torch.cat([*mixed, mel], dim=1))[0]).mean(0)


class BaselineFineTuner:
    """Fine-tunes one utterance at a time, without padding or the mel, on frozen convolutions."""

    def __init__(self, asr: str, ssl: str, device: str) -> None:
        self.encoders = BaselineEncoders(asr, ssl)
        whisper = self.encoders.whisper.encoder
        self.encoders.ssl.config.update({"layerdrop": 0, "apply_spec_augment": False})
        self.encoders.ssl.freeze_feature_encoder()
        for module in (whisper.conv1, whisper.conv2, whisper.embed_positions):
            module.requires_grad_(requires_grad=False)
        self.head = BaselineHead(whisper.config.d_model)
        modules = nn.ModuleList([whisper, self.encoders.ssl, self.head]).to(device).train()
        self.optimiser = torch.optim.AdamW(modules.parameters(), 5e-5, fused=True)

    def train_epoch(self, utterances: list[np.ndarray], batch_size: int) -> float:
        """Accumulate the gradients of `batch_size` utterances per step; return the last loss."""
        for batch in batched(utterances, batch_size):
            self.optimiser.zero_grad()
            for utterance in batch:
                states = self.encoders.encode_unpadded(utterance)
                layers = [state[0, : states[-1].shape[1]] for state in states]
                output = self.head(layers, layers[0].new_zeros(len(layers[0]), 120))
                loss = l1_loss(output, torch.ones_like(output))
                loss.backward()
            self.optimiser.step()
        return loss.item()


def run_baseline_avqi(path: Path, vowel: TimeRange, speech: list[TimeRange]) -> None:
    """Run the steps of Praat's AVQI script, on 3 s each of voiced speech and vowel."""
    from parselmouth import Sound
    from parselmouth.praat import call

    from voiceqa.acoustics.praat import compute_cpps_db, extract_voiced_speech, to_praat_sound

    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    vowel_sound, speech_sound = (
        to_praat_sound(
            [
                (samples[round(start * rate) : round(end * rate), 0], rate)
                for start, end in time_ranges
            ]
        )
        for time_ranges in ([vowel], speech)
    )
    parts = [
        sound.extract_part(0, min(3, sound.duration))
        for sound in (extract_voiced_speech(speech_sound), vowel_sound)
        if sound
    ]
    compute_cpps_db(sound := Sound.concatenate(parts))
    call(call(sound, "To Ltas", 1), "Compute trend line", 1, 10_000)
    pulses = call(sound, "To PointProcess (periodic, cc)", 50, 400)
    call([sound, pulses], "Get shimmer (local)", 0, 0, 0.0001, 0.02, 1.3, 1.6)
    pitch = call(sound, "To Pitch (cc)", 0, 75, 15, False, 0.03, 0.45, 0.01, 0.35, 0.14, 600)
    pulses = call([sound, pitch], "To PointProcess (cc)")
    call([sound, pitch, pulses], "Voice report", 0, 0, 75, 600, 1.3, 1.6, 0.03, 0.45)


def measure_baseline_epoch_seconds(scps: list[Path]) -> float:
    """Time one epoch at batch size 1. `scps` has six layers of each encoder, then the mel."""
    tables = [kaldiio.load_scp(str(scp)) for scp in scps]
    head = BaselineHead(next(iter(tables[0].values())).shape[1])
    optimiser = torch.optim.Adam(head.parameters())
    start = time.perf_counter()
    for key in tables[0]:
        *layers, mel = (torch.tensor(table[key], dtype=torch.float32) for table in tables)
        optimiser.zero_grad()
        l1_loss(head(layers, mel), torch.ones(1)).backward()
        optimiser.step()
    return time.perf_counter() - start


if __name__ == "__main__":
    asr, ssl, ark, *directories = sys.argv[1:]
    extract_baseline_features(BaselineEncoders(asr, ssl), Path(ark), [*map(Path, directories)])
