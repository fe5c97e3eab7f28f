"""Format assessments as an Excel workbook, in which no text becomes a formula or a number."""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields

from voiceqa.acoustics.measures import MEASURES
from voiceqa.data.spreadsheets import parse_number
from voiceqa.inference.results import Assessment, Change
from voiceqa.reports.study.analysis import StudyAnalysis
from voiceqa.reports.study.sheets import iter_agreement_rows, iter_summary_rows
from voiceqa.reports.text import AssessmentColumns
from voiceqa.text import replace_control_characters

MAX_COLUMN_WIDTH = 40  # in characters
_TEXT_COLUMNS = ("patient", "visit", "date")
_CHANGE_FIELDS = [field.name for field in fields(Change)]


def format_workbook(
    columns: AssessmentColumns,
    assessment_rows: Iterable[tuple[Assessment, Mapping[str, str]]],
    analysis: StudyAnalysis | None = None,
) -> bytes:
    """Return an .xlsx file with the sheet `Visits` and, for a study, those of its `analysis`.

    `assessment_rows` pairs each assessment with its cells in `columns.user_columns`.
    """
    from xlsxwriter import Workbook

    rows_by_sheet = {"Visits": list(_iter_visit_rows(columns, assessment_rows))}
    if analysis:
        rows_by_sheet["Change"] = list(_iter_change_rows(columns, analysis))
        rows_by_sheet["Summary"] = list(iter_summary_rows(analysis))
        if analysis.agreement:
            rows_by_sheet["Agreement"] = list(iter_agreement_rows(analysis))
    buffer = io.BytesIO()
    with Workbook(buffer, {"in_memory": True}) as workbook:
        header_format = workbook.add_format({"bold": True})
        text_format = workbook.add_format({"num_format": "@"})
        for sheet_name, rows in rows_by_sheet.items():
            sheet = workbook.add_worksheet(sheet_name)
            widths: dict[int, int] = defaultdict(int)
            for row_index, cells in enumerate(rows):
                for column_index, cell in enumerate(cells):
                    widths[column_index] = max(widths[column_index], len(str(cell or "")))
                    if isinstance(cell, str) and cell:
                        cell_format = text_format if row_index else header_format
                        text = replace_control_characters(cell)
                        sheet.write_string(row_index, column_index, text, cell_format)
                    elif isinstance(cell, int | float):
                        sheet.write_number(row_index, column_index, cell)
            for column_index, width in widths.items():
                sheet.set_column(column_index, column_index, min(width, MAX_COLUMN_WIDTH) + 3)
            key_count = 2 if columns.user_columns else 1
            sheet.freeze_panes(1, 4 if sheet_name == "Summary" else key_count)
            sheet.autofilter(0, 0, len(rows) - 1, len(widths) - 1)
    return buffer.getvalue()


def _iter_visit_rows(
    columns: AssessmentColumns, assessment_rows: Iterable[tuple[Assessment, Mapping[str, str]]]
) -> Iterator[list[object]]:
    yield [*columns.names]
    for assessment, user_cells in assessment_rows:
        cells = columns.make_row(assessment, user_cells)
        for index, name in enumerate(columns.user_columns):
            cells[index] = _convert_user_cell(name, user_cells.get(name, ""))
        yield cells


def _convert_user_cell(column: str, text: str) -> str | float:
    """Text that round-trips, such as an age, becomes a number; 007 and 1e5 stay text."""
    number = parse_number(text)
    if column not in _TEXT_COLUMNS and number is not None and f"{number:.12g}" == text:
        return number
    return text


def _iter_change_rows(
    columns: AssessmentColumns, analysis: StudyAnalysis
) -> Iterator[list[object]]:
    output_fields = [(name, field) for name in columns.model.outputs for field in _CHANGE_FIELDS]
    measure_names = list(MEASURES) if columns.has_acoustics else []
    result_columns = [
        *("status", "tasks"),
        *(f"{name}_{field}" for name, field in output_fields),
        *(f"{name}_change" for name in measure_names),
        "model",
    ]
    user_columns = [name for name in columns.user_columns if name not in ("patient", "visit")]
    reserved_names = {"first_visit", *result_columns}
    user_headers = [f"table_{name}" if name in reserved_names else name for name in user_columns]
    yield ["patient", "first_visit", "visit", *user_headers, *result_columns]
    groups = analysis.groups
    for records in analysis.records_by_patient:
        # A visit that has only people's ratings is no baseline for the model.
        recorded = [item for item in records if item.result.visit_input.inputs or not item.ratings]
        for record in recorded[1:]:
            first, result = recorded[0].result, record.result
            user_cells = {**record.cells, groups.column: groups.by_patient.get(result.patient, "")}
            cells: list[object] = [result.patient, first.label, result.label]
            cells += [_convert_user_cell(name, user_cells.get(name, "")) for name in user_columns]
            comparison = result.comparison
            if not first.assessment.ok:  # the baseline is then not the row's `first_visit`
                yield [*cells, "not compared, since the first visit was not rated"]
            elif not (comparison and comparison.ok):
                yield [*cells, (comparison or result.assessment).status]
            else:
                changes, acoustics = comparison.changes, comparison.acoustics
                yield [
                    *cells,
                    comparison.status,
                    " ".join(comparison.tasks),
                    *(getattr(changes.get(name), field, None) for name, field in output_fields),
                    *(getattr(acoustics.get(name), "change", None) for name in measure_names),
                    comparison.model,
                ]
