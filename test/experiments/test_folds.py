import json
from pathlib import Path

import pytest

from voiceqa.errors import VoiceqaError
from voiceqa.experiments.folds import load_fold_set
from voiceqa.experiments.stages import prepare_training_folds

FOLDS_PATH = Path("exp/model/folds.json")
PATIENTS = [f"p{index:02d}" for index in range(30)]
KFOLD = {"protocol": "kfold", "folds": 3}


def load_folds(plan):
    return load_fold_set(plan.experiments[0], plan.datadir).folds


def list_patients(folds):
    return [{split: data.patients for split, data in fold.splits.items()} for fold in folds]


def test_each_repeat_tests_every_patient_once_on_new_folds(make_plan):
    folds = load_folds(make_plan(evaluation={"protocol": "kfold", "folds": 5, "repeats": 2}))
    for fold in folds:
        assert sorted(name for data in fold.splits.values() for name in data.patients) == PATIENTS
    for repeat in (folds[:5], folds[5:]):
        assert sorted(name for fold in repeat for name in fold.splits["test"].patients) == PATIENTS
    assert len({frozenset(fold.splits["test"].patients) for fold in folds}) == 10


def test_held_out_site_is_absent_from_train_and_dev(make_plan):
    folds = load_folds(make_plan(evaluation={"protocol": "sites"}))
    for site, fold in zip("ABC", folds, strict=True):
        sites = {split: set(data.visits["site"]) for split, data in fold.splits.items()}
        assert sites["test"] == {site}
        assert site not in sites["train"] | sites["dev"]


def test_leave_one_patient_out_tests_each_patient_in_a_separate_fold(make_plan):
    folds = list_patients(load_folds(make_plan(evaluation={"protocol": "leave_one_patient_out"})))
    assert [fold["test"] for fold in folds] == [{name} for name in PATIENTS]
    for fold in folds:
        assert sorted(name for patients in fold.values() for name in patients) == PATIENTS


@pytest.mark.parametrize("protocol", ["kfold", "sites", "leave_one_patient_out"])
def test_excluded_test_patients_are_in_no_split_of_any_fold(make_plan, protocol):
    plan = make_plan(evaluation={"protocol": protocol, "exclude_test_patients": True})
    folds = list_patients(load_folds(plan))
    assert sorted(name for fold in folds for name in fold["test"]) == PATIENTS[:24]
    for fold in folds:
        assert sorted(name for patients in fold.values() for name in patients) == PATIENTS[:24]


def test_a_single_split_cannot_exclude_its_test_patients(make_plan):
    with pytest.raises(VoiceqaError, match="requires a cross-validation, got protocol: split"):
        load_folds(make_plan(evaluation={"exclude_test_patients": True}))


@pytest.mark.parametrize("protocol", ["split", "kfold"])
def test_patient_in_two_splits_is_rejected(make_plan, write_split, protocol):
    write_split("train", slice(19))
    with pytest.raises(VoiceqaError, match="patient p18 is in train and dev"):
        load_folds(make_plan(evaluation={"protocol": protocol}))


def test_stored_folds_are_read_and_not_drawn_again(make_plan, monkeypatch):
    plan = make_plan(evaluation=KFOLD)
    expected = list_patients(load_folds(plan))
    prepare_training_folds(plan)
    monkeypatch.delattr("voiceqa.experiments.folds.split_patients")
    assert list_patients(load_folds(plan)) == expected
    assert json.loads(FOLDS_PATH.read_text())["format_version"] == 1


def test_missing_folds_file_is_restored_without_retraining(make_plan):
    plan = make_plan(evaluation=KFOLD)
    for fold in prepare_training_folds(plan):
        fold.directory.mkdir()
        fold.model_path.touch()
    expected = FOLDS_PATH.read_text()
    FOLDS_PATH.unlink()
    assert prepare_training_folds(plan) == []
    assert FOLDS_PATH.read_text() == expected


@pytest.mark.parametrize("protocol", ["split", "kfold", "sites"])
def test_added_patient_is_in_the_folds(make_plan, write_split, protocol):
    plan = make_plan(evaluation={"protocol": protocol})
    prepare_training_folds(plan)
    write_split("test", slice(24, 31))
    assert any("p30" in fold.splits["test"].patients for fold in load_folds(plan))


def test_leakage_in_folds_file_is_rejected(make_plan):
    plan = make_plan()
    prepare_training_folds(plan)
    FOLDS_PATH.write_text(FOLDS_PATH.read_text().replace('"p00"', '"p00", "p29"'))
    with pytest.raises(VoiceqaError, match=r"patient p29 is in .*train and .*test"):
        load_folds(plan)


@pytest.mark.parametrize(
    ("original", "edited"),
    [('"p00",', ""), ('"held_out_controls": []', '"held_out_controls": ["control"]')],
)
def test_edited_folds_file_is_rejected(make_plan, original, edited):
    plan = make_plan()
    prepare_training_folds(plan)
    FOLDS_PATH.write_text(FOLDS_PATH.read_text().replace(original, edited))
    with pytest.raises(VoiceqaError, match=r"folds\.json was edited"):
        load_folds(plan)
