"""Declared tasks and tasks in file names, through the `Assessor` and the commands."""

import csv
from pathlib import Path

import numpy as np
import pytest
from helpers import synthesise_visit

from voiceqa.audio.io import write_audio
from voiceqa.cli.main import main
from voiceqa.errors import VoiceqaError

NAME_NOTE = "treated as /a/ because of its file name"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_recording(name, *tasks):
    """The tests use /u/, which the bundled model doesn't rate, as a mislabelled /a/."""
    write_audio(Path(name), synthesise_visit(1, tasks))


def assess_study(capsys, table, *options):
    Path("visits.csv").write_text(table)
    main(["assess", "--visits", "visits.csv", "--format", "csv", *options])
    return list(csv.DictReader(capsys.readouterr().out.splitlines()))


def test_every_assessor_method_uses_the_declared_task(assessor):
    write_recording("x.wav", "u")
    assert not assessor.assess("x.wav").ok
    assessment = assessor.assess("x.wav", task="/A/")
    assert assessment.tasks == ("a",)
    assert assessment.notes == ("declared as /a/, but detected as /u/",)
    assert list(assessor.assess_each(["x.wav"], task="a")) == [assessment]
    assert assessor.compare("x.wav", "x.wav", task="a").tasks == ("a",)
    assert np.isfinite(assessor.embed("x.wav", task="a")).all()
    with pytest.raises(VoiceqaError, match="got 'speach'"):
        assessor.assess("x.wav", task="speach")


def test_other_tasks_beside_the_declared_vowel_are_noted(assessor):
    write_recording("x.wav", "a", "speech")
    assessment = assessor.assess("x.wav", task="a")
    assert assessment.tasks == ("a",)
    assert assessment.notes == ("declared as /a/, but also holds speech",)


def test_a_wrong_task_is_named_as_the_cause_of_the_rejection(assessor):
    write_recording("x.wav", "a")
    status = assessor.assess("x.wav", task="speech").status
    assert status == "declared as speech, but detected as /a/; check the task"


@pytest.mark.parametrize("command", ["assess", "compare x.wav", "segment", "embed --output x.npz"])
def test_every_command_uses_the_task_option(command, capsys):
    write_recording("x.wav", "u")
    assert main([*command.split(), "x.wav", "--task", "speach"]) == 1
    output, errors = capsys.readouterr()
    assert (output, "got 'speach'" in errors) == ("", True)
    assert main([*command.split(), "x.wav", "--task", "A"]) == 0
    if command == "segment":
        assert capsys.readouterr().out.split()[1] == "a"


@pytest.mark.parametrize("task", ["speech", "a"])
def test_a_declared_task_does_not_let_silence_or_noise_be_rated(assessor, task):
    for samples in (np.zeros(48_000), np.random.default_rng(0).normal(0, 0.05, 48_000)):
        assert not assessor.assess(samples, 16_000, task=task).ok


def test_sentences_declared_as_a_vowel_are_not_rated(assessor):
    assert not assessor.assess(synthesise_visit(1, ["speech"] * 3), 16_000, task="a").ok


def test_declared_speech_still_excludes_noisy_segments(assessor):
    clean = synthesise_visit(1, ["speech"] * 2)
    noisy = clean[:80_000] + np.random.default_rng(0).normal(0, 0.04, 80_000)
    samples = np.concatenate([clean, noisy])
    assessment = assessor.assess(samples, 16_000, task="speech")
    assert any(note.startswith("left out") for note in assessment.notes)
    assert assessment == assessor.assess(samples, 16_000)


def test_segments_take_precedence_over_the_task_for_their_recordings_only(assessor):
    write_recording("x.wav", "speech")
    write_recording("y.wav", "u")
    Path("segments.csv").write_text("file,task,start,end\nx.wav,speech,0.5,4\n")
    results = assessor.assess_each(["x.wav", "y.wav"], segments="segments.csv", task="a")
    assert [result.tasks for result in results] == [("speech",), ("a",)]


def test_a_task_column_takes_precedence_over_the_option_and_the_file_name(capsys):
    for name in ("1_i.wav", "2.wav", "4/x.wav"):
        write_recording(name, "u")
    write_recording("3.wav", "a", "speech")
    table = "patient,file,Task\n1,1_i.wav,/a/\n2,2.wav,\n3,3.wav,Reading\n4,4,A\n"
    assert [row["tasks"] for row in assess_study(capsys, table)] == ["a", "", "speech", "a"]
    rows = assess_study(capsys, table, "--task", "a")
    assert [row["tasks"] for row in rows] == ["a", "a", "speech", "a"]


def test_a_file_listed_with_two_tasks_is_segmented_automatically(capsys):
    write_recording("x.wav", "a", "speech")
    (row,) = assess_study(capsys, "patient,visit,file,task\n1,pre,x.wav,a\n1,pre,x.wav,speech\n")
    assert float(row["speech_seconds"]) > 0 < float(row["vowel_seconds"])


def test_the_task_of_an_id_does_not_relabel_its_other_tasks(capsys, assessor):
    write_recording("008_a.wav", "a")
    write_recording("008_i.wav", "i")
    (row,) = assess_study(capsys, "patient,file,task\n1,008,a\n")
    assert float(row["vowel_seconds"]) == assessor.assess("008_a.wav").vowel_seconds


def test_an_unknown_task_in_a_table_is_an_error_before_any_rating(capsys):
    write_recording("x.wav", "a")
    Path("visits.csv").write_text("patient,file,task\n1,x.wav,a\n2,x.wav,singing\n")
    assert main(["assess", "--visits", "visits.csv"]) == 1
    output, errors = capsys.readouterr()
    assert output == ""
    assert "row 3: task must be one of speech, a, i, u, e, o, got 'singing'" in errors


def test_a_file_name_decides_only_where_detection_is_uncertain(capsys):
    tasks_by_name = {"1_a": ["u"], "2_a": ["a"], "3_a": ["speech"] * 3, "4_a": ["i"], "x_a": ["u"]}
    for name, tasks in tasks_by_name.items():
        write_recording(f"{name}.wav", *tasks)
    write_audio(Path("5_a.wav"), np.zeros(32_000, np.float32))
    names = [*tasks_by_name, "5_a"]
    rows = assess_study(capsys, "patient,file\n" + "".join(f"{n},{n}.wav\n" for n in names))
    assert [row["tasks"] for row in rows] == ["a", "a", "speech", "", "", ""]
    assert [row["notes"] for row in rows] == [NAME_NOTE, "", "", "", "", ""]
    assert main(["assess", "1_a.wav"]) == 3  # outside a study, a name means nothing
