import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from table_helpers import read_grades

from voiceqa.data.spreadsheets import read_rows
from voiceqa.errors import VoiceqaError


def test_xls_workbook_is_read():
    saved_by_libreoffice = Path(__file__).with_name("ratings.xls")
    assert read_grades(saved_by_libreoffice) == [("007", 1.5), ("Muñoz", 2)]


def test_title_row_and_unrelated_sheet_are_skipped(tmp_path):
    rows = [["Ratings", None], ["Case", "Grade"], ["007", 1.5], [None, None], [12, 2]]
    with pd.ExcelWriter(tmp_path / "r.xlsx") as workbook:
        pd.DataFrame([["notes"]]).to_excel(workbook, sheet_name="Notes")
        pd.DataFrame(rows).to_excel(workbook, header=False, index=False)
    assert read_grades(tmp_path / "r.xlsx") == [("007", 1.5), ("12", 2)]


def write_workbook(path, edit):
    workbook = openpyxl.Workbook()
    for row in (["case", "grade"], ["a", 1]):
        workbook.active.append(row)
    edit(workbook)
    workbook.save(path)
    return path


def test_error_cell_is_an_error(tmp_path):
    path = write_workbook(tmp_path / "r.xlsx", lambda book: book.active.append(["b", "#REF!"]))
    with pytest.raises(VoiceqaError, match="row 3: grade is '#REF!'"):
        read_grades(path)


def test_percentage_is_not_a_hundredth(tmp_path):
    def format_as_percentage(workbook):
        workbook.active["B2"] = 0.35
        workbook.active["B2"].number_format = "0%"

    (row,) = read_rows(write_workbook(tmp_path / "r.xlsx", format_as_percentage), ["grade"])
    assert row.rating("grade", 0, 100) == 35


def test_hidden_sheet_is_skipped_unless_named(tmp_path, caplog):
    def hide_first_sheet(workbook):
        workbook.copy_worksheet(workbook.active)["B2"] = 2
        workbook.active.sheet_state = "hidden"

    caplog.set_level("INFO", "voiceqa")
    path = write_workbook(tmp_path / "r.xlsx", hide_first_sheet)
    assert read_grades(path) == [("a", 2)]
    assert "hidden sheet Sheet" in caplog.text
    assert read_rows(path, ["grade"], "Sheet")[0].cells["grade"] == "1"


def test_stray_cell_is_rejected_before_the_sheet_is_allocated(tmp_path):
    path = write_workbook(tmp_path / "r.xlsx", lambda book: book.active.cell(1048576, 95, "x"))
    with pytest.raises(VoiceqaError, match="row 1048576; delete any stray cell"):
        read_grades(path)


def write_ods(path, rows, repeat_count=1):
    """Write `rows`, and any run of empty rows above the last. A float is a percentage."""
    text_cell = (
        '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    )
    percentage_cell = '<table:table-cell office:value-type="percentage" office:value="{}"/>'
    lines = [
        "".join(
            (text_cell if isinstance(cell, str) else percentage_cell).format(cell) for cell in row
        )
        for row in rows
    ]
    lines = [f"<table:table-row>{line}</table:table-row>" for line in lines]
    repeat = f'table:number-rows-repeated="{repeat_count}"'
    lines.insert(-1, f"<table:table-row {repeat}><table:table-cell/></table:table-row>")
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        file.writestr("content.xml", f'<table:table table:name="1">{"".join(lines)}</table:table>')
    return path


def test_ods_workbook_is_read_with_its_percentages(tmp_path):
    path = write_ods(tmp_path / "r.ods", [["case", "grade"], ["007", "1.5"], ["Zoë", 0.025]])
    assert read_grades(path) == [("007", 1.5), ("Zoë", 2.5)]


def test_stray_cell_in_ods_is_rejected(tmp_path):
    path = write_ods(tmp_path / "r.ods", [["case", "grade"], ["x"]], repeat_count=1_000_000)
    with pytest.raises(VoiceqaError, match="delete any stray cell"):
        read_grades(path)


def test_xls_percentage_is_not_a_hundredth():
    rows = read_rows(Path(__file__).with_name("percentages.xls"), ["severity"])
    assert [row.cells["severity"] for row in rows] == ["35%", "0.5"]
