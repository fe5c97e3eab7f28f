"""Routes for a visit's recordings: upload, segment annotation, playback and plots."""

import io
import math

from flask import Blueprint, Response, request, send_file
from pydantic import TypeAdapter, ValidationError

from voiceqa.audio.io import SAMPLE_RATE, Waveform, slice_waveform
from voiceqa.data.segment_io import read_segment_annotations
from voiceqa.data.task_labels import parse_task_option
from voiceqa.errors import UnusableAudio, VoiceqaError
from voiceqa.reports import plots
from voiceqa.segmentation.types import Segment
from voiceqa.web.models import SegmentArray
from voiceqa.web.routes.context import get_repository, get_service, read_json_body
from voiceqa.web.serialisers import JsonObject, serialise_take_check

blueprint = Blueprint("recordings", __name__, url_prefix="/api")

_RECORDING_URL = "/visits/<visit_id>/recordings/<recording_id>"
_SEGMENT_ARRAYS_ADAPTER = TypeAdapter(list[SegmentArray])


@blueprint.post("/takes/check")
def check_take() -> JsonObject:
    """Return the quality warnings of a take, before it replaces another."""
    task = parse_task_option(request.args.get("task"))
    return serialise_take_check(get_service().segment_take(request.stream, task))


@blueprint.post("/visits/<visit_id>/recordings")
def add_recording(visit_id: str) -> JsonObject:
    visit = get_repository().add_recording(
        visit_id,
        request.args.get("name", "recording"),
        request.stream,
        parse_task_option(request.args.get("task")),
        recording_id=request.args.get("id"),
        replaced_ids=request.args.getlist("replace"),
    )
    return visit.model_dump()


@blueprint.patch(_RECORDING_URL)
def set_segments(visit_id: str, recording_id: str) -> JsonObject:
    body = read_json_body()
    segments = None
    if body.get("segments") is not None:
        segments = _parse_segments(body["segments"], visit_id, recording_id)
    visit = get_repository().set_segments(visit_id, recording_id, segments, body.get("expected"))
    return visit.model_dump()


@blueprint.delete(_RECORDING_URL)
def delete_recording(visit_id: str, recording_id: str) -> JsonObject:
    return {"warnings": get_repository().delete_recording(visit_id, recording_id)}


@blueprint.get(f"{_RECORDING_URL}/audio.wav")
def send_audio(visit_id: str, recording_id: str) -> Response:
    wav_bytes = plots.encode_audio(_read_waveform(visit_id, recording_id), "WAV")
    return send_file(io.BytesIO(wav_bytes), "audio/wav")


@blueprint.get(f"{_RECORDING_URL}/waveform")
def render_waveform(visit_id: str, recording_id: str) -> JsonObject:
    waveform = _read_waveform(visit_id, recording_id)
    return {"waveform_polygon": plots.render_waveform_polygon(_slice_range(waveform), waveform)}


@blueprint.get(f"{_RECORDING_URL}/spectrogram.png")
def send_spectrogram(visit_id: str, recording_id: str) -> Response:
    waveform = _read_waveform(visit_id, recording_id)
    png_bytes = plots.render_spectrogram_png(_slice_range(waveform), waveform)
    return Response(png_bytes, mimetype="image/png")


def _read_waveform(visit_id: str, recording_id: str) -> Waveform:
    repository = get_repository()
    visit = repository.get_visit(visit_id)
    recording = visit.get_recording(recording_id)
    path = repository.get_recording_path(visit, recording)
    try:
        return repository.audio_cache.read_channel(path).recording.waveform
    except UnusableAudio as error:
        raise VoiceqaError(f"the recording {recording.name} can't be used: {error}") from error


def _slice_range(waveform: Waveform) -> Waveform:
    """Return the samples between the optional query parameters `start` and `end`, in seconds."""
    duration_seconds = len(waveform) / SAMPLE_RATE
    start = request.args.get("start", 0.0, type=float)
    end = min(request.args.get("end", math.inf, type=float), duration_seconds)
    if not (0 <= start < end and len(samples := slice_waveform(waveform, start, end))):
        raise VoiceqaError(
            f"start and end must be a range within 0 to {duration_seconds:g} s, "
            f"got {start:g} to {end:g} s"
        )
    return samples


def _parse_segments(json_value: object, visit_id: str, recording_id: str) -> tuple[Segment, ...]:
    """Validate and sort a recording's segments, by the rules of `assess --segments`."""
    try:
        arrays = _SEGMENT_ARRAYS_ADAPTER.validate_python(json_value)
    except ValidationError as error:
        raise VoiceqaError("each segment needs a task, a start and an end") from error
    if not arrays:
        return ()
    duration_seconds = len(_read_waveform(visit_id, recording_id)) / SAMPLE_RATE
    display_name = "this recording"
    annotations = read_segment_annotations(arrays, [display_name])
    return tuple(annotations.get_segments(display_name, duration_seconds) or ())
