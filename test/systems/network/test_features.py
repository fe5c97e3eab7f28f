import shutil
from dataclasses import replace

import kaldiio
import numpy as np
import pytest
import torch
from helpers import create_vowel_corpus

from voiceqa.config.features import FeaturesConfig
from voiceqa.data.feature_cache import read_matrix, write_ark
from voiceqa.data.waveforms import compute_audio_key, load_waveform
from voiceqa.encoders.checkpoints import pin_revisions
from voiceqa.encoders.frontend import Frontend
from voiceqa.errors import VoiceqaError
from voiceqa.systems.network import features
from voiceqa.systems.network.features import (
    LayerCache,
    find_pending_extractions,
    open_layer_caches,
    run_extraction,
)


@pytest.mark.parametrize("compress", [True, False])
@pytest.mark.parametrize("rows", [2, 150])
def test_arks_read_as_kaldiio_reads_them(tmp_path, compress, rows):
    matrix = np.random.default_rng(0).normal(size=(rows, 20)).astype("f")
    matrix[:, 3] *= 300  # as in Whisper
    offsets = write_ark(tmp_path / "a.ark", {"first": -matrix, "key": matrix}, compress=compress)
    actual = read_matrix(tmp_path / "a.ark", offsets["key"])
    np.testing.assert_allclose(
        actual, dict(kaldiio.load_ark(str(tmp_path / "a.ark")))["key"], atol=1e-3
    )
    assert (abs(actual - matrix).max(axis=0) <= 0.03 * abs(matrix).max(axis=0) + 0.02).all()


def test_pickled_and_truncated_arks_are_rejected(tmp_path):
    path = tmp_path / "a.ark"
    kaldiio.save_ark(str(path), {"k": np.zeros(3)}, write_function="pickle")
    with pytest.raises(VoiceqaError, match="is damaged"):
        read_matrix(path, 2)
    write_ark(path, {"k": np.ones((9, 9), "f")}, compress=True)
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(VoiceqaError, match="is damaged"):
        read_matrix(path, 2)


@pytest.mark.slow
def test_a_change_recomputes_only_the_affected_entries(tmp_path, tiny_whisper):
    utterances = list(create_vowel_corpus(tmp_path, 3).utterances)

    def fill_cache(**settings):
        asr = {"model": tiny_whisper, "layers": [1, 2], **settings}
        features = pin_revisions(FeaturesConfig.model_validate({"asr": asr}))
        extractions = find_pending_extractions(tmp_path / "dump", [(features, utterances)])
        for pending in extractions:
            run_extraction(pending, use_gpu=False)
        return {
            (pending.feature_type, layer): len(keys)
            for pending in extractions
            for layer, keys in pending.missing.items()
        }

    all_layers = [("asr", 1), ("asr", 2), ("mel", 0)]
    assert fill_cache() == dict.fromkeys(all_layers, 3)
    assert fill_cache() == {}
    assert fill_cache(layers=[2, 3]) == {("asr", 3): 3}
    assert fill_cache(pad_to_30s=True) == {("asr", 1): 3, ("asr", 2): 3}

    utterances[0] = replace(
        utterances[0], id="new", path=utterances[0].path.rename(tmp_path / "b.wav")
    )
    assert fill_cache() == {}
    create_vowel_corpus(tmp_path / "other", 1, seconds=0.6).utterances[0].path.replace(
        utterances[1].path
    )
    assert fill_cache() == dict.fromkeys(all_layers, 1)
    utterances[2] = replace(utterances[2], span=(0, 0.3))
    assert fill_cache() == dict.fromkeys(all_layers, 1)

    revised = shutil.copytree(tiny_whisper, tmp_path / "revised" / "tiny whisper")
    (revised / "config.json").write_text((revised / "config.json").read_text() + "\n")
    assert fill_cache(model=str(revised)) == {("asr", 1): 3, ("asr", 2): 3}


