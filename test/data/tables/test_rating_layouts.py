"""Every supported layout of a table gives the same ratings."""

import numpy as np
import pandas as pd
import pytest
from table_helpers import IDS, RATINGS, SCALE_TITLES, make_wide_table, read_corpus, write_table

from voiceqa.data.scales import GRBAS

pytestmark = pytest.mark.usefixtures("small_corpus")


def assert_is_reference(data):
    assert data.corpus.scales == GRBAS
    assert len(data.ratings.drop_duplicates(["visit", "scale", "rater", "trial"])) == RATINGS.size
    labels = data.compute_labels().loc[["BL02 ENSS", "BL021ENSS", "Zoë7", "008"], [*GRBAS]]
    np.testing.assert_array_equal(labels, RATINGS.mean(axis=1))
    assert len(data.utterances) == 5


def make_rater_rows(format_ratings):
    """Return a row for each recording and rater, with the cells from `format_ratings`."""
    return [
        [file_id, rater + 1, *format_ratings(RATINGS[index, rater])]
        for index, file_id in enumerate(IDS)
        for rater in (0, 1)
    ]


HEADER_FORMATS = [
    "{initial}_rater{number}",
    "SLP{number} {scale}",
    "{scale} ({name})",
    "{initial}{number}",
    "R{number}_{initial}",
    "Rater {letter} - {initial}",
    "{scale} (0-3) Rater 1 Time {number}",
    "{scale}Rater{number}",
]
SEVERITY_WORDS = ["normal", "Mild", "2 - moderate", "SEVERE"]
LAYOUTS = {
    **{header_format: make_wide_table(header_format) for header_format in HEADER_FORMATS},
    "two header rows": [
        ["", "Rater 1", *[""] * 4, "Rater 2", *[""] * 4],
        ["File", *SCALE_TITLES * 2],
        *make_wide_table("")[1:],
    ],
    "summaries": [
        [*row, *(["Mean G", "SD"] if index == 0 else [1.5, 0.5])]
        for index, row in enumerate(make_wide_table("{initial}_{name}"))
    ],
    "a row for each scale": [
        ["id", "Characteristic", "Average", "Rater 1 Time 1", "Rater 1 Time 2"],
        *(
            [file_id, f"GRBAS {scale}", 1.5, *RATINGS[index, :, scale_index]]
            for index, file_id in enumerate(IDS)
            for scale_index, scale in enumerate(SCALE_TITLES)
        ),
    ],
    "long": [
        ["file", "judge", "scale", "score"],
        *(
            [file_id, rater, initial, rating]
            for file_id, rater, *ratings in make_rater_rows(list)
            for initial, rating in zip("GRBAS", ratings, strict=True)
        ),
    ],
    "notation": [
        ["file", "rater", "GRBAS"],
        *make_rater_rows(lambda ratings: ["G{} R{}B{} a{}s{}".format(*ratings)]),
    ],
    "digits": [
        ["file", "rater", "GRBAS"],
        *make_rater_rows(lambda ratings: [int("".join(map(str, ratings)))]),
    ],
    "words": [
        ["file", "rater", *"GRBAS"],
        *make_rater_rows(lambda ratings: [SEVERITY_WORDS[rating] for rating in ratings]),
    ],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_reference(layout):
    assert_is_reference(read_corpus("--ratings", write_table("r.csv", LAYOUTS[layout])))


@pytest.mark.parametrize(("delimiter", "encoding"), [(";", "cp1252"), ("\t", "utf-16")])
@pytest.mark.parametrize("layout", ["two header rows", "a row for each scale", "notation"])
def test_excel_text_export_gives_the_reference(layout, delimiter, encoding):
    rows = [
        ["Évaluation des voix"],
        [],
        *([str(cell).upper() for cell in row] for row in LAYOUTS[layout]),
    ]
    assert_is_reference(read_corpus("--ratings", write_table("r.txt", rows, delimiter, encoding)))


def test_sheet_or_file_names_identify_the_raters():
    tables = {
        name: [
            ["file", *"GRBAS"],
            *([file_id, *RATINGS[index, rater]] for index, file_id in enumerate(IDS)),
        ]
        for rater, name in enumerate(["Ito", "Sato"])
    }
    with pd.ExcelWriter("r.xlsx") as workbook:
        for name, rows in (tables | {"Mean": tables["Ito"]}).items():
            pd.DataFrame(rows).to_excel(workbook, sheet_name=name, header=False, index=False)
    arguments = [
        word
        for name, rows in tables.items()
        for word in ("--ratings", write_table(f"{name}.csv", rows))
    ]
    for data in (read_corpus("--ratings", "r.xlsx"), read_corpus(*arguments)):
        assert_is_reference(data)
        assert set(data.ratings["rater"]) == {"ito", "sato"}


def test_before_and_after_are_two_visits_of_one_patient():
    rows = [["file_pre", "file_post", "G_pre", "G_post"], [*IDS[:2], 3, 1], [*IDS[2:], 2, 0]]
    data = read_corpus("--ratings", write_table("r.csv", rows))
    assert sorted(data.compute_labels()["grade"].items()) == [
        ("BL02_ENSS post", 1),
        ("BL02_ENSS pre", 3),
        ("Zoë7 post", 0),
        ("Zoë7 pre", 2),
    ]
    assert len(data.patients) == 2


@pytest.mark.parametrize(
    "rows",
    [
        [["file", "G"], ["008_a; Zoë7", 1], ["BL02", 2]],
        [["file vowel", "file speech", "G"], ["008_a", "Zoë7", 1], ["BL02", None, 2]],
    ],
)
def test_a_row_may_list_several_files_as_in_a_study(rows):
    data = read_corpus("--ratings", write_table("r.csv", rows))
    assert (len(data.visits), len(data.utterances)) == (2, 3)
