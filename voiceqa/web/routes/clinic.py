"""Routes for the clinic's preferences and problems, and for the model's status."""

from flask import Blueprint

from voiceqa.acoustics.measures import has_praat
from voiceqa.data.scales import title_of
from voiceqa.segmentation.types import VALID_TASKS
from voiceqa.text import replace_control_characters
from voiceqa.web.http_server import MAX_UPLOAD_BYTES
from voiceqa.web.models import EXAMINER_SCALES
from voiceqa.web.routes.context import get_repository, get_service, read_json_body
from voiceqa.web.serialisers import JsonObject, serialise_problems

blueprint = Blueprint("clinic", __name__, url_prefix="/api")


@blueprint.get("/clinic")
def get_clinic() -> JsonObject:
    service = get_service()
    return {
        "directory": replace_control_characters(str(service.repository.directory)),
        "preferences": service.repository.preferences.model_dump(),
        "notice": service.status_message,
        "has_load_error": bool(service.load_error),
        "has_praat": has_praat(),
        "examiner_scales": [
            {"scale": scale, "title": title_of(scale), "maximum": maximum}
            for scale, (_, maximum) in EXAMINER_SCALES.items()
        ],
        "tasks": VALID_TASKS,
        "max_upload_bytes": MAX_UPLOAD_BYTES,
    }


@blueprint.patch("/clinic")
def update_preferences() -> JsonObject:
    return get_repository().update_preferences(read_json_body()).model_dump()


@blueprint.get("/problems")
def list_problems() -> list[JsonObject]:
    return serialise_problems(get_repository().problems)


@blueprint.post("/problems/scan")
def scan_clinic() -> list[JsonObject]:
    get_repository().reload()
    return list_problems()


@blueprint.delete("/problems/<problem_id>")
def delete_problem_path(problem_id: str) -> JsonObject:
    return {"warnings": get_repository().delete_problem_path(problem_id)}


@blueprint.post("/model")
def retry_model_loading() -> JsonObject:
    get_service().start_model_loading()
    return {}
