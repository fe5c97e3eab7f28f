"""The sheets `Summary` and `Agreement`, and the index page, on ratings that each test sets."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from helpers import synthesise_visit
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from voiceqa.audio.fingerprints import compute_audio_fingerprint
from voiceqa.audio.io import write_audio
from voiceqa.cli.main import main
from voiceqa.commands.run_config import RunConfig
from voiceqa.inference.pipeline import InferencePipeline, InferenceResult
from voiceqa.inference.results import Assessment, Rating
from voiceqa.reports.study.design import match_visits
from voiceqa.statistics.ancova import estimate_adjusted_differences


class FakePipeline(InferencePipeline):
    """Rates the file `<id>_<grade>.wav` with that grade, and rejects `<id>_x.wav`."""

    def run_inference(self, visit, options):
        model = self.metadata
        text = Path(visit.name).stem.split("_")[1]
        if text == "x":
            return InferenceResult(Assessment(visit.name, "too noisy"), None)
        value = float(text)
        assessment = Assessment(visit.name, "ok", ("a",), model=model.label)
        if model.classes:
            probabilities = dict(zip(model.classes, (1 - value, value), strict=True))
            predicted = model.classes[round(value)]
            assessment = replace(assessment, predicted_class=predicted, probabilities=probabilities)
        else:
            ratings = {"grade": Rating(value, 0, 3)}
            assessment = replace(assessment, ratings=ratings, variation={"grade": 0.3})
        return InferenceResult(assessment, None)

    def assess_visits(self, visits, options):
        return (self.run_inference(visit, options).assessment for visit in visits)


@pytest.fixture(scope="module")
def bundled_pipeline():
    return FakePipeline("bundled")


@pytest.fixture
def run_study(tmp_path, monkeypatch, bundled_pipeline):
    """Return a function that assesses a table, with `model` overriding the model's metadata."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(RunConfig, "load_pipeline", lambda _: bundled_pipeline)
    monkeypatch.setattr(bundled_pipeline, "metadata", bundled_pipeline.metadata)
    monkeypatch.setattr("voiceqa.reports.report_writer.render_visit_page", lambda *_, **__: "")

    def run(table, *options, **model):
        model = {"ranges": {"grade": (0.0, 3.0)}} | model
        bundled_pipeline.metadata = bundled_pipeline.metadata.model_copy(update=model)
        Path("visits.csv").write_text(table)
        outputs = ["--output", "study.xlsx", "--report", "pages", "--overwrite"]
        return main(["assess", "--visits", "visits.csv", *outputs, *options])

    return run


def read_sheet(name):
    header, *rows = openpyxl.load_workbook("study.xlsx")[name].iter_rows(values_only=True)
    return [dict(zip(header, row, strict=True)) for row in rows]


def find_summary_row(visit, group="(all)", source="model"):
    rows = read_sheet("Summary")
    return next(r for r in rows if (r["visit"], r["group"], r["source"]) == (visit, group, source))


def select_cells(row, columns):
    return [row[column] for column in columns.split()]


def test_a_trial_of_three_arms_matches_scipy(run_study):
    rng = np.random.default_rng(0)
    arms = ["=A1", "Placebo", "<b>LSVT"]
    values = {arm: rng.uniform(0, 3, (6, 2)).round(2) for arm in arms}
    lines = ["patient,visit,file,arm,grade_change"]
    for number, arm in enumerate(arms):
        for index, (before, after) in enumerate(values[arm]):
            patient = f"p{number}{index}"
            lines.append(f"{patient},post,{patient}b_{after}.wav,,note")
            lines.append(f"{patient},pre,{patient}a_{before}.wav,{arm},")
    assert run_study("\n".join(lines), "--group", "Arm") == 0

    pairs = {arm: [*map(tuple, table)] for arm, table in values.items()}
    adjusted = estimate_adjusted_differences(pairs, "Placebo")
    for arm, table in values.items():
        row = find_summary_row("post", arm)
        before, after = table.T
        change = (after - before).round(2)
        test = stats.ttest_rel(after, before)
        expected = [6, after.mean(), stats.tstd(after), change.mean(), *test.confidence_interval()]
        expected += [test.statistic / 6**0.5, sum(change > 0.3), sum(change < -0.3)]
        columns = "n mean sd change change_low change_high effect_size"
        actual = select_cells(row, f"{columns} rose_beyond_variation fell_beyond_variation")
        assert actual == pytest.approx(expected, abs=1e-4)
        if arm != "Placebo":
            assert row["reference_group"] == "Placebo"
            assert row["difference_low"] == pytest.approx(adjusted[arm].low, abs=1e-4)
    assert select_cells(find_summary_row("pre"), "n change") == [18, None]
    assert select_cells(read_sheet("Change")[0], "arm table_grade_change") == ["=A1", "note"]
    workbook = openpyxl.load_workbook("study.xlsx")
    assert workbook.sheetnames == ["Visits", "Change", "Summary"]
    assert not any(cell.data_type == "f" for sheet in workbook for row in sheet for cell in row)
    page = Path("pages/index.html").read_text("utf-8")
    assert "<b>" not in page
    assert f"{adjusted['<b>LSVT'].value:+.2f}" in page

    assert run_study("\n".join(lines), "--group", "arm=<b>lsvt") == 0
    difference = find_summary_row("post", "Placebo")["difference"]
    assert difference == pytest.approx(-adjusted["<b>LSVT"].value, abs=1e-4)


