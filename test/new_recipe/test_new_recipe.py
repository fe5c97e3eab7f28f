"""`voiceqa new-recipe`, up to the data directory of stage 1."""

import contextlib
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from helpers import Recipe, synthesise_visit

from voiceqa.audio.io import measure_duration, read_audio, write_audio
from voiceqa.cli.main import main
from voiceqa.data.table_corpus import prepare
from voiceqa.errors import VoiceqaError

REFERENCE_TABLE = "file,patient,grade,effort\n007.wav,p1,0.5,10\n山田.wav,p1,2,\nB 2.wav,p2,3,85\n"
EXPECTED_LABELS = {"007": [0.5, 10], "B 2": [3, 85], "山田": [2, -1]}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("007", "山田", "more/B 2")):
        write_audio(tmp_path / f"audio/{name}.wav", synthesise_visit(tasks=["a"], seed=seed))


def run_new_recipe(table, *options, audio="audio", name="ratings.csv"):
    if table is not None:
        Path(name).write_text(table, encoding="utf-8", newline="")
    return main(["new-recipe", "recipe", "--audio", audio, "--ratings", name, *options])


def run_stage_1():
    with contextlib.chdir("recipe"):
        return prepare("conf/corpus.yaml")


def get_labels(data):
    table = data.compute_labels().fillna(-1)
    return {visit.rpartition("/")[2]: row.tolist() for visit, row in table.iterrows()}


@pytest.mark.parametrize(
    "table",
    [
        REFERENCE_TABLE,
        "\ufeff" + REFERENCE_TABLE.replace(",", ";").replace("0.5", "0,5").replace("\n", "\r\n"),
        REFERENCE_TABLE.replace(",", "\t").replace(".wav", ""),
        "Ratings of spring,,,\n\n" + REFERENCE_TABLE.replace("\n", "\n,,,\n"),
        REFERENCE_TABLE.upper().replace(",", " , "),
        REFERENCE_TABLE.replace("007.wav", "7")
        .replace("2,\n", "2,NA\n")
        .replace("B 2", "C:\\x\\more\\B 2"),
    ],
)
def test_csv_variants_give_the_reference_labels(table):
    assert run_new_recipe(table) == 0
    data = run_stage_1()
    assert get_labels(data) == EXPECTED_LABELS
    assert data.corpus.scales == {"grade": (0, 3), "effort": (0, 100)}
    assert data.patients == {"p1", "p2"}


def test_workbook_with_merged_cells_and_a_row_per_rater_is_read():
    rows = [(7, "Ito", 0), (None, "Sato", 1), ("山田", "Ito", 2), ("B 2", "Sato", 3)]
    with pd.ExcelWriter("ratings.xlsx", "openpyxl") as workbook:
        pd.DataFrame({"Read me": ["first"]}).to_excel(workbook, sheet_name="notes")
        table = pd.DataFrame(rows, columns=["ファイル", "評価者", "G"])
        table.to_excel(workbook, sheet_name="評価", startrow=2, index=False)
        workbook.sheets["評価"].merge_cells("A4:A5")
    assert run_new_recipe(None, name="ratings.xlsx") == 0
    assert get_labels(run_stage_1()) == {
        name: values[:1] for name, values in EXPECTED_LABELS.items()
    }


def test_clinical_scales_are_recognised_by_their_headers():
    assert (
        run_new_recipe(REFERENCE_TABLE.replace("grade,effort", "GRBAS Grade,CAPE-V Overall")) == 0
    )
    assert [*run_stage_1().corpus.scales] == ["grade", "capev_severity"]


def test_categorical_column_becomes_classes():
    assert run_new_recipe("file,diagnosis\n007,Nodules\n山田,healthy\nB 2,NODULES\n") == 0
    data = run_stage_1()
    assert data.corpus.classes == {"diagnosis": ["healthy", "Nodules"]}
    assert get_labels(data) == {"007": [1], "B 2": [1], "山田": [0]}


def test_all_errors_are_reported_together_and_nothing_is_written(tmp_path, capsys):
    (tmp_path / "audio/broken.wav").write_text("not audio")
    invalid_rows = "missing.wav,p3,1,1\n007,p1,1,1\nbroken,p4,1,1\n"
    assert run_new_recipe(REFERENCE_TABLE.replace("p2,3", "p2,4") + invalid_rows) == 1
    message = capsys.readouterr().err
    assert "ratings.csv, row 4: grade is '4'" in message
    assert "row 5: there is no recording 'missing.wav'" in message
    assert "row 6: '007' is a duplicate of row 2" in message
    assert "row 7: audio/broken.wav: the file is not audio" in message
    assert not (tmp_path / "recipe").exists()


def test_ambiguous_file_name_is_rejected(tmp_path, capsys):
    write_audio(tmp_path / "audio/other/B 2.wav", synthesise_visit(tasks=["a"], seed=9))
    assert run_new_recipe(REFERENCE_TABLE) == 1
    assert "could be more/B 2.wav or other/B 2.wav" in capsys.readouterr().err


def test_possible_patient_column_requires_an_override(capsys):
    assert run_new_recipe(REFERENCE_TABLE.replace("patient", "who")) == 1
    assert "--column 'patient=who'" in capsys.readouterr().err
    assert run_new_recipe(None, "--column", "patient=who") == 0
    assert run_stage_1().patients == {"p1", "p2"}


