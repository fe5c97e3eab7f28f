"""Accessors for the current request's body, service and repository; shared responses."""

from collections.abc import Sequence

from flask import current_app, request

from voiceqa.errors import VoiceqaError
from voiceqa.web.http_server import MAX_JSON_BYTES
from voiceqa.web.models import Visit
from voiceqa.web.repository import ClinicRepository
from voiceqa.web.serialisers import JsonObject, serialise_assessment
from voiceqa.web.service import AssessmentService

SERVICE_KEY = "voiceqa"  # in `Flask.extensions`


def get_service() -> AssessmentService:
    service: AssessmentService = current_app.extensions[SERVICE_KEY]
    return service


def get_repository() -> ClinicRepository:
    return get_service().repository


def read_json_body() -> JsonObject:
    request.max_content_length = MAX_JSON_BYTES
    body = request.get_json()
    if not isinstance(body, dict):
        raise VoiceqaError("the request body must be a JSON object")
    return body


def serialise_ratings(visits: Sequence[Visit]) -> dict[str, JsonObject]:
    """Rate `visits`, and return each one's rating by visit id.

    With `force` in the request body, the stored ratings of other models are replaced.
    """
    service = get_service()
    force = read_json_body().get("force") is True
    assessments = service.get_or_compute_assessments(visits, force=force)
    ratings = {}
    for visit, assessment in zip(visits, assessments, strict=True):
        sex = service.repository.get_patient(visit.patient).sex
        rating = serialise_assessment(assessment, service.pipeline.metadata, sex)
        ratings[visit.id] = rating | {"revision": visit.revision}
    return ratings
