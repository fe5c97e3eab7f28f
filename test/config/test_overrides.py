"""The parser of `--set KEY=VALUE`."""

import re
from copy import deepcopy

import pytest

from voiceqa.config.overrides import apply_override
from voiceqa.errors import VoiceqaError

CONFIG = {
    "training": {"loss": "mae", "batch_size": 8},
    "controls": [{"name": "first"}, {"name": "second"}],
    "classes": None,
}


@pytest.mark.parametrize(
    ("override", "expected_changes"),
    [
        ("training.loss=mse", {"training": {"loss": "mse", "batch_size": 8}}),
        (" training.batch_size = 2 ", {"training": {"loss": "mae", "batch_size": 2}}),
        ("training=null", {"training": None}),
        ("classes.names=[HC, PD]", {"classes": {"names": ["HC", "PD"]}}),
        ("features.mel=false", {"features": {"mel": False}}),
        ("packed_model=exp/lr=0.1", {"packed_model": "exp/lr=0.1"}),
        ("controls.0.name=new", {"controls": [{"name": "new"}, {"name": "second"}]}),
        ("controls.-1.name=new", {"controls": [{"name": "first"}, {"name": "new"}]}),
    ],
)
def test_override_sets_one_key_in_a_copy(override, expected_changes):
    content = deepcopy(CONFIG)
    assert apply_override(content, override) == CONFIG | expected_changes
    assert content == CONFIG


@pytest.mark.parametrize(
    ("override", "expected_message"),
    [
        ("seed", "--set takes KEY=VALUE"),
        ("seed=", "got 'seed='"),
        ("=1", "got '=1'"),
        ("base=other.yaml", "--set can't change `base`"),
        ("scales=[grade", "--set scales: '[grade' is not valid YAML"),
        ("controls.2.name=new", "a list index must be an integer < 2, got '2'"),
        ("controls.name=new", "a list index must be an integer < 2, got 'name'"),
    ],
)
def test_malformed_override_is_rejected(override, expected_message):
    with pytest.raises(VoiceqaError, match=re.escape(expected_message)):
        apply_override(CONFIG, override)