@pytest.mark.parametrize("header", ["id,file,who,grade", "row,file,kennung,grade"])
def test_patient_column_is_detected_despite_row_numbers_or_numeric_ids(header, tmp_path, capsys):
    lines = []
    for index in range(30):
        shutil.copy("audio/007.wav", f"audio/take{index}.wav")
        patient = f"p{index // 2}" if "who" in header else index % 15
        lines.append(f"{index},take{index},{patient},{index % 4}")
    assert run_new_recipe("\n".join([header, *lines])) == 1
    assert f"--column 'patient={header.split(',')[2]}'" in capsys.readouterr().err


def test_missing_path_does_not_match_a_file_in_another_directory(capsys):
    assert run_new_recipe(REFERENCE_TABLE.replace("007.wav", "more/007.wav")) == 1
    assert "there is no recording 'more/007.wav'" in capsys.readouterr().err


def test_trailing_space_in_a_file_name_is_ignored(tmp_path):
    (tmp_path / "audio/007.wav").rename("audio/007 .wav")
    assert run_new_recipe(REFERENCE_TABLE.replace("007", "007 ")) == 0
    assert get_labels(run_stage_1()) == EXPECTED_LABELS


def test_patients_with_an_identical_recording_are_merged():
    shutil.copy("audio/007.wav", "audio/more/B 2.wav")
    assert run_new_recipe(REFERENCE_TABLE) == 0
    assert run_stage_1().patients == {"p1"}


def test_table_without_rows_is_rejected(capsys):
    assert run_new_recipe("file,patient,grade\n") == 1
    assert "has no rows yet" in capsys.readouterr().err


@pytest.mark.slow
def test_recipe_skips_an_executable_without_the_recipes_extra(tmp_path):
    assert run_new_recipe(REFERENCE_TABLE) == 0
    stub = tmp_path / "plain/voiceqa"
    stub.parent.mkdir()
    stub.write_text("#!/bin/sh\nexit 1\n")
    stub.chmod(0o755)
    Recipe(tmp_path / "recipe").run("--stop_stage", 1, PATH=f"{stub.parent}:{os.defpath}")
    assert (tmp_path / "recipe/data/all/wav.scp").exists()


def test_non_empty_directory_is_not_modified(tmp_path, capsys):
    assert main(["new-recipe", "audio", "--from", "mini"]) == 1
    assert "exists already" in capsys.readouterr().err
    assert not (tmp_path / "audio/run.sh").exists()


@pytest.fixture
def write_kaldi_directory(tmp_path):
    def write_directory(source):
        directory = tmp_path / "data/train"
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "wav.scp").write_text(f"one audio/007.wav\ntwo {source}\n")
        (directory / "segments").write_text("x-1 one 0 2\ny-1 two 0.5 -1\n")
        (directory / "utt2spk").write_text("x-1 x\ny-1 y\n")
        return {"table": "id,grade\nx-1,1\ny-1,2\n", "audio": "data/train"}

    return write_directory


def test_a_kaldi_directory_gives_its_segments_and_speakers(write_kaldi_directory, tmp_path):
    assert run_new_recipe(**write_kaldi_directory("audio/more/B 2.wav")) == 0
    data = run_stage_1()
    assert data.patients == {"x", "y"}
    assert [
        measure_duration(tmp_path / "recipe" / utterance.path) for utterance in data.utterances
    ] == [2, 2]


def test_commands_run_only_when_allowed_and_a_failed_one_is_an_error(
    write_kaldi_directory, tmp_path, capsys
):
    corpus = write_kaldi_directory("touch ran && cat audio/山田.wav |")
    assert run_new_recipe(**corpus) == 1
    assert "--allow_commands" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()
    assert run_new_recipe(None, "--allow_commands", audio=corpus["audio"]) == 0
    assert len(run_stage_1().utterances) == 2
    write_kaldi_directory("cat audio/山田.wav missing.wav | cat |")
    with pytest.raises(VoiceqaError, match="two: its command failed"):
        run_stage_1()


def test_a_segments_fifth_column_is_its_channel(write_kaldi_directory, tmp_path):
    voices = [synthesise_visit(tasks=["a"], seed=seed) for seed in (7, 8)]
    soundfile.write("audio/both.wav", np.transpose(voices), 16_000, "FLOAT")
    corpus = write_kaldi_directory("audio/both.wav")
    (tmp_path / "data/train/segments").write_text("x-1 two 0 2 1\ny-1 two 0 2 0\n")
    assert run_new_recipe(**corpus) == 0
    waveforms = [
        read_audio(tmp_path / "recipe" / utterance.path) for utterance in run_stage_1().utterances
    ]
    np.testing.assert_allclose(waveforms, np.array(voices)[::-1, :32_000], atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--scale", "grade=3:0"], "LOW < HIGH"),
        (["--classes", "grade=a"], "at least 2 unique classes"),
        (["--classes", "grade=a,b,A"], "at least 2 unique classes"),
        (["--column", "patinet=patient"], "--column has no role"),
        (["--from", "mini"], "only one of --audio, --from and --combine"),
    ],
)
def test_invalid_option_is_rejected(options, message, capsys):
    assert run_new_recipe(REFERENCE_TABLE, *options) == 1
    assert message in capsys.readouterr().err
