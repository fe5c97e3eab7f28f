import csv
import html
import re

import numpy as np
import pytest
from helpers import ROOT, synthesise_visit

from voiceqa.audio.io import write_audio
from voiceqa.cli.main import main
from voiceqa.data.spreadsheets import read_rows


def get_stem(item):
    return next(iter(item["tasks_by_file"])).removesuffix(".wav")


def read_table(panel):
    with panel.table_path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_page_rows(panel, table_id):
    """Return the text of the other cells of each row of an HTML table, by its first cell."""
    page = panel.table_path.with_suffix(".html").read_text(encoding="utf-8")
    table = re.search(rf'(?s)<table id="{table_id}">.*?</table>', page)[0]
    rows = [
        [html.unescape(re.sub("<.*?>", "", cell)).strip() for cell in cells]
        for row in table.split("<tr>")
        if (cells := re.findall(r"(?s)<td.*?>(.*?)</td>", row))
    ]
    return {row[0]: row[1:] for row in rows}


@pytest.fixture
def small_panel(panel):
    panel.write_tones(f"{index}.wav" for index in range(6))
    assert panel.create("--scale", "grade", "--repeat", 0, raters="Ann,Ben,Cy") == 0
    return panel


def test_partial_repeated_and_foreign_files(small_panel, capsys, caplog):
    panel = small_panel
    first_item, second_item, *_ = (item for item, _, _ in panel.list_presentations("Ann"))
    later_answers = {
        get_stem(first_item): {"ratings": {"grade": 3}, "updated_ms": 2},
        get_stem(second_item): {"updated_ms": 0},  # only played, in another browser
    }
    paths = [
        panel.write_answers("later.json", "Ann", lambda item, _: later_answers.get(get_stem(item))),
        panel.write_answers("earlier.json", "Ann", lambda *_: {"ratings": {"grade": 1}}),
        panel.write_answers("other.json", "Cy", lambda *_: {"ratings": {"grade": 2}}, test_id="x"),
    ]
    ben_items = [item for item, _, _ in panel.list_presentations("Ben")]
    paths.append(
        panel.write_answers(
            "ben.json",
            "Ben",
            lambda item, _: {"ratings": {"grade": 0}, "is_played": item in ben_items[0:3:2]},
        )
    )
    capsys.readouterr()
    assert panel.merge(*paths, paths[1]) == 0
    assert "other.json: it belongs to another listening test" in caplog.text
    assert capsys.readouterr().out.splitlines()[:3] == [
        "Ann: 6 of 6 done",
        "Ben: 2 of 6 done; owes 4: items 2, 4-6",
        "Cy: 0 of 6 done; owes 6: items 1-6",
    ]
    rows = read_table(panel)
    assert sorted(row["rater"] + row["grade"] for row in rows) == [
        *["Ann1"] * 5,
        "Ann3",
        "Ben0",
        "Ben0",
    ]
    assert panel.merge(panel.directory) == 0  # a directory of files, and its own earlier output
    assert read_table(panel) == rows


def test_invalid_files_and_outputs_are_errors(small_panel, capsys):
    panel = small_panel
    valid_path = panel.write_answers("valid.json", "Ann", lambda *_: {"ratings": {"grade": 1}})
    invalid_paths = [
        panel.write_answers("range.json", "Ann", lambda *_: {"ratings": {"grade": 4}}),
        panel.write_answers("version.json", "Ann", lambda *_: None, format_version=2),
        panel.write_answers("rater.json", "Ann", lambda *_: {"comment": "x"}, rater="Ben"),
        panel.write_answers("type.json", "Ann", lambda *_: {"ratings": None}),
        panel.directory / "truncated.json",
    ]
    invalid_paths[-1].write_text(valid_path.read_text()[:100])
    assert panel.merge(valid_path, *invalid_paths) == 1
    error = capsys.readouterr().err
    assert all(path.name in error for path in invalid_paths)
    assert "grade = 4 is no rating" in error
    assert "has format 2" in error
    assert not panel.table_path.exists()

    panel.table_path.write_text("the user's own table")
    assert panel.merge(valid_path) == 1
    assert panel.table_path.read_text() == "the user's own table"
    assert panel.merge(valid_path, "--output", panel.test_directory / "Ben/ratings.csv") == 1
    assert "would unblind rater Ben" in capsys.readouterr().err


def test_comments_stay_text(small_panel):
    panel = small_panel
    comment = '=1+1, "noisy"\n<b>Geräusch</b>'
    answer = {"ratings": {"grade": 1}, "is_unratable": True, "comment": comment}
    assert panel.merge(panel.write_answers("ann.json", "Ann", lambda *_: answer)) == 0
    assert read_table(panel)[0] == {
        **{"file": "0.wav", "rater": "Ann", "trial": "1", "unratable": "yes"},
        "comment": '\'=1+1, "noisy" <b>Geräusch</b>',
    }
    assert read_page_rows(panel, "comments")["0.wav"][-1] == comment.replace("\n", " ")


