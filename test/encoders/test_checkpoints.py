"""Encoder checkpoints as transformers saves them, in a directory or on a mock hub."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from helpers import Recipe, serve_http, synthesise_visit

from voiceqa import Assessor
from voiceqa.config.features import FeaturesConfig
from voiceqa.encoders.checkpoints import pin_revisions
from voiceqa.encoders.frontend import Frontend
from voiceqa.errors import VoiceqaError

COMMIT = "c" * 40


def save_checkpoint(source, directory, max_shard_size):
    """Save the model in `source` with its whole processor, as a fine-tuning script does."""
    model = transformers.AutoModel.from_pretrained(source)
    model.save_pretrained(directory, max_shard_size=max_shard_size)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(source)
    if model.config.model_type == "whisper":
        processor = transformers.WhisperProcessor(extractor, transformers.WhisperTokenizer())
    else:
        (directory / "vocab.json").write_text(json.dumps({"<pad>": 0, "<unk>": 1, "|": 2}))
        tokenizer = transformers.Wav2Vec2CTCTokenizer(directory / "vocab.json")
        processor = transformers.Wav2Vec2Processor(extractor, tokenizer)
    processor.save_pretrained(directory)
    assert not (directory / "preprocessor_config.json").exists()
    return directory


@pytest.fixture(scope="module")
def originals(tiny_whisper, tiny_hubert):
    return {"asr": Path(tiny_whisper), "ssl": Path(tiny_hubert)}


@pytest.fixture(scope="module")
def sharded(originals, tmp_path_factory):
    directories = {
        feature_type: save_checkpoint(source, tmp_path_factory.mktemp(feature_type), "100KB")
        for feature_type, source in originals.items()
    }
    assert all(len([*path.glob("model-*.safetensors")]) > 1 for path in directories.values())
    return directories


def get_revision(feature_type, directory, revision=None):
    features = FeaturesConfig.model_validate(
        {feature_type: {"model": str(directory), "revision": revision}}
    )
    return getattr(pin_revisions(features), feature_type).revision


def extract_features(feature_type, directory):
    features = pin_revisions(
        FeaturesConfig.model_validate({feature_type: {"model": str(directory)}})
    )
    return Frontend(features)(torch.from_numpy(synthesise_visit(1, ["a"]))[None])[0][feature_type]


@pytest.mark.slow
@pytest.mark.parametrize("feature_type", ["asr", "ssl"])
def test_every_layout_gives_the_same_features(originals, sharded, tmp_path, feature_type):
    expected = extract_features(feature_type, originals[feature_type])
    for directory in (
        sharded[feature_type],
        save_checkpoint(originals[feature_type], tmp_path, "1GB"),
    ):
        torch.testing.assert_close(extract_features(feature_type, directory), expected)


@pytest.mark.slow
def test_a_recipe_trains_and_packs_with_sharded_directories(sharded, tmp_path):
    recipe = Recipe.copy_from_checkout("mini", tmp_path)
    features = "features: {asr: {model: x, layers: [1]}, ssl: {model: x, layers: [1]}}"
    recipe.write("conf/both.yaml", f"subsets: [vowel]\n{features}\ntraining: {{max_epochs: 1}}\n")
    models = ("--asr_model", sharded["asr"], "--ssl_model", sharded["ssl"])
    recipe.run("--conf", "conf/both.yaml", "--nj", 1, *models)
    assessor = Assessor(recipe.path / "exp/both_vowel/model")
    assert assessor.assess(synthesise_visit(1, ["a"]), 16_000).ok


@pytest.mark.parametrize("weights_name", ["model.safetensors", "pytorch_model.bin"])
def test_the_revision_of_an_unsharded_directory_is_stable(tmp_path, weights_name):
    """Released experiments and packed models store this value."""
    (tmp_path / "config.json").write_text('{"model_type": "hubert", "num_hidden_layers": 12}')
    for name in ("preprocessor_config.json", "processor_config.json", "tokenizer.json"):
        (tmp_path / name).write_text("{}")
    (tmp_path / weights_name).write_text("weights")
    assert get_revision("ssl", tmp_path) == "cb6500260625bacc8a4d"


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["model-00002-*", "processor_config.json"])
def test_a_changed_shard_or_processor_is_detected(sharded, tmp_path, pattern):
    directory = shutil.copytree(sharded["ssl"], tmp_path / "copy")
    (directory / "README.md").write_text("not part of the revision")
    revision = get_revision("ssl", directory)
    assert revision == get_revision("ssl", sharded["ssl"])
    (path,) = directory.glob(pattern)
    path.write_bytes(path.read_bytes() + b" ")
    with pytest.raises(VoiceqaError, match="have changed"):
        get_revision("ssl", directory, revision)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "expected_name"),
    [
        ("config.json", "config.json"),
        ("processor_config.json", "processor_config.json"),
        ("model*", "model.safetensors"),
        ("model-00002-*", "model-00002-of"),
    ],
)
def test_a_missing_file_is_named_before_any_stage(sharded, tmp_path, pattern, expected_name):
    directory = tmp_path / "copy"
    shutil.copytree(sharded["ssl"], directory, ignore=shutil.ignore_patterns(pattern))
    with pytest.raises(VoiceqaError, match=f"can't load .*{expected_name}.* --ssl_model"):
        get_revision("ssl", directory)


@pytest.mark.slow
@pytest.mark.parametrize("missing_headers", [{"X-Error-Code": "EntryNotFound"}, {}])
def test_a_sharded_model_is_fetched_from_a_private_mirror(sharded, tmp_path, missing_headers):
    def handle_request(request):
        path = sharded["ssl"] / request.path.rpartition("/")[2]
        if request.headers["Authorization"] != "Bearer hf_dummy":
            return request.reply(status=401)
        if not path.is_file():
            return request.reply(status=404, headers=missing_headers)
        content = path.read_bytes()
        etag = f'"{hashlib.sha1(content).hexdigest()}"'
        return request.reply(content, headers={"X-Repo-Commit": COMMIT, "ETag": etag})

    def fetch_model():
        code = (
            "from voiceqa.config.experiment import FeaturesConfig\n"
            "from voiceqa.encoders.checkpoints import pin_revisions\n"
            "print(pin_revisions(FeaturesConfig(ssl={'model': 'lab/hubert'})).ssl.revision)"
        )
        variables = {"HF_ENDPOINT": mirror.url, "HF_TOKEN": "hf_dummy", "NO_PROXY": "127.0.0.1"}
        variables["HF_HUB_ETAG_TIMEOUT"] = "60"
        variables |= dict.fromkeys(("HF_HOME", "HF_HUB_CACHE"), str(tmp_path))
        command = [sys.executable, "-c", code]
        return subprocess.check_output(command, env=os.environ | variables, text=True).strip()

    snapshot = tmp_path / "models--lab--hubert/snapshots" / COMMIT
    with serve_http(handle_request) as mirror:
        assert fetch_model() == COMMIT
        next(snapshot.glob("model-00002-*")).resolve().unlink()  # as after an interruption
        assert fetch_model() == COMMIT
        mirror.paths.clear()
        assert fetch_model() == COMMIT
        assert mirror.paths == []
    assert get_revision("ssl", snapshot) == get_revision("ssl", sharded["ssl"])
