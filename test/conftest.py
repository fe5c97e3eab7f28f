import os
from pathlib import Path

import pytest
import soundfile
from helpers import ROOT, extend_bandwidth, synthesise_visit

import voiceqa

if "PYTEST_XDIST_WORKER" in os.environ:  # busy-waiting threads would starve other workers
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 0)) > 1_000_000:  # the same cap as in path.sh
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "1000000"


def pytest_configure(config):
    os.environ["PYTHONWARNINGS"] = ",".join(config.getini("filterwarnings"))


@pytest.hookimpl(tryfirst=True)  # before `-m` deselects
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent / "integration"):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def corpora():
    """The directory of real recordings, which are not part of the repository."""
    directory = Path(os.environ.get("VOICEQA_TEST_CORPORA", ROOT.parent / "shared" / "corpora"))
    if not directory.is_dir():
        pytest.skip("no real recordings here; see VOICEQA_TEST_CORPORA in docs/development.md")
    return directory.resolve()


@pytest.fixture(scope="session", params=["synthetic", "real"])
def audio_path(request, tmp_path_factory):
    """The path of a wideband 44.1 kHz recording of a rough voice, with /a/ and speech."""
    if request.param == "real":
        return request.getfixturevalue("corpora") / "pvqd/Audio Files/BL03 ENSS.flac"
    path = tmp_path_factory.mktemp("audio") / "visit.flac"
    visit = synthesise_visit(2, ["a", "speech", "a", "speech"])
    soundfile.write(path, extend_bandwidth(visit, 44_100), 44_100)
    return path


@pytest.fixture(scope="session")
def assessor():
    return voiceqa.Assessor()


@pytest.fixture(scope="session")
def tiny_hubert(tmp_path_factory):
    """HuBERT's architecture with random weights, saved in the legacy pytorch_model.bin format."""
    import torch
    from transformers import HubertConfig, HubertModel, Wav2Vec2FeatureExtractor

    directory = tmp_path_factory.mktemp("models") / "tiny hubert"
    torch.manual_seed(0)
    config = HubertConfig(
        hidden_size=32,
        num_hidden_layers=12,
        num_attention_heads=2,
        intermediate_size=32,
        conv_dim=[16] * 7,
        num_conv_pos_embeddings=16,
        num_conv_pos_embedding_groups=2,
        layerdrop=0.5,
    )
    config.save_pretrained(directory)
    torch.save(HubertModel(config).state_dict(), directory / "pytorch_model.bin")
    Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(directory)
    return str(directory)


@pytest.fixture(scope="session")
def tiny_whisper(tmp_path_factory):
    """Whisper's architecture with 12 narrow, random layers, as the paper's configs need."""
    import torch
    from transformers import WhisperConfig, WhisperFeatureExtractor, WhisperModel

    directory = tmp_path_factory.mktemp("models") / "tiny whisper"
    torch.manual_seed(0)
    heads = {"encoder_attention_heads": 1, "decoder_attention_heads": 1}
    widths = {"d_model": 16, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
    config = WhisperConfig(encoder_layers=12, decoder_layers=1, **heads, **widths)
    WhisperModel(config).save_pretrained(directory)
    WhisperFeatureExtractor().save_pretrained(directory)
    return str(directory)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    import torch

    from voiceqa.encoders.devices import select_device

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    return select_device(use_gpu=request.param == "cuda")
