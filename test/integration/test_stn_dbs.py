"""egs/stn_dbs on a synthetic corpus: Table 5, and validation of the corpus layout."""

import io
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, WHISPER_MODEL_ID, Recipe, wait_until
from sklearn.metrics import f1_score

from voiceqa import Assessor
from voiceqa.audio.io import write_audio
from voiceqa.data.datadir import read_datadir
from voiceqa.data.splits import read_splits
from voiceqa.web.repository import open_repository
from voiceqa.web.service import LOADING_MESSAGE, AssessmentService


@pytest.fixture(scope="module")
def example_corpus(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stn") / "the cases"
    script = ROOT / "egs/stn_dbs/local/make_example.py"
    subprocess.run([sys.executable, script, "synthetic", directory], check=True)
    return directory


@pytest.fixture
def recipe(tmp_path):
    return Recipe.copy_from_checkout("stn_dbs", tmp_path)


@pytest.fixture
def corpus(example_corpus, tmp_path):
    """A copy of the example corpus that a test may modify."""
    return shutil.copytree(example_corpus, tmp_path / "cases")


def test_table_5_with_all_three_losses_and_the_improved_network(
    recipe, example_corpus, tiny_hubert
):
    recipe.write(
        "conf/scdw_ce.yaml", recipe.read("conf/scdw_ce.yaml").replace("7, 8, 9, 10, 11, 12", "1")
    )
    recipe.write(
        "conf/improved.yaml", recipe.read("conf/improved.yaml").replace(", 3, 4, 5, 6", "")
    )
    encoders = ("--asr_model", WHISPER_MODEL_ID, "--ssl_model", tiny_hubert)
    recipe.run("--table", 5, *encoders, STN_DBS=example_corpus)

    splits = read_splits(recipe.path / "data", "")
    counts = [
        (len(data.patients), len(data.visits), len(data.utterances)) for data in splits.values()
    ]
    assert counts == [(15, 30, 60), (5, 10, 20), (4, 8, 16)]
    report = recipe.read("exp/RESULTS.md")
    assert "synthetic" in report
    assert (recipe.path / "exp/figures/table_5_confusion.pdf").exists()
    f1_rows = [line.split("|") for line in report.splitlines() if "F1 score" in line]
    names = ("scdw_ce", "cross_entropy", "ordinal", "improved")
    for name, row in zip(names, f1_rows, strict=True):
        visits = pd.read_csv(recipe.path / f"exp/{name}/test/visits.csv")
        assert len(visits) == 8  # visits before and after surgery are scored separately
        expected = f1_score(visits["grade_label"], visits["grade"], average="weighted")
        assert row[6].split()[0] == f"{expected:.3f}"
        assert expected > 0.5  # chance is about a third
        losses = pd.read_csv(recipe.path / f"exp/{name}/history.csv")["train_loss"]
        assert losses.iloc[-1] < losses.iloc[0] / 2

    visits = pd.read_csv(recipe.path / "exp/ordinal/test/visits.csv")
    assessor = Assessor(recipe.path / "exp/ordinal/model")
    assessments = [assessor.assess(example_corpus / case) for case in visits["visit"]]
    names = ("mild", "moderate", "severe")
    assert [assessment.predicted_class for assessment in assessments] == [
        names[index] for index in visits["grade"]
    ]
    assert [assessment.probabilities["mild"] for assessment in assessments] == pytest.approx(
        [*visits["p_mild"]], abs=0.02
    )
    assert (
        "sustained vowels a i u e o"
        in assessor.assess(example_corpus / visits["visit"][0] / "i.wav").status
    )

    # The local page stores files under other names, and must still identify their vowels.
    with open_repository(recipe.path / "clinic") as repository:
        visit = repository.add_visit(repository.add_patient({"name": "A"}).id, {})
        for path in sorted((example_corpus / visits["visit"][0]).iterdir(), reverse=True):
            visit = repository.add_recording(visit.id, path.name, io.BytesIO(path.read_bytes()))
        service = AssessmentService(
            repository, str(recipe.path / "exp/ordinal/model"), allow_code=False
        )
        wait_until(lambda: service.status_message != LOADING_MESSAGE)
        assert service.get_or_compute_assessments([visit])[0].probabilities == pytest.approx(
            assessments[0].probabilities, abs=0.02
        )


def test_a_missing_corpus_is_explained_before_any_download(recipe):
    output = recipe.run(expect_failure=True, HF_HUB_OFFLINE=1)
    assert all(word in output for word in ("STN_DBS", "db.sh", "a_1.wav", "ratings.csv"))


def test_a_missing_or_silent_vowel_names_its_case_unless_the_list_omits_it(recipe, corpus):
    (corpus / "p03_after/u.wav").unlink()
    write_audio(corpus / "p05_before/o.wav", np.zeros(8000))
    write_audio(corpus / "p06_before/e.wav", np.random.default_rng(0).normal(0, 0.01, 16000))
    write_audio(corpus / "p07_before/u.wav", 1e-4 * np.sin(np.arange(16000) / 5))
    output = recipe.run("--stop_stage", 2, expect_failure=True, STN_DBS=corpus)
    assert "case p03_after has no /u/" in output
    assert "case p05_before has no /o/" in output
    assert "case p06_before has no /e/" in output
    assert "case p07_before has no /u/" in output
    recipe.run("--stop_stage", 2, "--data_conf", "conf/data_a_i.yaml", STN_DBS=corpus)


def test_a_workbook_with_a_row_for_each_rater(recipe, corpus):
    (corpus / "ratings.csv").unlink()
    (corpus / "p01_before").rename(corpus / "007")
    rows = [["Ratings", None, None, None], ["Case", "Patient ID", "Rater ID", "Grade"]]
    rows += [[7, "P 1", "A", 0], [7, "p 1", "a", 0], [7, "p 1", "B", 3]]
    rows += [["P01_After ", "P 1", "A", 3], ["p02_after", "p2", "A", None]]
    pd.DataFrame(rows).to_excel(corpus / "Ratings.xlsx", header=False, index=False)
    assert "no rating: p02_after" in recipe.run("--stop_stage", 1, STN_DBS=corpus)
    data = read_datadir(recipe.path / "data/all", 1)
    assert data.compute_labels()["grade"].to_dict() == {"007": 1.5, "p01_after": 3}
    assert data.patients == {"p_1"}


def test_a_column_that_may_name_the_patient_is_never_ignored(recipe, corpus):
    (corpus / "ratings.csv").write_text("case,Subject key,grade\np01_after,x,1")
    assert "column 'subject key'" in recipe.run(
        "--stop_stage", 1, expect_failure=True, STN_DBS=corpus
    )


def test_all_errors_of_the_table_are_reported_together(recipe, corpus):
    rows = ["nobody,x,1", "p01_after,x,4", "p02_after,x,1", "p02_after,y,1", "p03_after,,1"]
    (corpus / "ratings.csv").write_text("\n".join(["case,patient,grade", *rows]))
    output = recipe.run("--stop_stage", 1, expect_failure=True, STN_DBS=corpus)
    errors = ["2: there is no folder", "3: grade is '4'", "5: case p02_after has", "6: the patient"]
    assert all(f"row {error}" in output for error in errors)


def test_a_linked_case_directory_is_read(recipe, corpus, tmp_path):
    case = min(path for path in corpus.iterdir() if path.is_dir())
    case.symlink_to(case.rename(tmp_path / "moved case"))
    (case / "corpus").symlink_to(corpus)
    recipe.run("--stop_stage", 1, STN_DBS=corpus)
    utterances = read_datadir(recipe.path / "data/all", 1).utterances
    assert (
        sum(utterance.visit == case.name for utterance in utterances)
        == len([*case.glob("*.wav")])
        > 0
    )
