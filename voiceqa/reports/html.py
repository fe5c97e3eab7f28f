"""Render self-contained HTML pages from templates/: shared formatting, and a visit's report."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cache
from itertools import accumulate
from typing import Any

import jinja2
import numpy as np

from voiceqa import __version__
from voiceqa.acoustics.measures import AVQI_THRESHOLD, MEASURES
from voiceqa.audio.io import SAMPLE_RATE
from voiceqa.data.scales import CAPEV, GRBAS, title_of
from voiceqa.data.tables.column_roles import parse_sex
from voiceqa.inference.pipeline import InferencePipeline, InferenceResult
from voiceqa.inference.results import Assessment, Change
from voiceqa.reports import plots
from voiceqa.reports.study import charts
from voiceqa.reports.study.agreement import ALL_RATERS
from voiceqa.reports.text import (
    EMPTY_MAPPING,
    describe_conditions,
    describe_rated_audio,
    get_decimals,
)
from voiceqa.segmentation.types import Segment, SegmentationResult
from voiceqa.systems.model_package import ModelMetadata
from voiceqa.text import describe_tasks, replace_control_characters

MAX_TIMELINE_CHUNKS = 60  # that are rated individually
MAX_EMBEDDED_AUDIO_SECONDS = 180
MAX_TICK_COUNT = 12
TICK_INTERVALS_SECONDS = (0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600)
HISTOGRAM_BINS = 12
LOW_SNR_THRESHOLD_DB = 22  # a lower signal-to-noise ratio gets a warning
HEADER_FIELDS = ("patient", "visit", "date", "examiner", "notes", "sex")


@dataclass(frozen=True)
class ScaleFormatter:
    """Formats a model's outputs and the acoustic measures for one patient's page."""

    model: ModelMetadata
    sex: str = ""  # as the user typed it

    def format_value(self, value: float, name: str, sign: str = "") -> str:
        """Format `value` with the decimals of `name`. `sign` is as in a format specification."""
        decimals = get_decimals(name, self.model)
        return f"{round(value, decimals) + 0.0:{sign}.{decimals}f}"

    def format_change(self, change: Change, name: str) -> str:
        """Format the difference of the rounded values, so that it agrees with those displayed."""
        decimals = get_decimals(name, self.model)
        difference = round(change.after, decimals) - round(change.before, decimals)
        return self.format_value(difference, name, "+")

    def get_limits(self, name: str) -> tuple[float, float]:
        """Return the minimum and the maximum of a scale, or of a probability."""
        return self.model.ranges.get(name, (0, 1))

    def to_percent(self, value: float, name: str) -> float:
        """Map `value` from the limits of `name` to [0, 100], with clipping."""
        low, high = self.get_limits(name)
        return round(min(100, max(0, 100 * (value - low) / (high - low))), 2)

    def get_reference_bounds(self, name: str) -> tuple[float, float] | None:
        """Return the smallest interval that contains the reference ranges, if there are any."""
        bounds = [bound for pair in self._get_reference_ranges(name).values() for bound in pair]
        return (min(bounds), max(bounds)) if bounds else None

    def format_reference_ranges(self, name: str) -> str:
        """Format the reference ranges, as in "F 160 to 250, M 85 to 150"."""
        texts = []
        for sex, bounds in self._get_reference_ranges(name).items():
            interval = " to ".join(self.format_value(bound, name) for bound in bounds)
            texts.append(interval if sex == "all" else f"{sex} {interval}")
        return ", ".join(texts)

    def _get_reference_ranges(self, name: str) -> dict[str, tuple[float, float]]:
        """Return the range for the patient's sex if there is one, or else all ranges."""
        ranges = self.model.typical.ranges.get(name, {}) if self.model.typical else {}
        sex = parse_sex(self.sex)
        return {sex: ranges[sex]} if sex in ranges else ranges


def list_shared_scales(model: ModelMetadata) -> list[str]:
    """List the scales that an examiner and `model` both rate, over the same range."""
    return [
        scale
        for scale, limits in (GRBAS | CAPEV).items()
        if scale in model.outputs and model.ranges.get(scale) == limits
    ]


def render_page(template_name: str, model: ModelMetadata, sex: str = "", **context: Any) -> str:
    """Render a template, with users' text escaped."""
    return (
        _create_environment()
        .get_template(template_name)
        .render(
            model=model,
            reference=model.typical,
            formatter=ScaleFormatter(model, sex),
            version=__version__,
            today=date.today(),
            **context,
        )
    )


@cache
def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("voiceqa.reports", "templates"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: replace_control_characters(value) if type(value) is str else value,
    )
    environment.globals |= {
        "get_title": title_of,
        "describe_tasks": describe_tasks,
        "EXAMINER_SCALES": GRBAS | CAPEV,
        "MEASURES": MEASURES,
        "AVQI_THRESHOLD": AVQI_THRESHOLD,
        "isfinite": math.isfinite,
        "get_statistic_decimals": charts.get_statistic_decimals,
        "ALL_RATERS": ALL_RATERS,
        "PLOT_WIDTH": charts.WIDTH,
        "PLOT_HEIGHT": charts.HEIGHT,
    }
    return environment


