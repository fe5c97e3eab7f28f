import pytest
import torch
from helpers import create_vowel_corpus

from voiceqa.config.experiment import ExperimentConfig
from voiceqa.data.waveforms import load_waveform
from voiceqa.encoders.checkpoints import pin_revisions
from voiceqa.systems.base import FeatureRequest
from voiceqa.systems.network import inputs, trainer
from voiceqa.systems.network.checkpoint import copy_weights, load_tensors
from voiceqa.systems.network.inputs import open_feature_provider
from voiceqa.systems.network.model import Network
from voiceqa.systems.network.trainer import train_network
from voiceqa.systems.registry import get_system

pytestmark = pytest.mark.slow

FINE_TUNING = {
    "encoders": "fine_tuned",
    "optimiser": "adamw",
    "weight_decay": 0.01,
    "schedule": "cosine",
    "warmup_epochs": 1,
    "max_gradient_norm": 1,
    "micro_batch_size": 4,
    "crop_waveforms": True,
}


@pytest.fixture
def harness(tmp_path, tiny_whisper, tiny_hubert, device):
    data = create_vowel_corpus(tmp_path, 8)
    labels = torch.tensor(data.compute_labels()[["grade"]].to_numpy().copy()).float()
    examples = list(zip(data.utterances, labels, strict=True))

    class TrainingHarness:
        train = examples[::2]
        dev = examples[1::2]

        def build_network(self, precision="float32", **training):
            encoders = {"asr": tiny_whisper, "ssl": tiny_hubert}
            features = {
                feature_type: {"model": model, "layers": [1, 3]}
                for feature_type, model in encoders.items()
            }
            config = ExperimentConfig.model_validate(
                {
                    "features": {**features, "compress": False, "precision": precision},
                    "model": {"dropout": 0.1},
                    "training": {"max_epochs": 3, "batch_size": 2, **training},
                }
            )
            config = config.model_copy(update={"features": pin_revisions(config.features)})
            requests = [FeatureRequest(config, "", data.utterances)]
            get_system(config).extract_features(
                requests, tmp_path / "dump", use_gpu=device.type == "cuda"
            )
            return Network(
                config, open_feature_provider(config, tmp_path / "dump", device), data.utterances[0]
            )

        def fit(self, network, name):
            history = train_network(network, self.train, self.dev, tmp_path / name)
            return history, network.predict([utterance for utterance, _ in self.dev])

    return TrainingHarness()


def test_frozen_encoders_and_cached_features_give_equal_predictions(harness):
    predictions = []
    for index, speeds in enumerate([[1], [0.9, 1.1]]):
        _, cached = harness.fit(harness.build_network(speed_factors=speeds), f"cached{index}")
        network = harness.build_network(encoders="frozen", speed_factors=speeds)
        _, frozen = harness.fit(network, f"frozen{index}")
        assert cached.std() > 0.01
        torch.testing.assert_close(frozen, cached, atol=1e-4, rtol=0)
        predictions.append(cached)
    assert not torch.allclose(*predictions, atol=1e-3)


def list_changed_weights(harness, network):
    before = {name: weight.clone() for name, weight in network.inputs.state_dict().items()}
    harness.fit(network, "checkpoint")
    after = network.inputs.state_dict()
    return [name for name in before if not torch.equal(before[name], after[name])]


@pytest.mark.parametrize("frozen_layers", [0, 2])
def test_frozen_layers_are_neither_trained_nor_checkpointed(harness, tmp_path, frozen_layers):
    network = harness.build_network(
        encoders="fine_tuned", frozen_layers=frozen_layers, average_epochs=1
    )
    changed = list_changed_weights(harness, network)
    groups, _ = load_tensors(tmp_path / "checkpoint")
    for names in (changed, groups["last"], groups["best"], groups["average"]):
        joined = " ".join(names)
        assert "asr.encoder.conv" not in joined
        assert "feature_extractor" not in joined
        assert ("feature_projection" in joined) == (frozen_layers == 0)
        for encoder in ("asr.encoder", "ssl.model.encoder"):
            for index in range(3):
                assert (f"{encoder}.layers.{index}." in joined) == (index >= frozen_layers)


def test_fine_tuning_encodes_crops_in_one_batch_and_decodes_each_file_once(
    harness, tmp_path, monkeypatch
):
    decoded = []
    shapes = []
    load_recording = inputs.load_recording
    monkeypatch.setattr(
        inputs,
        "load_recording",
        lambda source: decoded.append(source.path) or load_recording(source),
    )
    network = harness.build_network(**FINE_TUNING, batch_size=4, crop_seconds=0.2)
    network.inputs.frontend.register_forward_pre_hook(
        lambda _, arguments: shapes.append(tuple(arguments[0].shape))
    )
    history = train_network(network, harness.train, harness.dev, tmp_path / "checkpoint")
    assert set(shapes) == {(4, 9 * 320 + 400)}
    assert len(decoded) == len(set(decoded)) == 8
    # One step per epoch, at its middle: half of the warm-up, then 1/4 and 3/4 of the decay.
    rates = [epoch.learning_rate for epoch in history]
    assert rates == pytest.approx([0.5e-3, 0.8536e-3, 0.1464e-3], rel=1e-3)


