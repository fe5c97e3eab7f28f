"""`voiceqa segment`: write each recording's segments as a table, as CSV or as a TextGrid."""

import sys
from collections.abc import Sequence
from pathlib import Path

from voiceqa.audio.io import SAMPLE_RATE
from voiceqa.data.segment_io import SEGMENT_COLUMNS, SegmentAnnotations, format_textgrid
from voiceqa.data.task_labels import parse_task_option
from voiceqa.errors import UnusableAudio, VoiceqaError
from voiceqa.inference.error_isolation import isolate_errors
from voiceqa.inference.inputs import VisitInput, find_visits, read_segmentation_inputs
from voiceqa.inference.task_selection import segment_with_tasks
from voiceqa.parallel import limit_blas_threads
from voiceqa.reports.output_files import OutputWriter, require_not_input, require_replaceable
from voiceqa.reports.text import format_csv_row
from voiceqa.segmentation.types import SegmentedRecording
from voiceqa.text import get_excel_bom, replace_control_characters


def segment_files(
    paths: Sequence[str],
    channel: int | None,
    output_path: Path | None,
    output_format: str | None,
    *,
    task: str | None,
    overwrite: bool,
) -> bool:
    """Segment each recording by itself, and return whether all could be read.

    `output_format` is `table`, `csv` or `textgrid`, or None to follow `output_path`'s suffix.
    """
    declared_task = parse_task_option(task)
    suffix = output_path.suffix.lower()[1:] if output_path else ""
    if suffix in ("json", "xlsx", "html"):
        raise VoiceqaError(f"segment writes no .{suffix}; give --output a .csv, .TextGrid or .txt")
    output_format = output_format or (suffix if suffix in ("csv", "textgrid") else "table")
    visits = find_visits(paths, together=False)
    if output_format == "textgrid" and len(visits) > 1:
        raise VoiceqaError("a TextGrid is for one recording; for several, use --format csv")
    require_not_input(output_path, visits)
    require_replaceable(output_path, "segment", overwrite=overwrite)

    is_csv = output_format == "csv"
    bom = get_excel_bom("".join(visit.name for visit in visits)) if is_csv else ""
    is_successful = True
    with OutputWriter(output_path, "segment", bom) as writer, limit_blas_threads():
        writer.write(format_csv_row(SEGMENT_COLUMNS) if is_csv else "", is_result=False)
        for visit in visits:
            try:
                text = _segment_recording(visit, channel, declared_task, output_format)
            except UnusableAudio as error:
                _print_message(f"error: {visit.name}: {error}")
                is_successful = False
                continue
            if text:
                writer.write(text)
    return is_successful


@isolate_errors()
def _segment_recording(
    visit: VisitInput, channel: int | None, task: str, output_format: str
) -> str:
    """Print the notes on one recording, and return its formatted segments."""
    inputs = read_segmentation_inputs(visit, None, channel, SegmentAnnotations())
    segmentation = segment_with_tasks(inputs, task, named_vowels={})
    (recording,) = segmentation.recordings
    if recording.segments:
        notes = [*segmentation.notes, segmentation.rejection]
    else:
        notes = ["no vowel or speech found"]
    for note in filter(None, notes):
        _print_message(f"{visit.name}: {note}")
    return _format_segments(recording, output_format)


def _format_segments(recording: SegmentedRecording, output_format: str) -> str:
    if output_format == "textgrid":
        return format_textgrid(recording, len(recording.waveform) / SAMPLE_RATE)
    if output_format == "csv":
        return "".join(
            format_csv_row([recording.name, segment.task, segment.start, segment.end])
            for segment in recording.segments
        )
    lines = [
        f"  {segment.task:7}{segment.start:7.2f} to {segment.end:6.2f} s\n"
        for segment in recording.segments
    ]
    return f"{replace_control_characters(recording.name)}\n{''.join(lines)}" if lines else ""


def _print_message(message: str) -> None:
    print(replace_control_characters(message), file=sys.stderr)
