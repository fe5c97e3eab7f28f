"""`voiceqa compare`: rate two visits on their shared tasks, and write the table and the report."""

import sys
from dataclasses import replace

from voiceqa.commands.run_config import RunConfig
from voiceqa.errors import VoiceqaError
from voiceqa.inference.error_isolation import describe_exception
from voiceqa.inference.inputs import VisitInput, expand_globs, make_visit_input
from voiceqa.inference.longitudinal import VisitResult
from voiceqa.reports.output_files import OutputWriter, write_output_with_checksum
from voiceqa.reports.study_html import render_patient_page
from voiceqa.reports.text import format_comparison
from voiceqa.text import get_excel_bom


def compare_visits(
    before_path: str, after_path: str, config: RunConfig, patient: str, sex: str
) -> bool:
    """Compare two files or directories, and return whether they were compared and reported.

    `patient` and `sex` fill in the report.
    """
    visits = [_resolve_visit(before_path), _resolve_visit(after_path)]
    config.check_outputs("compare", visits)
    pipeline = config.load_pipeline()
    options = replace(config.make_inference_options(visits), is_batch=False)
    comparison, assessments = pipeline.run_paired_inference(visits[0], visits[1], options)
    is_successful = comparison.ok
    if config.report and comparison.ok:
        before, after = (
            VisitResult(patient, visit.name, {"sex": sex}, visit, assessment)
            for visit, assessment in zip(visits, assessments, strict=True)
        )
        results = [replace(before, is_first=True), replace(after, comparison=comparison)]
        try:
            page = render_patient_page(pipeline.metadata, patient, results)
            write_output_with_checksum(config.report, page, "compare")
        except Exception as error:  # the comparison is still written
            print(f"{config.report} was not written: {describe_exception(error)}", file=sys.stderr)
            is_successful = False

    if not config.acoustics:  # they may have been measured for the report alone
        comparison = replace(comparison, acoustics={})
    output_format = config.resolve_output_format()
    if comparison.ok or output_format == "json" or config.output:
        text = format_comparison(comparison, pipeline.metadata, output_format)
        bom = get_excel_bom(text) if output_format == "csv" else ""
        with OutputWriter(config.output, "compare", bom) as writer:
            writer.write(text, is_result=comparison.ok)
    if not comparison.ok:
        print(f"not compared: {comparison.status}", file=sys.stderr)
    return is_successful


def _resolve_visit(pattern: str) -> VisitInput:
    matches = expand_globs([pattern])
    if len(matches) > 1:
        raise VoiceqaError(
            f"{pattern} matches {len(matches)} files; name one file, or a visit's directory"
        )
    return make_visit_input(matches)