def test_batches_and_bfloat16_match_single_utterances_in_float32(
    tmp_path, tiny_whisper, tiny_hubert, device
):
    recordings = create_vowel_corpus(tmp_path, 5).utterances
    utterances = [
        replace(utterance, span=(0, 0.3 + 0.1 * (index % 2)))
        for index, utterance in enumerate(recordings)
    ]
    encoders = {
        "asr": {"model": tiny_whisper, "layers": [2], "padding_seconds": 0.5},
        "ssl": {"model": tiny_hubert, "layers": [2]},
    }
    for precision, tolerance in (("float32", 1e-4), ("bfloat16", 0.03)):
        settings = {**encoders, "mel": False, "compress": False, "precision": precision}
        config = pin_revisions(FeaturesConfig.model_validate(settings))
        for pending in find_pending_extractions(tmp_path / "dump", [(config, utterances)]):
            run_extraction(pending, use_gpu=device.type == "cuda")
        frontend = Frontend(config)
        for cache in open_layer_caches(tmp_path / "dump", config):
            (shard_path,) = cache.directory.glob("*.ark")
            assert shard_path.name.startswith(f"{precision}-")
            for utterance in utterances:
                with torch.inference_mode():
                    (single,) = frontend(torch.from_numpy(load_waveform(utterance))[None])
                expected = single[cache.feature_type][0].numpy()
                error = cache.read(compute_audio_key(utterance)) - expected
                assert np.linalg.norm(error) < tolerance * np.linalg.norm(expected)


def test_pooling_gives_the_mean_and_std_of_the_ffn_activations(tiny_whisper, tiny_hubert):
    settings = {
        "asr": {"model": tiny_whisper, "layers": [2]},
        "ssl": {"model": tiny_hubert, "layers": [2]},
        "activations": "ffn",
    }
    waveforms = torch.randn(2, 8000, generator=torch.Generator().manual_seed(0))
    frontend = Frontend(FeaturesConfig.model_validate(settings))
    _, frames = frontend(waveforms)
    pooled_config = FeaturesConfig.model_validate({**settings, "pooling": ["mean", "std"]})
    _, pooled = Frontend(pooled_config)(waveforms)
    (projection,) = frontend.extractors["asr"].get_ffn_output_layers()
    assert frames["asr"][0].shape == (24, projection.in_features)
    for feature_type, (layer,) in frames.items():
        expected = torch.cat([layer.mean(0), layer.std(0, correction=0)])[None]
        torch.testing.assert_close(pooled[feature_type][0], expected, atol=1e-4, rtol=1e-4)


def test_an_interrupted_extraction_keeps_its_shards_and_the_same_values(tmp_path, monkeypatch):
    utterances = list(create_vowel_corpus(tmp_path, 5).utterances)
    requests = [(FeaturesConfig(), utterances)]
    run_extraction(*find_pending_extractions(tmp_path / "uninterrupted", requests), use_gpu=False)

    write_shard = LayerCache.write_shard

    def write_first_shard_only(cache, *arguments):
        if cache.locations:
            raise KeyboardInterrupt
        write_shard(cache, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(features, "SHARD_UTTERANCES", 2)
        patch.setattr(LayerCache, "write_shard", write_first_shard_only)
        run_extraction(*find_pending_extractions(tmp_path / "dump", requests), use_gpu=False)
    (pending,) = find_pending_extractions(tmp_path / "dump", requests)
    assert len(pending.utterances) == 3
    run_extraction(pending, use_gpu=False)

    (tmp_path / "dump").rename(tmp_path / "moved dump")
    (resumed,), (uninterrupted,) = (
        open_layer_caches(tmp_path / name, FeaturesConfig())
        for name in ("moved dump", "uninterrupted")
    )
    resumed.write_feats_scp("train", utterances)
    by_id = kaldiio.load_scp(str(resumed.directory / "train/feats.scp"))
    for utterance in utterances:
        np.testing.assert_allclose(
            by_id[utterance.id], uninterrupted.read(compute_audio_key(utterance)), atol=1e-4
        )