def render_visit_page(
    pipeline: InferencePipeline,
    inference_result: InferenceResult,
    visit_metadata: Mapping[str, str],
    audio_notice: str | None,
    *,
    recording_names: Sequence[str],
    own_ratings: Mapping[str, float] | None = None,
    links: Mapping[str, str] = EMPTY_MAPPING,
    error_heading: str = "Not rated",
) -> str:
    """Return a visit's report as HTML.

    Args:
        pipeline: The one that produced `inference_result`.
        inference_result: If the visit wasn't rated, the page gives the reason.
        visit_metadata: Any of `HEADER_FIELDS`.
        audio_notice: Tells the reader how to get the page without its embedded audio. None embeds
            no audio.
        recording_names: Shown in the header.
        own_ratings: The examiner's ratings, by scale. They are shown even without the model's.
        links: URLs, by link text.
        error_heading: The heading above the reason.
    """
    assessment, segmentation = inference_result.assessment, inference_result.segmentation
    context = {}
    if segmentation:
        context = {
            **_make_timeline_context(pipeline, segmentation, has_audio=audio_notice is not None),
            **_make_histogram_context(pipeline.metadata, assessment),
            **_make_quality_context(assessment, segmentation),
        }
    return render_page(
        "visit.html",
        pipeline.metadata,
        visit_metadata.get("sex", ""),
        assessment=assessment,
        recording_names=recording_names,
        header={name: visit_metadata.get(name, "") for name in HEADER_FIELDS},
        examiner_ratings=own_ratings or {},
        shared_scales=list_shared_scales(pipeline.metadata) if assessment.ratings else [],
        links=links,
        error_heading=error_heading,
        audio_notice=audio_notice,
        **context,
    )


def _make_timeline_context(
    pipeline: InferencePipeline, segmentation: SegmentationResult, *, has_audio: bool
) -> dict[str, Any]:
    """The time axis is that of the concatenated recordings."""
    waveforms = [recording.waveform for recording in segmentation.recordings]
    durations = (len(waveform) / SAMPLE_RATE for waveform in waveforms)
    *offsets, total_seconds = accumulate(durations, initial=0.0)
    waveform = waveforms[0] if len(waveforms) == 1 else np.concatenate(waveforms)
    tick_interval = next(
        seconds for seconds in TICK_INTERVALS_SECONDS if total_seconds / seconds <= MAX_TICK_COUNT
    )
    audio_uri = None
    if has_audio:
        excerpt = waveform[: MAX_EMBEDDED_AUDIO_SECONDS * SAMPLE_RATE]
        audio_uri = plots.to_data_uri("audio/flac", plots.encode_audio(excerpt, "FLAC"))
    return {
        "total_seconds": total_seconds,
        "ticks": np.arange(0, total_seconds, tick_interval).tolist(),
        "waveform_points": plots.render_waveform_polygon(waveform),
        "spectrogram_uri": plots.to_data_uri("image/png", plots.render_spectrogram_png(waveform)),
        "audio_uri": audio_uri,
        "max_audio_seconds": MAX_EMBEDDED_AUDIO_SECONDS,
        "max_frequency_khz": plots.MAX_FREQUENCY_HZ // 1000,
        "segments": _list_timeline_segments(segmentation, offsets),
        "chunk_ratings": list(_rate_chunks(pipeline, segmentation, offsets)),
    }


def _list_timeline_segments(
    segmentation: SegmentationResult, offsets: list[float]
) -> list[Segment]:
    """Return the retained segments and then the excluded ones, shifted by `offsets` in seconds."""
    retained: list[Segment] = []
    excluded: list[Segment] = []
    for offset, recording in zip(offsets, segmentation.recordings, strict=True):
        retained += [segment.shift(offset) for segment in recording.segments]
        excluded += [
            replace(candidate.segment.shift(offset), task="left out")
            for candidate in recording.excluded_candidates
        ]
    return retained + excluded


def _rate_chunks(
    pipeline: InferencePipeline, segmentation: SegmentationResult, offsets: list[float]
) -> Iterator[tuple[Segment, float]]:
    """Rate up to `MAX_TIMELINE_CHUNKS` evenly spaced chunks individually, on the first scale."""
    if pipeline.metadata.classes:
        return
    chunks_by_task = pipeline.select_chunks(segmentation)
    task_chunks = [(task, chunk) for task, chunks in chunks_by_task.items() for chunk in chunks]
    stride = math.ceil(len(task_chunks) / MAX_TIMELINE_CHUNKS)
    for task, chunk in task_chunks[::stride]:
        offset = offsets[chunk.recording_index]
        value = pipeline.predict_chunks({task: [chunk]}, segmentation).values[0]
        yield Segment(task, chunk.start, chunk.end).shift(offset), float(value)


def _make_histogram_context(model: ModelMetadata, assessment: Assessment) -> dict[str, Any]:
    """Locate the first scale's rating in the distribution of the model's corpus."""
    if not assessment.ratings:
        return {}
    scale = model.scales[0]
    counts, _ = np.histogram(model.percentiles, HISTOGRAM_BINS, model.ranges[scale])
    fraction_below = np.less(model.percentiles, assessment.ratings[scale].value).mean()
    return {
        "histogram_heights": (counts / counts.max()).tolist(),
        "percentile_rank": round(100 * fraction_below),
    }


def _make_quality_context(
    assessment: Assessment, segmentation: SegmentationResult
) -> dict[str, Any]:
    """The sample rate and the clipping are those of the worst recording."""
    recordings = segmentation.recordings
    return {
        "recording_count": len(recordings),
        "sample_rate": min(segmented.recording.source_rate for segmented in recordings),
        "clipped_fraction": max(segmented.clipped_fraction for segmented in recordings),
        "rated_audio": describe_rated_audio(assessment),
        "conditions": describe_conditions(assessment),
        "is_noisy": (assessment.snr_db or 0) < LOW_SNR_THRESHOLD_DB,
    }
