"""Write the HTML pages of `voiceqa assess --report`. A page that fails loses no rating."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from voiceqa.data.tables.study import StudyVisit
from voiceqa.errors import VoiceqaError
from voiceqa.inference.error_isolation import describe_exception
from voiceqa.inference.inputs import VisitInput
from voiceqa.inference.pipeline import InferenceOptions, InferencePipeline, InferenceResult
from voiceqa.inference.results import Assessment
from voiceqa.reports.html import render_visit_page
from voiceqa.reports.output_files import OutputWriter, write_output_with_checksum
from voiceqa.reports.study.analysis import StudyAnalysis
from voiceqa.reports.study_html import (
    INDEX_FILENAME,
    find_stale_pages,
    list_page_filenames,
    make_patient_filename,
    make_visit_filename,
    render_index_page,
    render_patient_page,
)
from voiceqa.reports.text import EMPTY_MAPPING
from voiceqa.text import replace_control_characters

log = logging.getLogger(__name__)

AUDIO_NOTICE = "To pass it on without, write it again with --no_audio."


class ReportWriter:
    """Rates visits and writes their pages. `write_visit_page` is thread-safe."""

    def __init__(
        self, pipeline: InferencePipeline, options: InferenceOptions, *, include_audio: bool
    ) -> None:
        self.pipeline = pipeline
        self.options = options
        self.include_audio = include_audio
        self.has_errors = False

    def write_visit_page(
        self,
        path: Path,
        visit: VisitInput,
        visit_metadata: Mapping[str, str],
        links: Mapping[str, str] = EMPTY_MAPPING,
    ) -> Assessment:
        """Rate `visit`, write its page, and return its assessment, with a note if the page failed.

        A page with `links` belongs to a study, whose index links back to it. So it replaces an
        earlier run's page even if the visit wasn't rated, or if rendering failed.
        """

        def render_page(inference_result: InferenceResult, error_heading: str) -> str:
            return render_visit_page(
                self.pipeline,
                inference_result,
                visit_metadata,
                AUDIO_NOTICE if self.include_audio else None,
                recording_names=[Path(item.display_name).name for item in visit.inputs],
                links=links,
                error_heading=error_heading,
            )

        result = self.pipeline.run_inference(visit, self.options)
        assessment = result.assessment
        try:
            try:
                page = render_page(result, "Not rated")
                has_ratings = assessment.ok
            except Exception as error:
                has_ratings = False
                assessment = self._add_error_note(assessment, path, error)
                placeholder = Assessment(assessment.file, assessment.notes[-1])
                page = render_page(InferenceResult(placeholder, None), "No report")
            with OutputWriter(path, "assess") as writer:
                writer.write(page, is_result=has_ratings or bool(links))
        except Exception as error:
            return self._add_error_note(result.assessment, path, error)
        return assessment

    def _add_error_note(self, assessment: Assessment, path: Path, error: Exception) -> Assessment:
        self._log_error(f"The report {path} failed", error)
        note = f"the report failed: {describe_exception(error)}"
        return replace(assessment, notes=(*assessment.notes, note))

    def _log_error(self, message: str, error: Exception) -> None:
        self.has_errors = True
        log.warning("%s: %s", replace_control_characters(message), describe_exception(error))


class StudyReportWriter(ReportWriter):
    """Writes a study's pages into `directory`, which it creates."""

    def __init__(
        self,
        pipeline: InferencePipeline,
        options: InferenceOptions,
        directory: Path,
        study_visits: Sequence[StudyVisit],
        *,
        include_audio: bool,
    ) -> None:
        super().__init__(pipeline, options, include_audio=include_audio)
        if directory.is_file() or directory.suffix.lower() in (".html", ".htm"):
            raise VoiceqaError(f"with --visits, --report must name a directory, got {directory}")
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.study_visits = study_visits
        self.page_paths = [directory / name for name in list_page_filenames(study_visits)]
        # Listed first, so that no page that this run writes under a fallback name is among them.
        self._stale_pages = find_stale_pages(directory, study_visits)

    def check_stale_pages(self, *, overwrite: bool) -> None:
        """Refuse pages of other visits, whose names and audio would be shared unnoticed."""
        if self._stale_pages and not overwrite:
            raise VoiceqaError(
                f"{self.directory} holds pages that are not of this table's visits, such as "
                f"{self._stale_pages[0].name}; name another directory, or add --overwrite to "
                "delete them"
            )

    def write_visit_pages(self, visits: Sequence[VisitInput]) -> Iterator[Assessment]:
        """Rate `visits`, which match `study_visits`, and write each page as it is rated."""
        # By identity, since two visits without a recording are equal.
        study_visit_by_id = dict(zip(map(id, visits), self.study_visits, strict=True))

        def write_page(visit: VisitInput) -> Assessment:
            study_visit = study_visit_by_id[id(visit)]
            return self.write_visit_page(
                self.directory / make_visit_filename(study_visit.patient, study_visit.visit),
                visit,
                study_visit.metadata | {"patient": study_visit.patient, "visit": study_visit.visit},
                {
                    "All patients": INDEX_FILENAME,
                    "This patient": make_patient_filename(study_visit.patient),
                },
            )

        return self.pipeline.map_visits(write_page, visits)

    def write_summary_pages(self, study_name: str, analysis: StudyAnalysis) -> None:
        """Write each patient's page and the index, and delete the stale pages."""
        model = self.pipeline.metadata
        for records in analysis.records_by_patient:
            results = [record.result for record in records]
            path = self.directory / make_patient_filename(results[0].patient)
            try:
                page = render_patient_page(model, results[0].patient, results, is_linked=True)
                write_output_with_checksum(path, page, "assess")
            except Exception as error:
                self._log_error(f"{path} was not written", error)
        page = render_index_page(model, study_name, analysis)
        index_path = write_output_with_checksum(self.directory / INDEX_FILENAME, page, "assess")
        for path in self._stale_pages:
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                self._log_error(f"{path} is not of this study, and could not be deleted", error)
        audio_note = " The visits' pages hold the audio; --no_audio leaves it out."
        log.info("Open %s.%s", index_path, audio_note if self.include_audio else "")