def test_every_patient_is_in_a_figure_or_counted_as_left_out(run_study):
    table = """patient,visit,file,therapy
complete,pre,a_2.wav,none
complete,post,b_1.wav,None
dropout,pre,c_2.wav,none
late,post,d_1.wav,none
late,follow-up,e_0.wav,none
noisy before,pre,f_x.wav,none
noisy before,post,g_1.wav,none
noisy before,follow-up,h_0.wav,none
noisy after,pre,i_2.wav,LSVT
noisy after,post,j_x.wav,LSVT
unassigned,pre,k_2.wav,NA
unassigned,post,l_1.wav,
"""
    assert run_study(table, "--group", "therapy") == 3
    counts = "n no_visit no_value n_paired no_baseline"
    assert select_cells(find_summary_row("post"), counts) == [4, 1, 1, 2, 2]
    assert select_cells(find_summary_row("follow-up"), f"{counts} change") == [2, 4, 0, 0, 2, None]
    columns = "n_paired change change_low effect_size difference"
    assert select_cells(find_summary_row("post"), columns) == [2, -1, -1, None, None]
    assert select_cells(find_summary_row("post", "none"), columns) == [1, -1, None, None, None]
    assert select_cells(find_summary_row("post", "LSVT"), columns) == [0, None, None, None, None]
    assert find_summary_row("post", "(no group)")["n"] == 1
    page = Path("pages/index.html").read_text("utf-8")
    assert "1 no visit, 1 no value, 2 no baseline" in page
    assert "nan" not in page.split("</style>")[1].lower()


def test_a_change_is_from_the_studys_baseline_in_any_order_of_visits(run_study):
    table = """patient,visit,date,file
A,off,2026-01-01,a_2.wav
A,on,2026-01-02,b_1.wav
B,off,2026-01-01,c_3.wav
B,on,2026-01-02,d_1.wav
C,on,2026-01-01,e_0.wav
C,off,2026-01-02,f_3.wav
"""
    assert run_study(table) == 0
    assert select_cells(find_summary_row("on"), "baseline n_paired change") == ["off", 3, -2]


@pytest.mark.parametrize(
    ("labels", "baseline", "expected"),
    [
        ("post,follow-up;Pre,POST", "Pre", "post,follow-up;Pre,post"),
        ("screening,pre,post;pre,post;pre,post", "pre", "screening,pre,post;pre,post;pre,post"),
        ("2026-01-01,2026-02-01;2026-02-01,2026-03-01", "#1", "#1,#2;#1,#2"),
        ("start,later;pre,post;pre", "pre", "start,later;pre,post;pre"),
        ("pre,2026-02-01;pre,2026-03-01", "pre", "pre,#2;pre,#2"),
        ("A before,A after;B before,B after", "#1", "#1,#2;#1,#2"),
        ("Visit 2,Visit 1;Visit 1,x,x", "Visit 1", "Visit 1,Visit 2;Visit 1,x,x (2)"),
    ],
)
def test_visits_are_matched_by_name_or_else_by_order(labels, baseline, expected):
    def expand(text):
        return text.replace("#1", "visit 1 (by order)").replace("#2", "visit 2 (by order)")

    timepoints = match_visits([visits.split(",") for visits in labels.split(";")])
    assert timepoints.baseline == expand(baseline)
    assert ";".join(map(",".join, timepoints.names_by_patient)) == expand(expected)
    for names in timepoints.names_by_patient:
        assert names == sorted(names, key=timepoints.names.index)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("arn", "did you mean 'arm'"),
        ("arm", "patient A: drug, placebo"),
        ("note", "got 0"),
        ("patient=C", "no value 'C'"),
    ],
)
def test_invalid_groups_stop_the_command_before_any_rating(run_study, capsys, option, message):
    table = "patient,visit,file,arm,note\nA,pre,a_2.wav,drug,\nA,post,b_1.wav,placebo,\n"
    assert run_study(table, "--group", option) == 1
    assert message in capsys.readouterr().err
    assert not Path("pages").exists()


