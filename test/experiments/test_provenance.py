from pathlib import Path

import pytest

from voiceqa.config.evaluation import EvaluationConfig
from voiceqa.config.experiment import ExperimentConfig
from voiceqa.config.features import FeaturesConfig
from voiceqa.config.network import ModelConfig, TrainingConfig
from voiceqa.data.datadir import write_datadir
from voiceqa.errors import VoiceqaError
from voiceqa.experiments import provenance
from voiceqa.experiments.experiment import read_record
from voiceqa.experiments.stages import prepare_training_folds

# Every section is present, so that its keys take the defaults of the section's own class.
SECTIONS = {"features": {}, "model": {}, "evaluation": {}}


def write_placeholder_model(plan):
    (fold,) = prepare_training_folds(plan)
    fold.model_path.touch()


def load_trained_folds(plan):
    record = provenance.load_validated_record(plan.experiments[0])
    return provenance.load_trained_folds(record, plan.datadir)


@pytest.fixture
def change_default():
    """Change a config key's default until the test ends, as a new release would."""
    changed_types = []

    def update_validators():
        for settings_type in (*changed_types, ExperimentConfig):
            settings_type.model_rebuild(force=True)

    def set_default(settings_type, name, value):
        patch.setattr(settings_type.model_fields[name], "default", value)
        changed_types.append(settings_type)
        update_validators()

    with pytest.MonkeyPatch.context() as patch:
        yield set_default
    update_validators()


@pytest.mark.parametrize(
    ("settings_type", "key", "new_default"),
    [
        (ExperimentConfig, "seed", 5),
        (FeaturesConfig, "features.compress", False),
        (ModelConfig, "model.lstm_size", 3),
        (TrainingConfig, "training.learning_rate", 0.5),
        (EvaluationConfig, "evaluation.protocol", "kfold"),
    ],
)
def test_changed_default_leaves_experiment_valid(
    make_plan, change_default, settings_type, key, new_default
):
    write_placeholder_model(make_plan(**SECTIONS))
    expected = read_record(Path("exp/model"))
    change_default(settings_type, key.rpartition(".")[2], new_default)
    for _ in range(2):  # stage 4 rewrites the record
        plan = make_plan(**SECTIONS)
        assert plan.experiments[0].config != expected.experiment.config
        assert len(load_trained_folds(plan)) == 1
        assert prepare_training_folds(plan) == []
        assert read_record(Path("exp/model")) == expected
    with pytest.raises(VoiceqaError, match=rf"other settings \({key}="):
        load_trained_folds(make_plan(f"--set={key}={new_default}", **SECTIONS))


def test_retraining_on_changed_data_uses_current_default(make_plan, change_default, write_split):
    write_placeholder_model(make_plan())
    change_default(TrainingConfig, "batch_size", 3)
    write_split("train", slice(17))
    assert len(prepare_training_folds(make_plan())) == 1
    assert read_record(Path("exp/model")).config.training.batch_size == 3


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"training": {"batch_size": 3}}, "training.batch_size=3"),
        ({"model": {"lstm_size": 3}}, "model.lstm_size=3"),
        ({"seed": 3}, "seed=3"),
    ],
)
def test_removed_key_makes_experiment_stale(make_plan, config, message):
    write_placeholder_model(make_plan(**config))
    with pytest.raises(VoiceqaError, match=rf"other settings \({message}\)"):
        load_trained_folds(make_plan())
    assert len(prepare_training_folds(make_plan())) == 1


def test_key_set_to_its_recorded_value_leaves_experiment_valid(make_plan):
    write_placeholder_model(make_plan())
    assert prepare_training_folds(make_plan(training={"schedule": "plateau"})) == []
    expected = {"training", "training.encoders", "training.schedule"}
    assert read_record(Path("exp/model")).user_keys == expected


@pytest.mark.parametrize("protocol", ["split", "sites"])
def test_added_patient_makes_experiment_stale(make_plan, write_split, protocol):
    plan = make_plan(evaluation={"protocol": protocol})
    prepare_training_folds(plan)
    write_split("test", slice(24, 31))
    with pytest.raises(VoiceqaError, match="trained on other data"):
        load_trained_folds(plan)


def test_changed_site_makes_leave_one_site_out_stale(make_plan):
    plan = make_plan(evaluation={"protocol": "sites"})
    prepare_training_folds(plan)
    visits_path = Path("data/train/visits.csv")
    visits_path.write_text(visits_path.read_text().replace("p00,A", "p00,B"))
    with pytest.raises(VoiceqaError, match="trained on other data"):
        load_trained_folds(plan)


def test_edited_source_table_is_detected(tmp_path):
    table_path = tmp_path / "ratings.csv"
    table_path.write_text("grade\n1\n")
    with provenance.track_source_files() as paths:
        table_path.read_text()
    provenance.write_source_checksums(paths, tmp_path / "all")
    provenance.require_current_sources(tmp_path / "all")
    table_path.write_text("grade\n2\n")
    with pytest.raises(VoiceqaError, match=r"ratings\.csv has changed"):
        provenance.require_current_sources(tmp_path / "all")


def test_splits_are_rewritten_only_when_stale(make_plan, vowel_corpus, monkeypatch):
    calls = []
    monkeypatch.setattr(provenance, "make_splits", lambda *arguments: calls.append(arguments))
    plan = make_plan()
    for name in ("all", "tasks"):
        write_datadir(vowel_corpus, plan.datadir / name)
    with pytest.raises(VoiceqaError, match="stage 2 makes them"):
        provenance.require_current_splits(plan.datadir, plan.data_config)
    for _ in range(2):
        provenance.update_splits(plan.datadir, plan.data_config)
    provenance.require_current_splits(plan.datadir, plan.data_config)
    assert len(calls) == 1

    reseeded_config = plan.data_config.model_copy(update={"seed": 1})
    with pytest.raises(VoiceqaError, match="run from stage 2"):
        provenance.require_current_splits(plan.datadir, reseeded_config)
    provenance.update_splits(plan.datadir, reseeded_config)
    assert len(calls) == 2


def test_stamp_is_invalidated_by_changed_input_or_output(make_plan, vowel_corpus):
    plan = make_plan()
    write_datadir(vowel_corpus, plan.datadir / "all")
    input_hash = provenance.hash_run_inputs(plan)
    provenance.write_stamp(plan, 7, input_hash)
    assert provenance.has_valid_stamp(plan, 7, input_hash)
    assert not provenance.has_valid_stamp(plan, 6, input_hash)
    assert provenance.hash_run_inputs(make_plan(seed=1)) != input_hash
    Path("data/test/utt2spk").unlink()
    assert not provenance.has_valid_stamp(plan, 7, input_hash)
