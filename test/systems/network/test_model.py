import pytest
import torch
from helpers import ROOT

from voiceqa.config.experiment import ExperimentConfig
from voiceqa.config.loading import load_settings
from voiceqa.errors import VoiceqaError
from voiceqa.systems.network.heads import LayerMixer
from voiceqa.systems.network.model import RatingModel

SIZES = {"asr": 768, "ssl": 768, "mel": 120}


def build_model(conf):
    torch.manual_seed(0)
    config = load_settings(ExperimentConfig, ROOT / "egs" / conf)
    layers = config.features.layers
    features = {
        feature_type: list(torch.randn(len(layers[feature_type]), 1, 30, SIZES[feature_type]))
        for feature_type in layers
    }
    return RatingModel(
        config, {feature_type: SIZES[feature_type] for feature_type in layers}
    ).eval(), features


def test_model_options_are_keyword_arguments_of_a_plugin_head(tmp_path):
    (tmp_path / "local").mkdir()
    (tmp_path / "local/parts.py").write_text(
        "from torch import nn\n"
        "def make_head(model, features, sizes, outputs, width=1):\n"
        "    return nn.Linear(width, outputs)\n"
    )

    def build_head(head="local/parts.py:make_head", **options):
        config = ExperimentConfig.model_validate({"model": {"head": head, "options": options}})
        return RatingModel(config, {"mel": 120}, tmp_path).head

    assert build_head().in_features == 1
    assert build_head(width=7).in_features == 7
    with pytest.raises(VoiceqaError, match=r"model\.options .* 'widht'"):
        build_head(widht=7)
    with pytest.raises(ValueError, match="requires a plugin"):
        build_head("pooled_linear", width=7)


def test_a_sigmoid_probe_starts_at_the_mean_and_stays_near_the_labels_range():
    config = ExperimentConfig.model_validate(
        {"scales": ["grade", "strain"], "model": {"head": "linear_probe", "sigmoid": True}}
    )
    model = RatingModel(config, {"mel": 120})
    model.sigmoid.fit(torch.tensor([[0, 10], [1, torch.nan], [2, 110], [3, 30]]).double())
    features = {"mel": [torch.ones(1, 1, 120)]}
    assert model(features)[0].tolist() == pytest.approx([1.5, 50], rel=1e-5)
    model.head.output.bias.data = torch.tensor([-99.0, 99.0])
    assert model(features)[0].tolist() == pytest.approx([-0.21, 117])


def test_the_proposal_has_the_papers_size():
    adapters = 2 * (6 * (768 * 120 + 120 + 2 * 120) + 6)
    lstm = 2 * 4 * 16 * (360 + 16 + 2) + 2 * 4 * 16 * (32 + 16 + 2)
    model, _ = build_model("pvqd/conf/proposal.yaml")
    assert sum(weight.numel() for weight in model.parameters()) == adapters + lstm + 33


@pytest.mark.parametrize(
    ("conf", "output_size", "is_order_sensitive"),
    [
        ("pvqd/conf/proposal.yaml", 1, True),
        ("pvqd/conf/grbas.yaml", 5, True),
        ("pvqd/conf/ssl.yaml", 1, True),
        ("pvqd/conf/wav2vec2.yaml", 1, False),
        ("pvqd/conf/wav2vec2_ffnet.yaml", 1, False),
        ("stn_dbs/conf/scdw_ce.yaml", 3, True),
    ],
)
def test_every_parameter_has_a_gradient_and_only_the_lstm_is_order_sensitive(
    conf, output_size, is_order_sensitive
):
    model, features = build_model(conf)
    output = model(features)
    output.sum().backward()
    assert output.shape == (1, output_size)
    assert all(weight.grad.any() for weight in model.parameters())
    reversed_features = {
        feature_type: [layer.flip(1) for layer in layers]
        for feature_type, layers in features.items()
    }
    assert torch.allclose(model(reversed_features), output, atol=1e-6) != is_order_sensitive


def test_layers_are_mixed_by_softmax():
    mixer = LayerMixer(2, 4, 3, "float32")
    states = list(torch.randn(2, 5, 4))
    mixer.logits.data = torch.tensor([1.0, 3.0]).log()
    first, second = (adapter(state) for adapter, state in zip(mixer.adapters, states, strict=True))
    torch.testing.assert_close(mixer(states), 0.25 * first + 0.75 * second)
