"""One id is one person only if nothing says otherwise."""

import contextlib
from pathlib import Path

import numpy as np
import pytest

from voiceqa.audio.io import write_audio
from voiceqa.cli.main import main
from voiceqa.data.table_corpus import prepare

AGES = {"ALS/008": 60, "ALS/020": 61, "ALS/024": 62, "HC/004": 30, "HC/016": 31, "HC/024": 32}


@pytest.fixture(autouse=True)
def two_classes(without_task_sampling, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name in AGES:
        for vowel in "ai":
            write_audio(Path(f"audio/{name}_{vowel}.wav"), rng.normal(0, 0.1, 800))


def write_table(name, header, format_row, directories=("ALS", "HC")):
    rows = [
        format_row(*key.split("/"), age) for key, age in AGES.items() if key.startswith(directories)
    ]
    Path(name).write_text("\n".join([header, *rows]))
    return name


def run_new_recipe(*arguments):
    return main(["new-recipe", "recipe", "--audio", "audio", *arguments])


def run_stage_1():
    with contextlib.chdir("recipe"):
        return prepare("conf/corpus.yaml")


def assert_has_own_ages(data):
    assert len(data.patients) == len(AGES)
    ages = dict(zip(data.visits["visit"], data.visits["age"], strict=True))
    for utterance in data.utterances:
        assert ages[utterance.visit] == AGES["/".join(utterance.path.parts[-2:])[:-6]]


def test_one_id_in_two_class_directories_is_two_people():
    assert run_new_recipe() == 0
    assert {"024_als", "024_hc"} < run_stage_1().patients


def test_a_demographics_table_for_each_class():
    tables = [
        write_table(f"{index}.csv", "id,age", lambda _, name, age: f"{int(name)},{age}", directory)
        for index, directory in enumerate(["ALS", "HC"])
    ]
    assert run_new_recipe("--ratings", *tables, "--folder_classes") == 0
    assert_has_own_ages(run_stage_1())


@pytest.mark.parametrize("labels", [{"ALS": "ALS", "HC": "HC"}, {"ALS": 1, "HC": 0}])
def test_one_demographics_table_needs_the_class(labels, capsys):
    table = write_table("d.csv", "id,age", lambda _, name, age: f"{name},{age}")
    assert run_new_recipe("--ratings", table, "--folder_classes") == 1
    assert "row 4: '024' could be the patient in ALS or in HC" in capsys.readouterr().err
    write_table(table, "id,age,group", lambda group, name, age: f"{name},{age},{labels[group]}")
    assert run_new_recipe("--ratings", table, "--folder_classes") == 0
    assert_has_own_ages(run_stage_1())


def test_files_of_two_classes_are_never_joined(capsys):
    table = write_table("r.csv", "id,G", lambda _, name, age: f"{name},{age % 4}")
    for options in ([], ["--join_files"]):
        assert run_new_recipe("--ratings", table, *options) == 1
        message = capsys.readouterr().err
        assert "as in ALS/024" in message
        assert "--join_files" not in message
    write_table(table, "id,G,age", lambda group, name, age: f"{group}/{name},1,{age}")
    assert run_new_recipe("--ratings", table) == 0
    assert_has_own_ages(run_stage_1())


@pytest.mark.parametrize("column", ["site", "group", "sex"])
def test_rows_of_one_id_that_differ_are_an_error_until_split(column, capsys):
    table = write_table(
        "r.csv",
        f"patient,file,{column},age,G",
        lambda group, name, age: f"{name},{group}/{name},{'FM'[age > 50]},{age},1",
    )
    assert run_new_recipe("--ratings", table) == 1
    message = capsys.readouterr().err
    assert all(text in message for text in ("row 4", "row 7", "--shared_ids split"))
    assert run_new_recipe("--ratings", table, "--shared_ids", "split") == 0
    assert_has_own_ages(run_stage_1())
    # An earlier release wrote no such key.
    config = Path("recipe/conf/corpus.yaml")
    config.write_text(config.read_text().replace("shared_ids:", "#"))
    assert len(run_stage_1().patients) == len(AGES) - 1


def test_a_patient_may_change_class_between_sessions():
    table = write_table(
        "r.csv", "session,speaker,group", lambda group, name, _: f"{group}/{name},{name},{group}"
    )
    assert run_new_recipe("--ratings", table) == 0
    assert len(run_stage_1().patients) == len(AGES) - 1


def test_demographics_give_one_id_only_similar_ages(capsys):
    Path("d.csv").write_text("id,age\n008,60\n008,30\n020,61")
    assert run_new_recipe("--ratings", "d.csv", "--folder_classes") == 1
    assert "row 3: an earlier row gives this id the age 60, not 30" in capsys.readouterr().err