@pytest.mark.parametrize(("loss", "expected_size"), [("mae", 1), ("ccc", 4)])
def test_fine_tuning_defaults_to_the_smallest_micro_batch_of_whole_utterances(
    harness, loss, expected_size
):
    network = harness.build_network(
        encoders="fine_tuned", loss=loss, batch_size=4, crop_seconds=0.2, max_epochs=1
    )
    shapes = set()
    network.inputs.frontend.register_forward_pre_hook(
        lambda module, arguments: shapes.add(arguments[0].shape) if module.training else None
    )
    harness.fit(network, "checkpoint")
    assert shapes == {(expected_size, len(load_waveform(harness.train[0][0])))}


def test_gradient_accumulation_equals_full_batch_training(harness):
    results = []
    for micro_batch_size in (4, 1, 3):
        network = harness.build_network(
            encoders="fine_tuned",
            optimiser="sgd",
            learning_rate=0.01,
            loss="mse",
            batch_size=4,
            crop_seconds=0.2,
            crop_waveforms=True,
            micro_batch_size=micro_batch_size,
        )
        network.eval()
        network.train = lambda *_: None  # dropout masks would depend on the batch shape
        initial = copy_weights(network.inputs)
        results.append(harness.fit(network, f"checkpoint{micro_batch_size}"))
        trained = copy_weights(network.inputs)
        assert any(not torch.equal(initial[name], trained[name]) for name in initial)
    for history, predictions in results[1:]:
        assert history[-1].train_loss == pytest.approx(results[0][0][-1].train_loss, abs=1e-3)
        torch.testing.assert_close(predictions, results[0][1], atol=1e-3, rtol=0)


@pytest.mark.parametrize("encoders", ["frozen", "fine_tuned"])
def test_only_fine_tuning_changes_the_encoders(harness, encoders):
    network = harness.build_network(
        encoders=encoders, optimiser="sgd", learning_rate=0.01, batch_size=1
    )
    changed = list_changed_weights(harness, network)
    for first_layer in ("asr.encoder.conv1", "ssl.model.feature_extractor.conv_layers.0"):
        assert any(first_layer in name for name in changed) == (encoders == "fine_tuned")
    assert not any("embed_positions" in name for name in changed)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_precision_applies_to_training_and_not_to_evaluation(harness, precision):
    network = harness.build_network(precision, encoders="fine_tuned", max_epochs=1)
    observed = set()
    layer = network.inputs.frontend.extractors["asr"].encoder.layers[0].fc1
    layer.register_forward_hook(
        lambda module, _, output: observed.add((module.training, output.dtype))
    )
    harness.fit(network, "checkpoint")
    assert observed == {(True, getattr(torch, precision)), (False, torch.float32)}


@pytest.mark.parametrize(
    "training",
    [
        {"average_epochs": 2, "crop_seconds": 0.2, "loss": "mse"},
        {"optimiser": "sgd", "encoders": "fine_tuned"},
        {**FINE_TUNING, "average_epochs": 2, "crop_seconds": 0.2, "frozen_layers": 1},
    ],
    ids=str,
)
def test_a_resumed_run_equals_an_uninterrupted_run(harness, monkeypatch, training):
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS_PER_PARAMETER", 0)
    uninterrupted = harness.fit(harness.build_network(**training), "uninterrupted")
    train_epoch = trainer.train_epoch

    def stop_in_third_epoch(network, optimiser, examples, dev_losses, ema):
        loss = train_epoch(network, optimiser, examples, dev_losses, ema)
        if len(dev_losses) == 2:
            raise KeyboardInterrupt
        return loss

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer, "train_epoch", stop_in_third_epoch)
        harness.fit(harness.build_network(**training), "interrupted")
    history, predicted = harness.fit(harness.build_network(**training), "interrupted")
    assert history == uninterrupted[0]
    assert torch.equal(predicted, uninterrupted[1])


def test_the_best_epochs_weights_are_restored(harness):
    network = harness.build_network(max_epochs=40, stop_after_epochs=2, learning_rate=0.02)
    history, predicted = harness.fit(network, "checkpoint")
    losses = [epoch.dev_loss for epoch in history]
    error = (predicted - torch.stack([label for _, label in harness.dev])).abs().mean()
    assert error == pytest.approx(min(losses)) == losses[-3]


def test_the_ema_weights_are_evaluated_and_restored(harness):
    unaveraged, _ = harness.fit(harness.build_network(learning_rate=0.02), "plain")
    history, predicted = harness.fit(
        harness.build_network(learning_rate=0.02, average_epochs=3), "averaged"
    )
    error = (predicted - torch.stack([label for _, label in harness.dev])).abs().mean()
    assert [epoch.train_loss for epoch in history] == [epoch.train_loss for epoch in unaveraged]
    assert history[-1].dev_loss != unaveraged[-1].dev_loss
    assert error == pytest.approx(min(epoch.dev_loss for epoch in history))
