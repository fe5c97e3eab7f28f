"""A study, from one table to the workbook and the pages."""

import re
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from helpers import run_without_extras, synthesise_visit

from voiceqa.audio.io import write_audio
from voiceqa.cli.main import main

TABLE = """patient,visit,date,file,Therapy,grade
007,later,2026-05-02,one_post.wav,=A1,1
007,start,2026-03-01,one_a.wav,=A1,2
007,start,2026-03-01,one_speech.wav,=A1,2
=8,pre,,two_pre.wav,LSVT,
=8,post,,two_post.wav,LSVT,
../x,pre,,missing.wav,,
"""


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    both_tasks = ["a", "speech"]
    visits = {"one_a": (2.5, ["a"]), "one_speech": (2.5, ["speech"]), "one_post": (0.5, both_tasks)}
    for name, (grade, tasks) in (
        visits | {"two_pre": (2, both_tasks), "two_post": (1, ["a"])}
    ).items():
        write_audio(Path(f"study/{name}.wav"), synthesise_visit(grade, tasks))
    Path("study/visits.csv").write_text(TABLE)


def read_sheet(name):
    header, *rows = openpyxl.load_workbook("study.xlsx")[name].iter_rows(values_only=True)
    return [dict(zip(header, row, strict=True)) for row in rows]


@pytest.mark.slow
def test_one_command_gives_the_workbook_and_every_page(assessor):
    outputs = ["--output", "study.xlsx", "--report", "pages"]
    result = run_without_extras("assess", "--visits", "study/visits.csv", "--acoustics", *outputs)
    assert result.returncode == 3, result.stderr
    visits = read_sheet("Visits")
    assert [
        (visit["patient"], visit["Therapy"], visit["table_grade"]) for visit in visits[1:3]
    ] == [
        ("007", "=A1", 2),
        ("=8", "LSVT", None),
    ]
    assert not any(
        cell.data_type == "f" for row in openpyxl.load_workbook("study.xlsx").active for cell in row
    )
    first_files = ["study/one_a.wav", "study/one_speech.wav"]
    together = assessor.assess(first_files, acoustics=True)
    assert (visits[1]["grade"], visits[1]["cpps_vowel"]) == (
        together.ratings["grade"].value,
        together.acoustics["cpps_vowel"],
    )
    assert "no such file" in visits[4]["status"]

    pairs = [(first_files, "study/one_post.wav"), ("study/two_pre.wav", "study/two_post.wav")]
    for row, pair, first_visit in zip(read_sheet("Change"), pairs, ("start", "pre"), strict=True):
        expected = assessor.compare(*pair)
        assert (row["first_visit"], row["tasks"]) == (first_visit, " ".join(expected.tasks))
        assert (row["grade_change"], row["grade_variation"]) == (
            expected.changes["grade"].change,
            expected.changes["grade"].variation,
        )
        assert row["cpps_vowel_change"] > 0
    assert [row["Therapy"] for row in read_sheet("Change")] == ["=A1", "LSVT"]
    summary = {(row["source"], row["measure"], row["visit"]): row for row in read_sheet("Summary")}
    row = summary["model", "grade", "post"]  # of the patient whose tasks differ
    assert (row["change"], row["on_shared_tasks"]) == (expected.changes["grade"].change, 1)
    assert summary["acoustics", "cpps_vowel", "post"]["change"] > 0
    assert read_sheet("Agreement")[0]["visits"] == 2

    links = re.findall(r'href="([^"#]+)"', Path("pages/index.html").read_text("utf-8"))
    assert sorted([*links, "index.html"]) == sorted(path.name for path in Path("pages").iterdir())
    assert len(links) == 3 + 5


def test_the_table_is_never_overwritten_and_the_csv_is_replaced(capsys):
    table_path = "study/visits.csv"
    assert main(["assess", "--visits", table_path, "--output", table_path, "--overwrite"]) == 1
    assert "the study's own table" in capsys.readouterr().err
    for _ in range(2):
        assert main(["assess", "--visits", "study/visits.csv", "--output", "study.csv"]) == 3
    assert [*pd.read_csv("study.csv")][:7] == [
        "patient",
        "visit",
        "date",
        "Therapy",
        "table_grade",
        "file",
        "status",
    ]


def test_no_other_command_replaces_a_studys_results(capsys):
    main(["assess", "--visits", "study/visits.csv", "--output", "study.csv"])
    results = Path("study.csv").read_bytes()
    assert main(["segment", "study/one_a.wav", "--output", "study.csv"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert Path("study.csv").read_bytes() == results
    assert main(["segment", "study/one_a.wav", "--output", "tasks.json"]) == 1
    assert ".TextGrid" in capsys.readouterr().err


@pytest.mark.slow
def test_the_report_directory_retains_no_stale_name_or_audio(capsys):
    command = ["assess", "--visits", "study/visits.csv", "--report", "pages"]
    Path("study/visits.csv").write_text("patient,visit,file\nJane Smith,pre,one_a\n")
    assert main(command) == 0
    Path("study/visits.csv").write_text("patient,visit,file\nP01,pre,one_a\n")
    assert main([*command, "--no_audio"]) == 1
    assert "Jane_Smith" in capsys.readouterr().err
    assert main([*command, "--no_audio", "--overwrite"]) == 0
    pages = [page.name + page.read_text("utf-8") for page in Path("pages").iterdir()]
    assert len(pages) == 3
    assert not re.search("Smith|<audio", "".join(pages))


def test_a_workbook_with_several_sheets_of_visits_is_rejected(capsys):
    with pd.ExcelWriter("two.xlsx") as workbook:
        for name in ("pre", "post"):
            table = pd.DataFrame({"patient": ["B"], "file": [f"study/two_{name}.wav"]})
            table.to_excel(workbook, sheet_name=name, index=False)
    assert main(["assess", "--visits", "two.xlsx"]) == 1
    assert "several sheets (pre, post)" in capsys.readouterr().err


def test_no_later_visit_becomes_the_baseline():
    Path("study/visits.csv").write_text(
        "patient,visit,date,file\nA,pre,,missing.wav\nA,post,,two_pre\nA,follow-up,,two_post.wav\n"
    )
    assert main(["assess", "--visits", "study/visits.csv", "--output", "study.xlsx"]) == 3
    assert [(row["first_visit"], row["grade_change"]) for row in read_sheet("Change")[:2]] == [
        ("pre", None)
    ] * 2


def test_an_id_never_takes_another_visits_file():
    Path("study/two_post.wav").unlink()
    Path("study/visits.csv").write_text("patient,visit,file\nB,before,two\nB,after,two\n")
    assert main(["assess", "--visits", "study/visits.csv", "--output", "study.xlsx"]) == 3
    assert [visit["status"] == "ok" for visit in read_sheet("Visits")] == [True, False]


@pytest.mark.slow
def test_compare_writes_the_patients_page_and_the_measures(capsys):
    options = ["--report", "two.html", "--patient", "Ito", "--acoustics", "--format", "csv"]
    assert main(["compare", "study/two_pre.wav", "study/one_post.wav", *options]) == 0
    assert '\n"cpps_speech",' in capsys.readouterr().out
    page = Path("two.html").read_text("utf-8")
    assert page.count('at each visit"') == 11
    assert not re.search("improved|worse|better", page)
