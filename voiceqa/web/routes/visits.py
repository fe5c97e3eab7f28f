"""Routes for a visit, its segmentation and its rating."""

from flask import Blueprint

from voiceqa.errors import UnusableAudio
from voiceqa.web.routes.context import (
    get_repository,
    get_service,
    read_json_body,
    serialise_ratings,
)
from voiceqa.web.serialisers import JsonObject, serialise_segmentation

blueprint = Blueprint("visits", __name__, url_prefix="/api/visits/<visit_id>")


@blueprint.get("")
def get_visit(visit_id: str) -> JsonObject:
    return get_repository().get_visit(visit_id).model_dump()


@blueprint.patch("")
def update_visit(visit_id: str) -> JsonObject:
    return get_repository().update_visit(visit_id, read_json_body()).model_dump()


@blueprint.delete("")
def delete_visit(visit_id: str) -> JsonObject:
    return {"warnings": get_repository().delete_visit(visit_id)}


@blueprint.get("/segmentation")
def segment_visit(visit_id: str) -> JsonObject:
    """Return the segmentation of every recording, including the excluded ones, by recording id."""
    service = get_service()
    visit = service.repository.get_visit(visit_id)
    try:
        segmented_by_id = service.segment_visit(visit)
    except UnusableAudio:  # the rating reports the error; the readable recordings are still shown
        segmented_by_id = {}
    response: JsonObject = {}
    for recording in visit.recordings:
        try:
            segmented = segmented_by_id.get(recording.id) or service.segment_recording(
                visit, recording
            )
        except UnusableAudio as error:
            response[recording.id] = {"error": f"{error}."}
        else:
            response[recording.id] = serialise_segmentation(recording, segmented)
    return response


@blueprint.post("/rating")
def rate_visit(visit_id: str) -> JsonObject:
    return serialise_ratings([get_repository().get_visit(visit_id)])[visit_id]
