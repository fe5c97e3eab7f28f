"""Format assessments and comparisons as a plain-text table, as CSV and as JSON."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, replace
from types import MappingProxyType

from voiceqa.acoustics.measures import MEASURES
from voiceqa.data.scales import title_of
from voiceqa.inference.results import Assessment, Change, Comparison
from voiceqa.systems.model_package import ModelMetadata
from voiceqa.text import describe_tasks, escape_formula, replace_control_characters

METADATA_COLUMNS = [
    *("speech_seconds", "vowel_seconds", "snr_db"),
    *("reverberation_db", "bandwidth_hz", "clipped_fraction", "notes", "model"),
]
ACOUSTIC_COLUMNS = [*MEASURES, "acoustic_notes"]
COMPARISON_COLUMNS = ["scale", "before", "after", "change", "variation", "tasks"]
EMPTY_MAPPING: Mapping[str, str] = MappingProxyType({})
VARIATION_NOTE = """\
Variation: two takes from one sitting, recorded as these were, differ by no more than this
in 9 voices of 10. Another day or microphone adds to it, so it is a lower bound."""
JSON_ARRAY_END = "\n]\n"  # follows the last assessment


@dataclass(frozen=True)
class AssessmentColumns:
    """The columns of a CSV file or a worksheet of assessments."""

    model: ModelMetadata
    has_acoustics: bool = False
    user_columns: Sequence[str] = ()  # of a study's table; they come first

    @property
    def names(self) -> list[str]:
        scales = self.model.scales
        if self.model.classes:
            result_columns = [*scales, *self.model.outputs, "tasks"]
        else:
            bounds = [f"{scale}_{bound}" for scale in scales for bound in ("low", "high")]
            result_columns = [*scales, *bounds, "tasks", "grbas"]
        names = [*self.user_columns, "file", "status", *result_columns, *METADATA_COLUMNS]
        return names + ACOUSTIC_COLUMNS if self.has_acoustics else names

    def make_row(
        self, assessment: Assessment, user_cells: Mapping[str, str] = EMPTY_MAPPING
    ) -> list[object]:
        """Return a cell for each of `names`, with None for a missing value."""
        cells: dict[str, object] = {
            **assessment.acoustics,
            "acoustic_notes": describe_missing_measures(assessment),
            self.model.scales[0]: assessment.predicted_class or None,
            **assessment.outputs,
        }
        for scale, rating in assessment.ratings.items():
            cells |= {f"{scale}_low": rating.low, f"{scale}_high": rating.high}
        for name in ("file", "status", "grbas", *METADATA_COLUMNS):
            cells[name] = getattr(assessment, name)
        cells |= {"tasks": " ".join(assessment.tasks), "notes": "; ".join(assessment.notes)}
        cells.update(user_cells)
        return [cells.get(name) for name in self.names]


def format_assessment(
    assessment: Assessment,
    columns: AssessmentColumns,
    output_format: str,
    user_cells: Mapping[str, str] = EMPTY_MAPPING,
    *,
    is_first: bool,
) -> str:
    """Format one assessment of a list as `table`, `csv` or `json`, with a study's `user_cells`."""
    if output_format == "json":
        return f"{'[' if is_first else ','}\n{json.dumps({**user_cells, **asdict(assessment)})}"
    if output_format == "csv":
        header = format_csv_row(columns.names) if is_first else ""
        return header + format_csv_row(columns.make_row(assessment, user_cells))
    if label := ", ".join(filter(None, (user_cells.get("patient"), user_cells.get("visit")))):
        assessment = replace(assessment, file=f"{label}: {assessment.file}")
    separator = "" if is_first else "\n"
    return separator + _join_lines(list(_iter_assessment_lines(assessment, columns.model)))


def format_comparison(comparison: Comparison, model: ModelMetadata, output_format: str) -> str:
    """Format a comparison as `table`, `csv` or `json`."""
    if output_format == "json":
        return json.dumps(asdict(comparison), indent=2) + "\n"
    changes = comparison.changes | comparison.acoustics
    if output_format == "csv":
        tasks = " ".join(comparison.tasks)
        csv_rows = ([name, *astuple(change), tasks] for name, change in changes.items())
        return "".join(map(format_csv_row, [COMPARISON_COLUMNS, *csv_rows]))
    if not comparison.ok:
        return _join_lines([f"not compared: {comparison.status}"])
    rows = [["", "before", "after", "change", "variation"]]
    rows += [
        _make_change_row(name, change, model, is_measure=name in comparison.acoustics)
        for name, change in changes.items()
    ]
    heading = f"{comparison.before} to {comparison.after}, on {describe_tasks(comparison.tasks)}"
    notes = [f"  Note: {note}." for note in comparison.notes]
    return _join_lines([heading, *_align_columns(rows), *notes, "", *VARIATION_NOTE.splitlines()])


