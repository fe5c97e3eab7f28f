import pytest
from helpers import ROOT

from voiceqa.errors import VoiceqaError


@pytest.fixture
def list_experiments(parse_plan, monkeypatch):
    monkeypatch.chdir(ROOT / "egs/pvqd")
    return lambda *arguments: parse_plan("--conf=conf/proposal.yaml", *arguments).experiments


@pytest.mark.parametrize(("tables", "expected"), [("1", 0), ("2", 8), ("4", 10), ("2,4", 14)])
def test_tables_share_experiments(list_experiments, tables, expected):
    assert len(list_experiments(f"--table={tables}")) == expected


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("--table=padding", ["proposal_vowel", "padded_vowel"]),
        ("--tag=mine", ["proposal_mine_speech", "proposal_mine_vowel"]),
        ("--as_paper=true", ["proposal_as_paper_speech", "proposal_as_paper_vowel"]),
    ],
)
def test_names_join_config_variant_and_subset(list_experiments, argument, expected):
    assert [experiment.name for experiment in list_experiments(argument)] == expected


def test_as_paper_applies_to_every_row(list_experiments):
    default_experiments = list_experiments("--table=2,3,4")
    experiments = list_experiments("--table=2,3,4", "--as_paper=true")
    for default_experiment, experiment in zip(default_experiments, experiments, strict=True):
        training = experiment.config.training
        features = experiment.features
        assert experiment.directory != default_experiment.directory
        assert features.layers == default_experiment.features.layers
        assert features.asr is None or features.asr.pad_to_30s
        if features.ssl:
            assert ("hubert" in features.ssl.model) != ("wav2vec2" in experiment.name)
        assert (training.encoders, training.optimiser) == ("fine_tuned", "sgd")
        assert training.learning_rate == 1e-4
        assert training.batch_size == 1
        assert training.halve_after_epochs == 4


def test_table_override_skips_rows_without_that_encoder(list_experiments):
    experiments = list_experiments("--table=2", "--set=features.asr.layers=[1]")
    asr_layers = {experiment.features.layers.get("asr") for experiment in experiments}
    assert asr_layers == {(1,), None}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--table=layer"], "did you mean 'layers'"),
        (["--tag=../x"], "valid in a directory name, got '../x'"),
        (["--table=padding", "--as_paper=true"], "all rows of table padding identical"),
        (["--conf=conf/asr.yaml", "--ssl_model=x"], "has no features.ssl"),
        (["--set=subsets=[vowels]"], "did you mean 'vowel'"),
    ],
)
def test_invalid_options_are_rejected(list_experiments, arguments, message):
    with pytest.raises(VoiceqaError, match=message):
        list_experiments(*arguments)
