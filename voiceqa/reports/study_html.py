"""Render the pages on several visits, of a patient or of a study, and name their files."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase

from voiceqa.acoustics.measures import MEASURES
from voiceqa.data.scales import CAPEV, GRBAS
from voiceqa.data.tables.study import StudyVisit
from voiceqa.files import hash_values
from voiceqa.inference.longitudinal import VisitResult
from voiceqa.reports.html import list_shared_scales, render_page
from voiceqa.reports.study.agreement import AgreementRow
from voiceqa.reports.study.analysis import StudyAnalysis
from voiceqa.reports.study.charts import make_bland_altman_charts, make_outcome_charts
from voiceqa.systems.model_package import ModelMetadata

INDEX_FILENAME = "index.html"
_MAX_AXIS_CHARACTERS = 27  # that fit below a plot
_PAGE_FILENAME = re.compile(r"(patient|visit)-.+-[0-9a-f]{6}(-\d+)?\.html")  # or its fallback


@dataclass(frozen=True)
class _TrendVisit:
    """One visit on a patient's page."""

    key: str  # labels it in the plots; a letter, because a number would read as "Visit 2"
    result: VisitResult
    own_ratings: Mapping[str, float]  # the examiner's, by scale
    url: str


def render_patient_page(
    model: ModelMetadata,
    patient: str,
    visit_results: Sequence[VisitResult],
    *,
    own_ratings: Sequence[Mapping[str, float]] | None = None,
    is_linked: bool = False,
) -> str:
    """Return a page of each scale over a patient's visits, with no verdict on the change.

    Args:
        model: The one that rated `visit_results`.
        patient: The patient's name.
        visit_results: In chronological order.
        own_ratings: For each of `visit_results`, the examiner's ratings by scale.
        is_linked: Whether to link to the study's index and to the visits' pages.
    """
    measured_names = {
        name
        for result in visit_results
        for name, value in result.assessment.acoustics.items()
        if value is not None and not name.startswith("avqi_")
    }
    visits = [
        _TrendVisit(
            _format_key(index),
            result,
            own_ratings[index] if own_ratings else {},
            make_visit_filename(patient, result.label) if is_linked else "",
        )
        for index, result in enumerate(visit_results)
    ]
    examiner_scales = [
        scale for scale in GRBAS | CAPEV if any(scale in visit.own_ratings for visit in visits)
    ]
    return render_page(
        "patient.html",
        model,
        next(filter(None, (result.metadata.get("sex") for result in visit_results)), ""),
        patient=patient,
        visits=visits,
        examiner_scales=examiner_scales,
        shared_scales=[scale for scale in list_shared_scales(model) if scale in examiner_scales],
        measure_names=[name for name in MEASURES if name in measured_names],
        index_url=INDEX_FILENAME if is_linked else "",
    )


def _format_key(index: int) -> str:
    """Map 0, 1, ..., 25, 26 to A, B, ..., Z, AA."""
    quotient, remainder = divmod(index, len(ascii_uppercase))
    return (_format_key(quotient - 1) if quotient else "") + ascii_uppercase[remainder]


def render_index_page(model: ModelMetadata, study_name: str, analysis: StudyAnalysis) -> str:
    """Return a page of a study's statistics, which links to every patient and visit."""
    labels = analysis.timepoints.names
    if len(labels) * max(map(len, labels)) > _MAX_AXIS_CHARACTERS:
        labels = [_format_key(index) for index in range(len(labels))]
    return render_page(
        "index.html",
        model,
        study_name=study_name,
        analysis=analysis,
        outcome_charts=list(make_outcome_charts(analysis, model)),
        timepoint_labels=labels,
        agreement_charts=list(make_bland_altman_charts(analysis.agreement, model)),
        make_patient_filename=make_patient_filename,
        make_visit_filename=make_visit_filename,
    )


def render_agreement_page(model: ModelMetadata, rows: Sequence[AgreementRow]) -> str:
    """Return a page of the model's agreement with a clinic's own ratings."""
    charts = list(make_bland_altman_charts(rows, model))
    return render_page("agreement.html", model, rows=rows, agreement_charts=charts)


def list_page_filenames(visits: Sequence[StudyVisit]) -> list[str]:
    """List the file names of all pages of a study."""
    filenames = {make_patient_filename(visit.patient) for visit in visits}
    filenames |= {make_visit_filename(visit.patient, visit.visit) for visit in visits}
    return [INDEX_FILENAME, *sorted(filenames)]


def find_stale_pages(directory: Path, visits: Sequence[StudyVisit]) -> list[Path]:
    """Find the patient and visit pages in `directory` that are not among those of `visits`."""
    expected_names = set(list_page_filenames(visits))
    return sorted(
        path
        for path in directory.iterdir()
        if _PAGE_FILENAME.fullmatch(path.name) and path.name not in expected_names
    )


def make_patient_filename(patient: str) -> str:
    return _make_filename("patient", patient)


def make_visit_filename(patient: str, visit: str) -> str:
    return _make_filename("visit", patient, visit)


def _make_filename(prefix: str, *names: str) -> str:
    """The slugs prevent path traversal, and the hash separates `names` with equal slugs."""
    slugs = (re.sub(r"[^A-Za-z0-9]+", "_", name)[:30] for name in names)
    return f"{prefix}-{'-'.join(slugs)}-{hash_values(names)[:6]}.html"
