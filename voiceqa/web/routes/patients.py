"""Routes for patients, and for the ratings of all visits of a patient."""

from flask import Blueprint

from voiceqa.web.routes.context import get_repository, read_json_body, serialise_ratings
from voiceqa.web.serialisers import JsonObject

blueprint = Blueprint("patients", __name__, url_prefix="/api/patients")


@blueprint.get("")
def list_patients() -> list[JsonObject]:
    return [
        patient.model_dump()
        | {"visit_count": len(visits), "last_visit_date": visits[-1].date if visits else ""}
        for patient, visits in get_repository().list_patients_with_visits()
    ]


@blueprint.post("")
def add_patient() -> JsonObject:
    return get_repository().add_patient(read_json_body()).model_dump()


@blueprint.get("/<patient_id>")
def get_patient(patient_id: str) -> JsonObject:
    patient = get_repository().get_patient(patient_id)
    visits = get_repository().list_visits(patient)
    return {"patient": patient.model_dump(), "visits": [visit.model_dump() for visit in visits]}


@blueprint.patch("/<patient_id>")
def update_patient(patient_id: str) -> JsonObject:
    return get_repository().update_patient(patient_id, read_json_body()).model_dump()


@blueprint.delete("/<patient_id>")
def delete_patient(patient_id: str) -> JsonObject:
    return {"warnings": get_repository().delete_patient(patient_id)}


@blueprint.post("/<patient_id>/visits")
def add_visit(patient_id: str) -> JsonObject:
    return get_repository().add_visit(patient_id, read_json_body()).model_dump()


@blueprint.post("/<patient_id>/ratings")
def rate_visits(patient_id: str) -> JsonObject:
    """Return the rating of each visit that has an included recording, by visit id."""
    visits = get_repository().list_visits(get_repository().get_patient(patient_id))
    return serialise_ratings([visit for visit in visits if visit.included_recordings])
