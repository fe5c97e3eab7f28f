"""Routes for the printable HTML reports and the study workbook."""

import io

from flask import Blueprint, Response, request, send_file

from voiceqa.acoustics.measures import has_praat
from voiceqa.inference.longitudinal import VisitResult
from voiceqa.reports.html import render_visit_page
from voiceqa.reports.study.analysis import analyse_agreement, analyse_study
from voiceqa.reports.study.design import Groups, VisitRecord
from voiceqa.reports.study_html import render_agreement_page, render_patient_page
from voiceqa.reports.text import AssessmentColumns
from voiceqa.reports.workbook import format_workbook
from voiceqa.text import normalise
from voiceqa.web.csv_export import STUDY_COLUMNS
from voiceqa.web.models import EXAMINER_SCALES, Visit, list_examiner_scales
from voiceqa.web.routes.context import get_service

blueprint = Blueprint("reports", __name__)

AUDIO_NOTICE = "The visit's screen also offers this report without it."
# The workbook's header for each study column. Its own `notes` column holds the model's notes.
_WORKBOOK_HEADERS = {column: column for column in STUDY_COLUMNS} | {"notes": "table_notes"}


@blueprint.get("/visits/<visit_id>/report.html")
def render_visit_report(visit_id: str) -> str:
    service = get_service()
    visit = service.repository.get_visit(visit_id)
    return render_visit_page(
        service.pipeline,
        service.run_inference(visit, acoustics=has_praat()),
        service.get_visit_metadata(visit),
        None if "no_audio" in request.args else AUDIO_NOTICE,
        recording_names=[recording.name for recording in visit.included_recordings],
        own_ratings=visit.own_ratings,
    )


@blueprint.get("/patients/<patient_id>/report.html")
def render_patient_report(patient_id: str) -> str:
    service = get_service()
    patient = service.repository.get_patient(patient_id)
    visits = [visit for visit in service.repository.list_visits(patient) if visit.has_results]
    (results,) = service.compute_longitudinal_results(
        [visits], acoustics=_should_measure_acoustics()
    )
    own_ratings = [visit.own_ratings for visit in visits]
    return render_patient_page(
        service.pipeline.metadata, patient.name, results, own_ratings=own_ratings
    )


@blueprint.get("/agreement.html")
def render_agreement_report() -> str:
    model = get_service().pipeline.metadata
    # Only the patients whom the examiner rated need the model's ratings.
    visits_by_patient = _list_reported_visits()
    examined = [visits for visits in visits_by_patient if any(item.own_ratings for item in visits)]
    records_by_patient = _make_records(examined, acoustics=False)
    return render_agreement_page(
        model, analyse_agreement(records_by_patient, EXAMINER_SCALES, model)
    )


@blueprint.get("/study.xlsx")
def send_workbook() -> Response:
    service = get_service()
    model = service.pipeline.metadata
    acoustics = _should_measure_acoustics()
    visits_by_patient = _list_reported_visits()
    all_visits = [visit for visits in visits_by_patient for visit in visits]
    records_by_patient = _make_records(visits_by_patient, acoustics=acoustics)
    analysis = analyse_study(
        records_by_patient, Groups(), EXAMINER_SCALES, model, service.make_comparer(all_visits)
    )
    rows = [(item.result.assessment, item.cells) for items in records_by_patient for item in items]
    examiner_columns = [f"examiner_{scale}" for scale in list_examiner_scales(all_visits)]
    columns = AssessmentColumns(model, acoustics, [*_WORKBOOK_HEADERS.values(), *examiner_columns])
    xlsx_bytes = format_workbook(columns, rows, analysis)
    return send_file(io.BytesIO(xlsx_bytes), as_attachment=True, download_name="study.xlsx")


def _list_reported_visits() -> list[list[Visit]]:
    """List the visits that have results, for each patient who has any."""
    return [
        reported
        for _, visits in get_service().repository.list_patients_with_visits()
        if (reported := [visit for visit in visits if visit.has_results])
    ]


def _make_records(
    visits_by_patient: list[list[Visit]], *, acoustics: bool
) -> list[list[VisitRecord]]:
    results_by_patient = get_service().compute_longitudinal_results(
        visits_by_patient, acoustics=acoustics
    )
    return [
        list(map(_make_record, visits, results))
        for visits, results in zip(visits_by_patient, results_by_patient, strict=True)
    ]


def _make_record(visit: Visit, result: VisitResult) -> VisitRecord:
    cells = {_WORKBOOK_HEADERS[column]: cell for column, cell in result.metadata.items()}
    cells |= {f"examiner_{scale}": f"{value:.12g}" for scale, value in visit.own_ratings.items()}
    rater = normalise(visit.examiner) or "(no name)"
    ratings = {scale: {rater: value} for scale, value in visit.own_ratings.items()}
    return VisitRecord(result, cells, ratings)


def _should_measure_acoustics() -> bool:
    return has_praat() and "acoustics" in request.args
