"""`voiceqa assess`: rate files, and write the table, the workbook and the report.

The HTML modules are imported on demand, since their imports would lengthen every start-up.
"""

import logging
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from voiceqa.commands.run_config import RunConfig
from voiceqa.errors import VoiceqaError, list_problems
from voiceqa.inference.inputs import (
    VisitInput,
    find_visits,
)
from voiceqa.inference.results import Assessment
from voiceqa.reports.output_files import (
    OutputWriter,
    log_unchanged_output,
    write_output_with_checksum,
)
from voiceqa.reports.text import JSON_ARRAY_END, AssessmentColumns, format_assessment
from voiceqa.text import get_excel_bom, replace_control_characters

if TYPE_CHECKING:
    from voiceqa.reports.study.analysis import StudyAnalysis

log = logging.getLogger(__name__)

type AssessmentRow = tuple[Assessment, Mapping[str, str]]  # with the cells of the study's table


def assess_files(
    paths: Sequence[str], config: RunConfig, visit_metadata: Mapping[str, str], *, together: bool
) -> bool:
    """Rate the visits that `find_visits` finds, and return whether all were rated and reported.

    `visit_metadata` fills in the header of the report.
    """
    visits = find_visits(paths, together=together)
    if config.report and len(visits) > 1:
        raise VoiceqaError(
            "--report is for one visit; give one file, add --together, or list a study in --visits"
        )
    config.check_outputs("assess", visits)
    pipeline = config.load_pipeline()
    options = config.make_inference_options(visits)
    has_report_errors = False
    if config.report:
        from voiceqa.reports.report_writer import ReportWriter

        writer = ReportWriter(pipeline, options, include_audio=not config.no_audio)
        assessments = iter([writer.write_visit_page(config.report, visits[0], visit_metadata)])
        has_report_errors = writer.has_errors
    else:
        assessments = pipeline.assess_visits(visits, options)
    columns = AssessmentColumns(pipeline.metadata, has_acoustics=config.acoustics)
    rows = collect_rows(assessments, visits, [{}] * len(visits), columns, config)
    write_workbook(rows, None, columns, config)
    return log_failures(rows, config, is_study=False) == 0 and not has_report_errors


def collect_rows(
    assessments: Iterator[Assessment],
    visits: Sequence[VisitInput],
    user_cells: Sequence[Mapping[str, str]],
    columns: AssessmentColumns,
    config: RunConfig,
) -> list[AssessmentRow]:
    """Consume `assessments`. Unless the output is a workbook, write each as soon as it arrives."""
    rows = zip(_show_progress(assessments, len(visits), config), user_cells, strict=True)
    output_format = config.resolve_output_format()
    if output_format == "xlsx":
        return list(rows)
    # The byte order mark precedes the first row, so it is decided from all names in advance.
    names = [*columns.names, *columns.model.classes, columns.model.name]
    names += [audio_input.display_name for visit in visits for audio_input in visit.inputs]
    names += [cell for cells in user_cells for cell in cells.values()]
    bom = get_excel_bom("".join(names)) if output_format == "csv" else ""
    trailer = JSON_ARRAY_END if output_format == "json" else ""
    written_rows: list[AssessmentRow] = []
    with OutputWriter(config.output, "assess", bom, trailer) as writer:
        for assessment, cells in rows:
            displayed = assessment
            if not config.acoustics:  # they may have been measured for the report alone
                displayed = replace(assessment, acoustics={}, acoustic_notes={})
            text = format_assessment(
                displayed, columns, output_format, cells, is_first=not written_rows
            )
            writer.write(text, is_result=assessment.ok)
            written_rows.append((assessment, cells))
    return written_rows


def _show_progress(
    assessments: Iterator[Assessment], visit_count: int, config: RunConfig
) -> Iterable[Assessment]:
    # Results that are printed to the terminal show the progress themselves.
    if visit_count > 1 and sys.stderr.isatty() and (config.output or not sys.stdout.isatty()):
        from tqdm import tqdm

        return tqdm(assessments, total=visit_count, unit="visit", leave=False)
    return assessments


def write_workbook(
    rows: Sequence[AssessmentRow],
    analysis: "StudyAnalysis | None",
    columns: AssessmentColumns,
    config: RunConfig,
) -> None:
    """Write `config.output` if it is a workbook."""
    if config.output is None or config.resolve_output_format() != "xlsx":
        return
    if config.output.exists() and not any(assessment.ok for assessment, _ in rows):
        log_unchanged_output(config.output)
        return
    from voiceqa.reports.workbook import format_workbook

    content = format_workbook(columns, rows, analysis)
    write_output_with_checksum(config.output, content, "assess")


def log_failures(rows: Sequence[AssessmentRow], config: RunConfig, *, is_study: bool) -> int:
    """Summarise the visits that weren't rated, and return their count."""
    failures = [
        replace_control_characters(f"{assessment.file}: {assessment.status}")
        for assessment, _ in rows
        if not assessment.ok
    ]
    if failures and config.output and (is_study or len(failures) == len(rows)):
        log.warning("%s", list_problems(f"Not rated ({len(failures)} of {len(rows)})", failures))
    elif failures and len(rows) > 1:
        log.warning("%d of %d could not be rated; each row says why", len(failures), len(rows))
    return len(failures)
