"""`voiceqa assess --visits`: rate a study, and write its table, workbook and pages."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from voiceqa.commands.assess import AssessmentRow, collect_rows, log_failures, write_workbook
from voiceqa.commands.run_config import RunConfig
from voiceqa.commands.study_ratings import average_trials, get_rater_limits, join_ratings
from voiceqa.data.tables.schema import SchemaOverrides
from voiceqa.data.tables.study import Study, StudyVisit, read_study
from voiceqa.data.task_labels import find_named_vowels
from voiceqa.errors import VoiceqaError
from voiceqa.inference.inputs import (
    AudioInput,
    VisitInput,
    list_recording_paths,
    make_visit_input,
)
from voiceqa.inference.longitudinal import VisitResult, compare_with_first_visit
from voiceqa.inference.pipeline import InferenceOptions, InferencePipeline
from voiceqa.reports.study.analysis import StudyAnalysis, analyse_study
from voiceqa.reports.study.design import Groups, VisitRecord, read_groups
from voiceqa.reports.text import AssessmentColumns


def assess_study(
    table_path: Path,
    audio_directory: Path | None,
    overrides: SchemaOverrides,
    config: RunConfig,
    *,
    group_option: str | None = None,
    ratings_path: Path | None = None,
) -> bool:
    """Rate the visits of a study's table, and return whether all were rated and reported.

    `group_option` and `ratings_path` are the values of `--group` and `--ratings`.
    """
    has_statistics = config.report or config.resolve_output_format() == "xlsx"
    if (group_option or ratings_path) and not has_statistics:
        raise VoiceqaError(
            "--group and --ratings are for a study's statistics; add --output FILE.xlsx or --report"
        )
    pipeline = config.load_pipeline()
    reserved_columns = AssessmentColumns(pipeline.metadata, has_acoustics=True).names
    study = read_study(table_path, audio_directory, reserved_columns, overrides)
    visits = [_make_study_input(visit) for visit in study.visits]
    groups = read_groups(study, group_option) if group_option else Groups()
    if ratings_path:
        study = join_ratings(study, ratings_path, pipeline.metadata.scales)
    for path in filter(None, (table_path, ratings_path)):
        if config.output and config.output.exists() and config.output.samefile(path):
            raise VoiceqaError(f"{config.output} is the study's own table; name another file")
    named_vowels = find_named_vowels(list_recording_paths(visits))
    options = replace(config.make_inference_options(visits), named_vowels=named_vowels)
    writer = None
    if config.report:
        from voiceqa.reports.report_writer import StudyReportWriter

        writer = StudyReportWriter(
            pipeline, options, config.report, study.visits, include_audio=not config.no_audio
        )
        writer.check_stale_pages(overwrite=config.overwrite)
    config.check_outputs("assess", visits, writer.page_paths if writer else None)

    assessments = (
        writer.write_visit_pages(visits) if writer else pipeline.assess_visits(visits, options)
    )
    columns = AssessmentColumns(
        pipeline.metadata, has_acoustics=config.acoustics, user_columns=study.columns
    )
    user_cells = [visit.cells for visit in study.visits]
    rows = collect_rows(assessments, visits, user_cells, columns, config)
    if has_statistics:
        analysis = _analyse_results(pipeline, options, study, groups, visits, rows)
        write_workbook(rows, analysis, columns, config)
        if writer:
            writer.write_summary_pages(table_path.name, analysis)
    return log_failures(rows, config, is_study=True) == 0 and not (writer and writer.has_errors)


def _make_study_input(visit: StudyVisit) -> VisitInput:
    inputs = [AudioInput(file, file, visit.get_task(file)) for file in visit.files]
    return replace(make_visit_input(inputs), rejection=visit.rejection)


def _analyse_results(
    pipeline: InferencePipeline,
    options: InferenceOptions,
    study: Study,
    groups: Groups,
    visits: Sequence[VisitInput],
    rows: Sequence[AssessmentRow],
) -> StudyAnalysis:
    results = [
        VisitResult(study_visit.patient, study_visit.visit, study_visit.metadata, visit, assessment)
        for study_visit, visit, (assessment, _) in zip(study.visits, visits, rows, strict=True)
    ]
    compare_visits = partial(compare_with_first_visit, pipeline, options=options)
    limits = get_rater_limits(study)
    records_by_patient = []
    for indices in study.visit_indices_by_patient.values():
        study_visits = [study.visits[index] for index in indices]
        compared = compare_visits([results[index] for index in indices])
        records_by_patient.append(
            [
                VisitRecord(result, visit.cells, average_trials(visit, limits))
                for result, visit in zip(compared, study_visits, strict=True)
            ]
        )
    return analyse_study(records_by_patient, groups, limits, pipeline.metadata, compare_visits)
