"""A corpus's rows and directories are matched to recordings, visits and patients."""

import itertools
import shutil
from pathlib import Path

import pytest
from helpers import synthesise_visit
from table_helpers import (
    IDS,
    get_error_message,
    make_wide_table,
    read_corpus,
    write_table,
)

from voiceqa.audio.io import write_audio

pytestmark = pytest.mark.usefixtures("small_corpus")


def test_a_task_column_declares_the_tasks_of_the_recordings(capsys):
    rows = [["file", "Task", "grade"], ["BL02", "/A/", 0], ["Zoë7", "Reading", 1], ["008", "a", 2]]
    data = read_corpus("--ratings", write_table("r.csv", [*rows, ["BL021", None, 3]]))
    assert {utterance.path.stem: utterance.task for utterance in data.utterances} == {
        "BL02 ENSS": "a",
        "Zoë7": "speech",
        **dict.fromkeys(("BL021ENSS", "008_a", "008_i"), "unknown"),
    }
    shutil.rmtree("recipe")
    table = write_table("r.csv", [*rows, ["BL021", "song", 3]])
    assert "row 5: task must be one of" in get_error_message(capsys, "--ratings", table)
    data = read_corpus("--ratings", table, "--column", "task=")
    assert {utterance.task for utterance in data.utterances} == {"unknown"}


def test_id_matches_several_tasks_but_only_one_visit(capsys):
    for index, visit in itertools.product((1, 2), ("pre", "post")):
        write_audio(
            Path(f"audio/p{index}_{visit}.wav"), synthesise_visit(seed=10 * index + len(visit))
        )
    assert "'p1' could be p1_post.wav or p1_pre.wav" in get_error_message(
        capsys, "--ratings", write_table("r.csv", [["id", "G"], ["p1", 1], ["p2", 2]])
    )
    data = read_corpus(
        "--ratings",
        write_table("r.csv", [["id", "Grade before", "Grade after"], ["p1", 3, 1], ["p2", 2, 0]]),
    )
    labels = data.compute_labels()["grade"]
    assert {utterance.path.stem: labels[utterance.visit] for utterance in data.utterances} == {
        "p1_pre": 3,
        "p1_post": 1,
        "p2_pre": 2,
        "p2_post": 0,
    }
    assert data.patients == {"p1", "p2"}


def test_directory_classes_combine_with_a_demographics_table():
    for path in Path("audio").glob("*.wav"):
        directory = Path("audio/ALS" if "BL" in path.name else "audio/HC")
        directory.mkdir(exist_ok=True)
        path.rename(directory / path.name)
    assert read_corpus().compute_labels()["group"].to_dict() == {
        "ALS/BL02": 1,
        "ALS/BL021": 1,
        "HC/008": 0,
        "HC/Zoë7": 0,
    }
    demographics = [["id", "patient", "age"], *zip(IDS, "xxyz", (61, 61, 40, 35), strict=True)]
    data = read_corpus(
        "--ratings",
        write_table("r.csv", make_wide_table("{initial}{number}")),
        write_table("people.csv", demographics),
        "--folder_classes",
        "--scale",
        "grade",
    )
    assert data.patients == {*"xyz"}
    assert data.visits["age"].tolist() == [61, 61, 35, 40]
    assert data.compute_labels()["group"].tolist() == [1, 1, 0, 0]


def test_recordings_are_grouped_by_patient_directory_or_patient_table():
    shutil.rmtree("audio")
    for seed, name in enumerate(("ALS/P01/a", "ALS/P01/rec2", "ALS/P02/a", "HC/03/vowel/a")):
        write_audio(Path(f"audio/{name}.wav"), synthesise_visit(tasks=["a"], seed=seed))
    assert read_corpus().patients == {"p01", "p02", "03"}
    shutil.rmtree("audio")
    names = [f"{patient}_{time}" for patient in ("p1", "p2") for time in ("pre", "post")]
    for seed, name in enumerate(names):
        write_audio(Path(f"audio/{name}.wav"), synthesise_visit(tasks=["a"], seed=seed))
    ratings = write_table("r.csv", [["file", "G"], *zip(names, range(4), strict=True)])
    assert read_corpus(
        "--ratings", ratings, write_table("p.csv", [["patient", "age"], ["p1", 40], ["p2", 50]])
    ).patients == {"p1", "p2"}


def test_utterance_id_collision_error_names_both_rows(capsys):
    shutil.copy("audio/Zoë7.wav", "audio/BL02_ENSS.wav")
    rows = [["file", "patient", "G"], ["BL02 ENSS", "x", 1], ["BL02_ENSS", "x", 2]]
    message = get_error_message(capsys, "--ratings", write_table("r.csv", rows))
    assert "row 3: BL02_ENSS.wav would get the same id as BL02 ENSS.wav of r.csv, row 2" in message