def test_the_page_gives_shrout_and_fleisss_iccs_and_each_raters_bias(panel):
    from sklearn.metrics import cohen_kappa_score

    table = np.array(
        [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    )
    panel.write_tones(f"{index}.wav" for index in range(6))
    assert panel.create("--scale", "effort=1:10", "--repeat", 0.5, raters="A,B,C,D") == 0
    for rater, column in zip("ABCD", table.T.tolist(), strict=True):
        panel.write_answers(
            f"{rater}.json",
            rater,
            lambda item, _, column=column: {"ratings": {"effort": column[int(get_stem(item))]}},
        )
    assert panel.merge(panel.directory) == 0
    kappas = [
        cohen_kappa_score(table[:, first], table[:, second], labels=range(11), weights="quadratic")
        for first, second in zip(*np.triu_indices(4, 1), strict=True)
    ]
    values = [float(cell.split()[0]) for cell in read_page_rows(panel, "inter-rater")["Effort"]]
    assert values == pytest.approx([6, 0.443, 0.166, np.mean(kappas), 6, 0.62, 0.29], abs=0.001)
    perfect = "1.000 [1.000, 1.000]"
    assert read_page_rows(panel, "intra-rater")["Effort"] == ["12", perfect, perfect, "1.000"]
    item_count, mean, std, bias, *_ = read_page_rows(panel, "raters")["B"]
    assert (item_count, mean, std) == ("6", "2.50", "1.64")
    assert bias.startswith(f"{np.mean(table[:, 1] - table[:, [0, 2, 3]].mean(axis=1)):+.2f} [")


@pytest.mark.slow
def test_new_recipe_reads_the_table_of_a_study(panel):
    pytest.importorskip("torch")
    from voiceqa.data.table_corpus import prepare

    rows = ["patient,visit,sex,file,task"]
    for index in range(12):
        patient, visit, task = (
            f"00{index // 4}",
            ("pre", "post")[index // 2 % 2],
            ("a", "i")[index % 2],
        )
        name = f"recordings/{visit}/{index}.wav"
        write_audio(panel.directory / name, synthesise_visit(1, [task], index))
        rows.append(f"{patient},{visit},female,{name},{task}")
    study_path = panel.directory / "study.csv"
    study_path.write_text("\n".join(rows))
    scales = ["grade", "capev_strain", "vocal effort=1:7", "brightness=-50:50:dull:bright"]
    assert panel.create(*(f"--scale={scale}" for scale in scales), source=study_path) == 0
    ratings = {"grade": 1, "capev_strain": 2, "vocal_effort": 3, "brightness": -0.5}
    panel.write_answers("ann.json", "Ann", lambda *_: {"ratings": ratings, "comment": "mild"})
    panel.write_answers("ben.json", "Ben", lambda *_: {"is_unratable": True, "comment": "3"})
    assert panel.merge(panel.directory) == 0

    recipe_path = panel.directory / "recipe"
    options = ["--audio", panel.read_key()["audio_directory"], "--ratings", str(panel.table_path)]
    assert main(["new-recipe", str(recipe_path), *options]) == 0
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(recipe_path)
        data = prepare("conf/corpus.yaml")
    assert data.corpus.scales == {
        **{"grade": (0, 3), "capev_strain": (0, 100)},
        **{"vocal_effort": (1, 7), "brightness": (-50, 50)},
    }
    assert len(data.patients) == 3
    assert data.compute_labels().to_dict("records") == [ratings] * 6
    assert data.ratings["trial"].value_counts().to_dict() == {1: 24, 2: 8}


@pytest.mark.slow
def test_pvqds_ratings_give_the_iccs_of_table_3(panel, corpora):
    corrections = {"ST1001": "SJ1001", "ST2004": "SJ2004"}
    scales = ("grade", "roughness", "breathiness", "asthenia", "strain")
    patients = {
        re.match(r"[A-Z]+\d+", path.name.upper())[0]
        for path in (corpora / "pvqd/Audio Files").iterdir()
    }
    workbook = corpora / "pvqd/Ratings Spreadsheets/Ratings_both_scales.xlsx"
    rows = {}
    for row in read_rows(workbook, ["file", "characteristics"], "GRBAS"):
        patient = row.cells["file"].strip().upper()
        rows[
            corrections.get(patient, patient), row.cells["characteristics"].split()[-1].lower()
        ] = row
    panel.write_tones((f"{patient}.wav" for patient in patients), seconds=0.01)
    assert panel.create("--scale", "grbas", "--repeat", 1, raters="1,2,3,4") == 0
    for rater in "1234":

        def make_answer(item, trial, rater=rater):
            column = f"rater {rater} time {trial}"
            values = {
                scale: row.rating(column, 0, 3)
                for scale in scales
                if (row := rows.get((get_stem(item), scale)))
            }
            return {"ratings": {name: value for name, value in values.items() if value is not None}}

        panel.write_answers(f"{rater}.json", rater, make_answer)
    assert panel.merge(panel.directory) == 0

    results = (ROOT / "egs/pvqd/RESULTS.md").read_text(encoding="utf-8")
    expected = re.findall(r"\| \w+ \([GRBAS]\) \| (0\.\d+) \(0\.\d+\) \| (0\.\d+) \|", results)[:5]
    intra_rows, inter_rows = (
        read_page_rows(panel, name) for name in ("intra-rater", "inter-rater")
    )
    actual = [
        (intra_rows[f"GRBAS {scale}"][1][:5], inter_rows[f"GRBAS {scale}"][1][:5])
        for scale in scales
    ]
    assert actual == expected