def test_groups_need_an_output_with_statistics(capsys):
    assert main(["assess", "--visits", "visits.csv", "--group", "arm"]) == 1
    assert "add --output FILE.xlsx or --report" in capsys.readouterr().err


def test_agreement_counts_each_patient_once(run_study):
    predicted = [0.2, 1.4, 1.6, 2.9, 0.9]
    ratings = [0, 2, 2, 2, 1]
    lines = ["patient,visit,file,grade"]
    lines += [f"p{i},1,p{i}_{predicted[i]}.wav,{ratings[i]}" for i in range(5)]
    assert run_study("\n".join(lines)) == 0
    (row,) = read_sheet("Agreement")
    errors = np.subtract(predicted, ratings)
    expected = [cohen_kappa_score(np.round(predicted), ratings, weights="quadratic"), 0.6]
    expected += [errors.mean(), stats.ttest_1samp(errors, 0).confidence_interval().low]
    expected += [errors.mean() + stats.norm.ppf(0.975) * stats.tstd(errors)]
    columns = "kappa same mean_error mean_error_low limit_high"
    assert select_cells(row, columns) == pytest.approx(expected, abs=1e-4)
    assert 0.7 < row["icc"] < 0.9
    assert "Grade: Bland-Altman plot" in Path("pages/index.html").read_text("utf-8")

    lines += [f"p3,{visit},v{visit}_2.9.wav,2" for visit in range(2, 9)]
    lines += ["p0,2,a_x.wav,1", "p1,2,b_1.wav,"]
    assert run_study("\n".join(lines)) == 3
    assert read_sheet("Agreement") == [row | {"visits": 12, "no_rating": 1, "no_model_rating": 1}]


def test_a_panels_ratings_are_joined_by_patient_and_visit(run_study, capsys, caplog):
    Path("ratings.csv").write_text("""file,patient,visit,rater,trial,grade
a.wav,'=8,pre,Ann,1,3
a.wav,'=8,pre,Ann,2,2
a.wav,'=8,pre,Ben,1,1
b.wav,'=8,post,Ann,1,1
c.wav,9,pre,Ann,1,1
""")
    table = "patient,visit,file\n=8,pre,a_2.wav\n=8,post,b_x.wav\n"
    assert run_study(table, "--ratings", "ratings.csv") == 3
    assert "patient 9, visit 'pre'" in caplog.text
    assert [select_cells(row, "rater mean_error") for row in read_sheet("Agreement")] == [
        ["(mean)", 0.25],
        ["ann", -0.5],
        ["ben", 1],
    ]
    assert find_summary_row("post", source="raters")["change"] == -0.75
    assert run_study("patient,visit,file\nA,pre,a_2.wav\n", "--ratings", "ratings.csv") == 1
    assert "rates no visit of the study" in capsys.readouterr().err


def test_ratings_on_another_range_are_not_compared(run_study):
    assert run_study("patient,file,Grade (0-4)\nA,a_2.wav,4\nB,b_1.wav,1\n") == 0
    (row,) = read_sheet("Agreement")
    assert row["mean_error"] is None
    assert "0 to 3" in row["status"]


def test_patients_whom_the_model_was_trained_on_are_left_out_of_the_agreement(run_study):
    waveforms = {name: synthesise_visit(1, ["a"], seed) for seed, name in enumerate("abc")}
    for name, waveform in waveforms.items():
        write_audio(Path(f"{name}_1.wav"), waveform)
    table = "patient,visit,file,grade\nA,pre,a_1.wav,1\nA,post,b_1.wav,1\nB,pre,c_1.wav,2\n"
    assert run_study(table, audio_fingerprints=(compute_audio_fingerprint(waveforms["a"]),)) == 0
    (row,) = read_sheet("Agreement")
    assert select_cells(row, "patients in_training mean_error icc") == [1, 2, -1, None]


@pytest.mark.parametrize(
    ("scale", "edges", "cells"),
    [("diagnosis", (), ["HC", "hc", "PD", "PD"]), ("grade", (1.5,), [0, 1, 2, 3])],
)
def test_a_classifier_is_compared_by_class(run_study, scale, edges, cells):
    lines = [f"patient,file,{scale}"]
    lines += [f"p{i},p{i}_{p}.wav,{cells[i]}" for i, p in enumerate((0.1, 0.8, 0.9, 0.6))]
    model = {"classes": ("HC", "PD"), "edges": edges, "ranges": {scale: (0.0, 3.0)}}
    assert run_study("\n".join(lines), **model) == 0
    (row,) = read_sheet("Agreement")
    assert select_cells(row, "patients kappa same icc mean_error") == [4, 0.5, 0.75, None, None]
    assert select_cells(read_sheet("Summary")[1], "measure n mean") == ["p_PD", 4, 0.6]