def format_csv_row(cells: Sequence[object]) -> str:
    """Format one CSV row in which no text becomes a spreadsheet formula.

    All text is quoted, since some spreadsheets also split unquoted cells at semicolons or tabs.
    """
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n", quoting=csv.QUOTE_STRINGS)
    writer.writerow(escape_formula(cell) if isinstance(cell, str) else cell for cell in cells)
    return buffer.getvalue()


def describe_rated_audio(assessment: Assessment) -> str:
    """Describe the rated duration of each task type, and the signal-to-noise ratio."""
    seconds_by_task = {"speech": assessment.speech_seconds, "vowel": assessment.vowel_seconds}
    durations = " and ".join(
        f"{seconds:.1f} s of {task}" for task, seconds in seconds_by_task.items() if seconds
    )
    return f"{durations or 'the whole recording'}, about {assessment.snr_db:.0f} dB above the noise"


def describe_conditions(assessment: Assessment) -> str:
    """Describe the estimated reverberation, bandwidth and clipping. Empty if there are none."""
    phrases = []
    if assessment.reverberation_db is not None:
        phrases.append(f"reverberation about {round(assessment.reverberation_db)} dB")
    if assessment.bandwidth_hz is not None:
        phrases.append(f"bandwidth {assessment.bandwidth_hz / 1000:.1f} kHz")
    if assessment.clipped_fraction:
        phrases.append(f"about {assessment.clipped_fraction:.0%} clipped")
    return ", ".join(phrases)


def describe_missing_measures(assessment: Assessment) -> str:
    """List the missing acoustic measures, grouped by reason. AVQI stands for its components."""
    is_avqi_missing = "avqi" in assessment.acoustic_notes
    names_by_reason: dict[str, list[str]] = defaultdict(list)
    for name, reason in assessment.acoustic_notes.items():
        if not (is_avqi_missing and name.startswith("avqi_")):
            names_by_reason[reason].append(name)
    return "; ".join(f"{', '.join(names)}: {reason}" for reason, names in names_by_reason.items())


def get_decimals(name: str, model: ModelMetadata) -> int:
    """Return the number of decimals to display for an output of `model` or an acoustic measure."""
    if name in MEASURES and name not in model.ranges:
        return MEASURES[name].decimals
    low, high = model.ranges.get(name, (0, 1))
    if high - low > 20:
        return 0
    return 1 if high - low > 1 else 2


def _get_measure_title(name: str) -> str:
    measure = MEASURES[name]
    return f"{measure.title} ({measure.unit})" if measure.unit else measure.title


def _make_change_row(
    name: str, change: Change, model: ModelMetadata, *, is_measure: bool
) -> list[str]:
    decimals = get_decimals(name, model)
    if change.variation is not None:
        variation = f"±{change.variation:.{decimals}f}"
    else:
        variation = "" if is_measure else "unknown"
    # Rounded first, so that the difference agrees with the displayed values.
    before, after = round(change.before, decimals), round(change.after, decimals)
    return [
        _get_measure_title(name) if is_measure else title_of(name),
        f"{before:.{decimals}f}",
        f"{after:.{decimals}f}",
        f"{after - before:+.{decimals}f}",
        variation,
    ]


def _iter_assessment_lines(assessment: Assessment, model: ModelMetadata) -> Iterator[str]:
    if not assessment.ok:
        yield f"{assessment.file}: not rated: {assessment.status}"
        return
    source = f"from {describe_tasks(assessment.tasks)}"
    summary = ", ".join(filter(None, (assessment.grbas, assessment.predicted_class, source)))
    yield f"{assessment.file}: {summary}"
    rows = [["", "rating", "90% interval", "scale"] if assessment.ratings else ["", "probability"]]
    rows += [[name, f"{value:.2f}"] for name, value in assessment.probabilities.items()]
    for scale, rating in assessment.ratings.items():
        decimals = get_decimals(scale, model)
        value, low, high = (f"{number:.{decimals}f}" for number in astuple(rating))
        limits = "{:g} to {:g}".format(*model.ranges[scale])
        rows.append([title_of(scale), value, f"{low} to {high}", limits])
    yield from _align_columns(rows)
    measure_rows = [
        [_get_measure_title(name), f"{measured:.{MEASURES[name].decimals}f}"]
        for name, measured in assessment.acoustics.items()
        if measured is not None
    ]
    if measure_rows:
        yield from _align_columns(measure_rows)
    if assessment.acoustic_notes:
        yield f"  Note: not measured: {describe_missing_measures(assessment)}."
    yield f"  Rated: {describe_rated_audio(assessment)}, by the model {assessment.model}."
    if conditions := describe_conditions(assessment):
        yield f"  Recording: {conditions}."
    yield from (f"  Note: {note}." for note in assessment.notes)


def _align_columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yield indented lines, with the first column aligned left and the others right."""
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        yield "  ".join(["", name.ljust(name_width), *map(str.rjust, cells, widths)]).rstrip()


def _join_lines(lines: Sequence[str]) -> str:
    """Join `lines`, without the control characters that a terminal would interpret."""
    return "".join(f"{replace_control_characters(line)}\n" for line in lines)
