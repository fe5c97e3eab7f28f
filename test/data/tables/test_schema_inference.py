"""The columns of a rating table get their roles and scales, or the error names an override."""

from pathlib import Path

import pytest
from helpers import synthesise_visit
from table_helpers import IDS, get_error_message, read_corpus, write_table

from voiceqa.audio.io import write_audio
from voiceqa.data.scales import CAPEV

pytestmark = pytest.mark.usefixtures("small_corpus")


@pytest.mark.parametrize(
    ("header", "maximum", "scales"),
    [
        ("R,B,H", 3, ["grade", "roughness", "breathiness"]),
        ("Overall Severity,Roughness,Breathiness,Strain,Pitch,Loudness", 90, [*CAPEV]),
    ],
)
def test_rbh_and_capev_headers_are_recognised(header, maximum, scales):
    rows = [
        [file_id, maximum - index, *[index] * header.count(",")]
        for index, file_id in enumerate(IDS)
    ]
    assert [
        *read_corpus(
            "--ratings", write_table("r.csv", [["file", *header.split(",")], *rows])
        ).corpus.scales
    ] == scales


@pytest.mark.parametrize(
    ("rows", "advice"),
    [
        ([["file", "GRBAS"], [IDS[0], 7], [IDS[1], 2]], "--scale 'grbas=0:15'"),
        ([["file", "G vowel", "G speech"], [IDS[0], 1, 2]], "--scale 'g vowel'"),
        ([["file", "who", "grade"], [IDS[0], "x", 1], [IDS[0], "y", 2]], "--column 'ROLE=who'"),
        ([["file", "visit", "G"], [IDS[0], 1, 1], [IDS[1], 2, 2]], "--column patient="),
        ([["file", "G"], ["008_a", 1], ["008_i", 2]], "008_a.wav and 008_i.wav may be one"),
        ([["file", "subject", "speaker", "G"], [IDS[0], *"ab", 1], [IDS[1], *"ac", 2]], "=subject"),
        (
            [["file", "GRBAS"], *([file_id, "G2R1B2A0S1"] for file_id in IDS[1:]), [IDS[0], 2]],
            "is '2', and",
        ),
        (
            [["file", "GRBAS"], ["missing", "G3R0B3A0S2"], [IDS[0], "G2R1B2A0S1"]],
            "recording 'missing'",
        ),
        ([["id", "time", "G"], [IDS[0], 1, 1], [IDS[0], 2, 2]], "--column 'trial=time'"),
        ([["file", "G"], ["BI02", 1], [IDS[1], 2]], "--rename 'BI02=BL02'"),
    ],
)
def test_ambiguous_table_error_names_the_override(rows, advice, capsys):
    assert advice in get_error_message(capsys, "--ratings", write_table("r.csv", rows))


def test_timepoints_in_separate_rows_require_a_patient_column(capsys):
    rows = [["file", "G"], ["p1_pre", 3], ["p1_post", 1], ["p2_t1", 2], ["p2_t2", 0]]
    for seed, (name, _) in enumerate(rows[1:]):
        write_audio(Path(f"audio/{name}.wav"), synthesise_visit(tasks=["a"], seed=seed + 9))
    for subset in (rows[:3], rows[::3] + rows[4:]):
        assert "may be one patient's" in get_error_message(
            capsys, "--ratings", write_table("r.csv", subset)
        )
    assert len(read_corpus("--ratings", "r.csv", "--column", "patient=").patients) == 2


def test_exact_role_header_has_priority_over_a_similar_one():
    header = ["file", "patient name", "patient", "age at onset", "age", "rater sex", "sex", "G"]
    rows = [
        [file_id, "Smith", f"p{index}", 20 + index, 60 + index, "F", "M", index]
        for index, file_id in enumerate(IDS)
    ]
    data = read_corpus("--ratings", write_table("r.csv", [header, *rows]))
    assert len(data.patients) == 4
    assert [*data.corpus.scales] == ["grade"]
    assert (sorted(data.visits["age"]), {*data.visits["sex"]}) == ([60, 61, 62, 63], {"M"})


def test_patient_named_sd_is_not_a_summary_row():
    Path("audio/Zoë7.wav").rename("audio/SD.wav")
    rows = [["file", "G"], [IDS[0], 1], ["SD", 2], [IDS[1], 0], ["Mean", 1]]
    assert read_corpus("--ratings", write_table("r.csv", rows)).compute_labels()[
        "grade"
    ].to_dict() == {
        "BL02 ENSS": 1,
        "BL021ENSS": 0,
        "SD": 2,
    }


@pytest.mark.parametrize(
    ("header", "cells", "labels"),
    [
        ("Grade,Strain,Grade confidence,Strain confidence", "1,2,3,3", [1, 2, 3, 3]),
        ("Grade,Grade (repeat)", "1-2,2", [1.75]),
        ("G,R,B,Overall Severity,Roughness", "1,2,3,55 C,2", [1, 55, 2, 3, 2]),
    ],
)
def test_other_header_qualifiers_are_not_parsed_as_raters(header, cells, labels):
    data = read_corpus(
        "--ratings",
        write_table(
            "r.csv",
            [["file", *header.split(",")], *([file_id, *cells.split(",")] for file_id in IDS)],
        ),
    )
    assert data.compute_labels().iloc[0].tolist() == labels
    assert set(data.ratings["rater"]) == {"1"}


def test_only_columns_that_look_like_ratings_become_scales():
    header = ["patient", "phase", "file", "Recorded", "Kennung", "CPPS", "x1", "effort"]
    rows = [
        [index // 2, index % 2, file_id, 46030 + index, 7001 + 9 * index, 9.5, index / 13.7, effort]
        for index, (file_id, effort) in enumerate(zip(IDS, (-1, 2, 3, 99), strict=True))
    ]
    data = read_corpus(
        "--ratings", write_table("r.csv", [header, *rows, ["Total", *[None] * 6, 103]])
    )
    assert data.corpus.scales == {"effort": (-1, 100)}
    assert [*data.visits["visit"]] == ["0 0", "0 1", "1 0", "1 1"]


def test_ages_measurements_and_differences_are_neither_scales_nor_patients():
    header = ["file", "G", "Alter", "Gewicht", "Response time (s)", "Pack-years", "G diff"]
    rows = [[file_id, index, *[index % 3] * 5] for index, file_id in enumerate(IDS)]
    data = read_corpus("--ratings", write_table("r.csv", [header, *rows, ["n", *[4] * 6]]))
    assert [*data.corpus.scales] == ["grade"]
    assert sorted(data.visits["age"]) == [0, 0, 1, 2]


def test_invalid_grades_are_errors_and_not_classes(capsys):
    rows = [["file", "G"], *zip(IDS, ("0", "1+", "1+", "2?"), strict=True)]
    message = get_error_message(capsys, "--ratings", write_table("r.csv", rows))
    assert "row 3: g is '1+', not a number" in message


def test_id_beside_two_visits_files_is_the_patient(caplog):
    rows = [["id", "file_pre", "file_post", "G_pre", "G_post"], ["k", *IDS[:2], 3, 1]]
    assert read_corpus("--ratings", write_table("r.csv", rows)).patients == {"k"}
    assert "counts as a patient" not in caplog.text
