"""A recording's declared task: its storage, the migration of visit.json, and the rating cache."""

import csv
import io
import json

import pytest
from helpers import synthesise_visit, wait_until

from voiceqa.audio.io import write_audio
from voiceqa.cli.main import main
from voiceqa.files import hash_values
from voiceqa.web.repository import open_repository
from voiceqa.web.service import LOADING_MESSAGE, AssessmentService


def add_visit(repository, detected_task, *declared_task):
    path = repository.directory.parent / "upload.wav"
    write_audio(path, synthesise_visit(tasks=[detected_task]))
    visit = repository.add_visit(repository.add_patient({"name": "007"}).id, {})
    return repository.add_recording(
        visit.id, "x.wav", io.BytesIO(path.read_bytes()), *declared_task
    )


def assess_visit(repository, visit_id):
    service = AssessmentService(repository, "bundled", allow_code=False)
    wait_until(lambda: service.status_message != LOADING_MESSAGE)
    return service.get_or_compute_assessments([repository.get_visit(visit_id)])[0]


def test_a_declared_task_is_stored_and_rated_as_by_the_exported_table(tmp_path, capsys):
    with open_repository(tmp_path / "clinic") as repository:
        visit = add_visit(repository, "u", "a")
    with open_repository(tmp_path / "clinic") as repository:
        assessment = assess_visit(repository, visit.id)
    assert assessment.tasks == ("a",)
    assert main(["assess", "--visits", str(tmp_path / "clinic/visits.csv"), "--format", "csv"]) == 0
    (row,) = csv.DictReader(capsys.readouterr().out.splitlines())
    assert float(row["grade"]) == pytest.approx(assessment.ratings["grade"].value, abs=0.01)


def test_a_version_1_visit_is_migrated_and_keeps_its_stored_rating(tmp_path):
    with open_repository(tmp_path / "clinic") as repository:
        visit = add_visit(repository, "a")
        assess_visit(repository, visit.id)
        directory = repository.get_visit_directory(visit)
    stored = json.loads((directory / "visit.json").read_bytes())
    assert stored["format_version"] == 2
    del stored["recordings"][0]["task"]
    (directory / "visit.json").write_text(json.dumps(stored | {"format_version": 1}))
    cached = json.loads((directory / "rating.json").read_bytes())
    cached = {key: cached[key] for key in ("format_version", "assessment")}
    cached["of"] = hash_values([(visit.recordings[0].id, None)])  # as version 1 computed it
    cached["assessment"]["model"] = "earlier (00000000)"
    (directory / "rating.json").write_text(json.dumps(cached))

    with open_repository(tmp_path / "clinic") as repository:
        assert repository.get_visit(visit.id) == visit
        assert assess_visit(repository, visit.id).model == "earlier (00000000)"
