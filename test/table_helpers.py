"""Write and read the tables of corpora and studies, in the working directory."""

import contextlib
import shlex
import shutil
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pandas as pd

from voiceqa.cli.arguments import add_table_arguments, make_schema_overrides
from voiceqa.cli.main import main
from voiceqa.data.scales import GRBAS
from voiceqa.data.spreadsheets import read_rows
from voiceqa.data.table_corpus import prepare
from voiceqa.data.tables.study import read_study

IDS = ["BL02", "BL021", "Zoë7", "008"]
RATINGS = np.random.default_rng(0).integers(4, size=(4, 2, 5))  # recordings, raters, scales
RATINGS[1, :, :2] = 0  # a spreadsheet drops these from 00123
SCALE_TITLES = [name.title() for name in GRBAS]


def write_table(name, rows, delimiter=",", encoding="utf-8"):
    column_count = max(map(len, rows))
    table = pd.DataFrame([[*row, *[None] * (column_count - len(row))] for row in rows])
    table.to_csv(name, sep=delimiter, encoding=encoding, header=False, index=False)
    return name


def make_wide_table(header_format):
    """Return a header and a row for each recording, with a column for each rater and scale."""
    titles = [
        header_format.format(
            number=number, letter=name[0], name=name, scale=scale, initial=scale[0]
        )
        for number, name in enumerate(["Anna", "Ben"], 1)
        for scale in SCALE_TITLES
    ]
    rows = [[file_id, *ratings.ravel()] for file_id, ratings in zip(IDS, RATINGS, strict=True)]
    return [["File", *titles], *rows]


def read_corpus(*arguments):
    shutil.rmtree("recipe", ignore_errors=True)
    assert main(["new-recipe", "recipe", "--audio", "audio", *arguments]) == 0
    with contextlib.chdir("recipe"):
        return prepare("conf/corpus.yaml")


def get_error_message(capsys, *arguments):
    assert main(["new-recipe", "recipe", "--audio", "audio", *arguments]) == 1
    return capsys.readouterr().err


def read_table(text, options=""):
    """Read a table whose rows are separated by ` / `, with the command line's `options`."""
    if text:
        Path("study.csv").write_text(text.replace(" / ", "\n"), "utf-8")
    parser = ArgumentParser()
    add_table_arguments(parser)
    overrides = make_schema_overrides(parser.parse_args(shlex.split(options)))
    return read_study(Path("study.csv"), overrides=overrides)


def get_files(study):
    """Return each patient's visits in order, each as its files' names joined with +."""
    return {
        patient: [
            "+".join(sorted(Path(file).stem for file in study.visits[index].files))
            for index in indices
        ]
        for patient, indices in study.visit_indices_by_patient.items()
    }


def read_grades(path):
    rows = read_rows(path, ["case", "grade"])
    return [(row.cells["case"], row.rating("grade", 0, 3)) for row in rows]
