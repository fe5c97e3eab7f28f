from pathlib import Path

import pytest

from voiceqa.experiments.stages import prepare_training_folds

CHECKPOINT_PATH = Path("exp/model/checkpoint.safetensors")


def write_placeholder_models(plan):
    for fold in prepare_training_folds(plan):
        fold.directory.mkdir(exist_ok=True)
        fold.model_path.touch()
        (fold.directory / CHECKPOINT_PATH.name).touch()
        (fold.directory / "train.log").write_text("epoch 1")


@pytest.mark.parametrize(
    ("schedule", "changes", "is_resumed"),
    [
        ("plateau", {"max_epochs": 5}, True),
        ("plateau", {"stop_after_epochs": 99}, True),
        ("plateau", {"max_epochs": 3}, False),
        ("plateau", {"max_epochs": 5, "batch_size": 3}, False),
        ("cosine", {"max_epochs": 5}, False),  # the earlier epochs had other learning rates
    ],
)
def test_only_an_extended_run_resumes_from_its_checkpoint(
    make_plan, caplog, schedule, changes, is_resumed
):
    caplog.set_level("INFO", "voiceqa")
    training = {"schedule": schedule, "max_epochs": 4}
    write_placeholder_models(make_plan(training=training))
    (fold,) = prepare_training_folds(make_plan(training=training | changes))
    assert not fold.model_path.exists()
    assert CHECKPOINT_PATH.exists() == is_resumed
    assert Path("exp/model/train.log").exists() == is_resumed
    assert ("resumes from 1 checkpoint" in caplog.text) == is_resumed
    assert ("had other settings" in caplog.text) != is_resumed
    assert Path("exp/replaced/model.1/model.safetensors").exists()


def test_checkpoint_is_not_resumed_on_changed_data(make_plan, write_split):
    write_placeholder_models(make_plan(training={"max_epochs": 4}))
    write_split("train", slice(17))
    prepare_training_folds(make_plan(training={"max_epochs": 5}))
    assert not CHECKPOINT_PATH.exists()


def test_later_seeds_option_adds_folds_and_persists(make_plan):
    evaluation = {"protocol": "kfold", "folds": 2}
    write_placeholder_models(make_plan(evaluation=evaluation))
    for arguments in (["--seeds=2"], []):
        folds = prepare_training_folds(make_plan(*arguments, evaluation=evaluation))
        names = {fold.directory.name for fold in folds}
        assert names == {"repeat1_fold1_seed2", "repeat1_fold2_seed2"}
    assert not Path("exp/replaced").exists()
