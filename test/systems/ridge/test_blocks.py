"""The default model's feature blocks."""

import numpy as np
import pytest
import transformers
from helpers import WHISPER_MODEL_ID, synthesise_visit

from voiceqa.config.features import FeaturesConfig
from voiceqa.errors import VoiceqaError
from voiceqa.segmentation.chunking import Chunk
from voiceqa.systems.ridge import blocks
from voiceqa.systems.ridge.features import PooledFeatureExtractor, PooledFeatureSettings
from voiceqa.systems.ridge.system import RidgeSystem

CHUNKS = {"vowel": [Chunk(synthesise_visit()[8000:24_000], ("a",), 0, 0, 1)]}


def extract_blocks(*, use_gpu=False, **config):
    features = RidgeSystem().pin_features(FeaturesConfig(mel=False, summaries=config))
    settings = PooledFeatureSettings.from_features(features)
    extract = PooledFeatureExtractor(settings, ["vowel"], use_gpu=use_gpu)
    return extract(CHUNKS, snr_db=40)["vowel"].blocks


def test_a_new_block_is_one_file(tmp_path, monkeypatch):
    code = "def open_extractor(*_):\n    return lambda audio: audio.pieces[0][:3]\n"
    (tmp_path / "first_samples.py").write_text(code)
    with pytest.raises(VoiceqaError, match="no feature block 'first_samples'"):
        extract_blocks(blocks=["first_samples"])
    monkeypatch.setattr(blocks, "__path__", [*blocks.__path__, str(tmp_path)])
    vectors = extract_blocks(blocks=["first_samples", "periodicity"])
    assert [len(vector) for vector in vectors.values()] == [3, 84]


@pytest.mark.slow
def test_the_activations_block_supports_wavlm(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    widths = {"hidden_size": 16, "intermediate_size": 24, "conv_dim": [8] * 7}
    config = transformers.WavLMConfig(num_hidden_layers=2, num_attention_heads=2, **widths)
    transformers.WavLMModel(config).save_pretrained(tmp_path / "wavlm")
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(tmp_path / "wavlm")
    encoders = [{"model": str(tmp_path / "wavlm"), "layers": [1, 2]}]
    activations = extract_blocks(speech=encoders, vowel=encoders)["activations"]
    assert activations.shape == (2 * 24 * 5,)
    assert activations.std() > 0


@pytest.mark.slow
def test_pooled_features_are_the_same_on_every_device(device):
    encoders = dict.fromkeys(("speech", "vowel"), ({"model": WHISPER_MODEL_ID, "layers": [1]},))
    actual = extract_blocks(use_gpu=device.type == "cuda", **encoders)
    expected = extract_blocks(**encoders)
    np.testing.assert_allclose(actual["activations"], expected["activations"], atol=1e-3)
