import numpy as np
import pytest
import torch
import transformers
from helpers import WHISPER_MODEL_ID

from voiceqa.audio.synthesis import Voice, babble
from voiceqa.config.features import FeaturesConfig
from voiceqa.encoders.checkpoints import pin_revisions
from voiceqa.encoders.frontend import Frontend
from voiceqa.errors import VoiceqaError

pytestmark = pytest.mark.slow


def synthesise_speech(seconds):
    waveform = babble(Voice(150, 1, 1, 1), seconds, np.random.default_rng(0))
    return torch.from_numpy(waveform[: round(seconds * 16_000)])


class SingleFrontend(Frontend):
    """Takes [samples], and returns the features of that utterance."""

    def forward(self, waveform):
        return super().forward(waveform[None])[0]


def make_frontend(**features):
    return SingleFrontend(FeaturesConfig.model_validate(features)).requires_grad_(
        requires_grad=False
    )


@pytest.mark.parametrize("pad_to_30s", [False, True])
def test_features_are_independent_of_the_other_rows_of_a_batch(pad_to_30s):
    features = {
        "asr": {"model": WHISPER_MODEL_ID, "layers": [1], "pad_to_30s": pad_to_30s},
        "ssl": {"model": "facebook/wav2vec2-base-960h", "layers": [1]},
    }
    extract = Frontend(FeaturesConfig.model_validate(features)).requires_grad_(requires_grad=False)
    waveforms = torch.stack([synthesise_speech(1), 0.01 * synthesise_speech(2)[16_000:] + 0.001])
    for waveform, actual in zip(waveforms, extract(waveforms), strict=True):
        torch.testing.assert_close(actual, extract(waveform[None])[0], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("layers", [[1, 3], [2, 4]])
def test_padded_whisper_equals_stock_transformers(layers):
    waveform = synthesise_speech(2)
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(WHISPER_MODEL_ID)
    mel = extractor(waveform.numpy(), sampling_rate=16_000, return_tensors="pt").input_features
    with torch.no_grad():
        encoder = transformers.WhisperModel.from_pretrained(WHISPER_MODEL_ID).encoder
        expected = encoder(mel, output_hidden_states=True).hidden_states
    actual = make_frontend(asr={"model": WHISPER_MODEL_ID, "layers": layers, "pad_to_30s": True})(
        waveform
    )["asr"]
    for layer, state in zip(layers, actual, strict=True):
        torch.testing.assert_close(state, expected[layer][0, :99], atol=5e-3, rtol=1e-3)


def test_unpadded_whisper_loads_only_the_selected_layers_and_approximates_padded():
    unpadded = make_frontend(asr={"model": WHISPER_MODEL_ID, "layers": [1]})
    padded = make_frontend(asr={"model": WHISPER_MODEL_ID, "layers": [1], "pad_to_30s": True})
    assert not any("decoder" in name or "layers.1." in name for name in unpadded.state_dict())
    states = [extract(synthesise_speech(3))["asr"][0] for extract in (unpadded, padded)]
    assert 0.9 < torch.cosine_similarity(*states).mean() < 1


@pytest.mark.parametrize("name", ["hubert", "facebook/wav2vec2-base-960h"])
def test_ssl_equals_stock_transformers(name, tiny_hubert):
    model = tiny_hubert if name == "hubert" else name
    waveform = synthesise_speech(1)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(model)
    values = extractor(waveform.numpy(), sampling_rate=16_000, return_tensors="pt").input_values
    with torch.no_grad():
        stock = transformers.AutoModel.from_pretrained(model)
        expected = stock(values, output_hidden_states=True).hidden_states
    actual = make_frontend(ssl={"model": model, "layers": [2, 7]})(waveform)["ssl"]
    torch.testing.assert_close(actual, [expected[2][0], expected[7][0]], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    "samples", [800, 16_000, 16_079, 16_080, 480_000, 480_079, 480_080, 990_000]
)
def test_all_features_share_their_frames_and_reach_the_end(samples, tiny_whisper, tiny_hubert):
    extract = make_frontend(
        asr={"model": tiny_whisper, "layers": [1]}, ssl={"model": tiny_hubert, "layers": [1]}
    )
    waveform = 0.1 * torch.randn(samples, generator=torch.Generator().manual_seed(0))
    features = extract(waveform)
    waveform[-800:] = 0
    for feature_type, (changed,) in extract(waveform).items():
        assert len(changed) == (samples - 400) // 320 + 1
        assert not torch.allclose(changed[-1], features[feature_type][0][-1])


def test_mel_is_a_logarithm_along_frames_with_both_deltas():
    time = torch.arange(16_000) / 16_000
    rising = torch.sin(2 * torch.pi * 1000 * time) * torch.exp(2 * time) / 10
    (mel,) = make_frontend()(rising)["mel"]
    band = mel[0, :40].argmax()
    assert mel.shape == (49, 120)
    # Power grows by e^4 a second, so its logarithm by 4 / 50 a frame.
    np.testing.assert_allclose(mel[5:-5, 40 + band], 0.08, atol=1e-3)
    np.testing.assert_allclose(mel[5:-5, 80 + band], 0, atol=1e-3)


def test_features_are_the_same_on_every_device(device, tiny_whisper, tiny_hubert):
    extract = make_frontend(asr={"model": tiny_whisper}, ssl={"model": tiny_hubert})
    expected = extract(synthesise_speech(2))
    actual = extract.to(device)(synthesise_speech(2).to(device))
    torch.testing.assert_close(actual, expected, atol=5e-3, rtol=1e-3, check_device=False)


def test_int8_approximates_float32_at_any_duration(tiny_hubert, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    encoders = {"asr": {"model": WHISPER_MODEL_ID, "layers": [1, 2]}, "ssl": {"model": tiny_hubert}}
    encoders["ssl"]["layers"] = [2]
    quantised = {
        feature_type: encoder | {"int8": True} for feature_type, encoder in encoders.items()
    }
    int8_frontend = SingleFrontend(pin_revisions(FeaturesConfig.model_validate(quantised)))
    for waveform in (synthesise_speech(0.7), synthesise_speech(31)):
        actual = int8_frontend(waveform)
        expected = make_frontend(**encoders)(waveform)
        for feature_type in encoders:
            for int8_layer, float32_layer in zip(
                actual[feature_type], expected[feature_type], strict=True
            ):
                assert not torch.equal(int8_layer, float32_layer)
                assert torch.cosine_similarity(int8_layer, float32_layer).mean() > 0.99


def test_an_invalid_encoder_error_names_the_flag(tmp_path, tiny_hubert):
    for features, message in [
        ({"ssl": {"model": str(tmp_path)}}, "can't load .* --ssl_model"),
        ({"asr": {"model": tiny_hubert}}, "not a whisper model.* --asr_model"),
        ({"ssl": {"model": tiny_hubert, "layers": [13]}}, "has 12 layers"),
    ]:
        with pytest.raises(VoiceqaError, match=message):
            pin_revisions(FeaturesConfig.model_validate(features))


def test_training_fetches_no_code_from_the_hub(tiny_whisper, tiny_hubert):
    extract = make_frontend(asr={"model": tiny_whisper}, ssl={"model": tiny_hubert}).train()
    models = [
        module for module in extract.modules() if isinstance(module, transformers.PreTrainedModel)
    ]
    assert [model.use_kernels for model in models] == [False, False]
