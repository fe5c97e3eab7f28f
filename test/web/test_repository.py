"""Updates through the API: validation, conflicts between tabs, and repeated requests."""

import json

import numpy as np
import pytest
from clinic_api import (
    add_patient,
    add_visit,
    encode_wav,
    find_files_containing,
    get_visit_directory,
    make_noise_wav,
    open_api,
    update_json,
    upload,
)
from helpers import wait_until

from voiceqa.web import csv_export


@pytest.fixture
def api(tmp_path):
    with open_api(tmp_path) as client:
        yield client


@pytest.fixture
def visit(api):
    return add_visit(api, add_patient(api, "007"), make_noise_wav())


def patch_field(api, url, name, value, expected):
    return api.patch(url, json={name: value, "expected": {name: expected}})


@pytest.mark.parametrize("segments", [[["a", 0.1, 0.4]], []])
def test_segments_are_stored_as_arrays(api, visit, tmp_path, segments):
    url = f"visits/{visit['id']}/recordings/{visit['recordings'][0]['id']}"
    path = get_visit_directory(tmp_path, visit) / "visit.json"
    for value, expected in ((segments, None), (None, segments)):
        patch_field(api, url, "segments", value, expected).raise_for_status()
        assert json.loads(path.read_bytes())["recordings"][0]["segments"] == value


@pytest.mark.parametrize(
    ("name", "value", "expected_message"),
    [
        ("name", " ", "A name is required"),
        ("examiner", "x" * 201, "The examiner is too long"),
        ("date", "2026-02-30", "2026-02-30 is not a valid date"),
        ("date", "0026-01-15", "between 1900 and a year from today, got 0026-01-15"),
        ("date", "2926-01-15", "between 1900 and a year from today"),
        ("own_ratings", {"grade": 4}, "Grade must be between 0 and 3, got 4"),
        ("own_ratings", {"tremor": 1}, "not a GRBAS or CAPE-V scale"),
        ("own_ratings", [1], "The own ratings is not valid"),
    ],
)
def test_an_invalid_update_is_rejected(api, visit, name, value, expected_message):
    url = f"visits/{visit['id']}"
    expected = dict.fromkeys(["grade", "tremor"]) if name == "own_ratings" else visit[name]
    response = patch_field(api, url, name, value, expected)
    assert response.status_code == 400
    assert expected_message in response.text
    assert api.get(url).json() == visit


def test_an_update_needs_the_expected_value_of_each_field(api, visit):
    for body in ({"notes": "x"}, {"own_ratings": {"grade": 1}, "expected": {"own_ratings": {}}}):
        assert "no expected value" in api.patch(f"visits/{visit['id']}", json=body).text


def test_the_expected_value_may_be_as_it_was_sent(api, visit):
    url = f"visits/{visit['id']}"
    patch_field(api, url, "notes", "two  words ", "").raise_for_status()
    assert patch_field(api, url, "notes", "three", "two  words ").json()["notes"] == "three"


def test_an_update_preserves_what_a_sync_tool_wrote_meanwhile(api, visit, tmp_path):
    url = f"visits/{visit['id']}"
    path = get_visit_directory(tmp_path, visit) / "visit.json"
    update_json(path, notes="from another computer", date="0026-01-15")
    assert patch_field(api, url, "notes", "mine", "").status_code == 409
    assert patch_field(api, url, "examiner", "Ito", "").json()["notes"] == "from another computer"


def test_names_that_a_spreadsheet_would_merge_are_duplicates(api, visit):
    assert "patient named 007 already" in api.post("patients", json={"name": "7"}).text
    patch_field(api, f"patients/{visit['patient']}", "name", "Ann", "007").raise_for_status()
    assert api.post("patients", json={"name": "7"}).status_code == 200
    assert api.post("patients", json={"name": "ANN"}).status_code == 400


def test_a_repeated_creation_neither_duplicates_nor_restores_a_record(api, visit):
    for url, body, record_url in (
        (f"patients/{visit['patient']}/visits", {"id": "a" * 12}, f"visits/{'a' * 12}"),
        ("patients", {"id": "b" * 12, "name": "Ann"}, f"patients/{'b' * 12}"),
    ):
        assert api.post(url, json=body).json() == api.post(url, json=body).json()
        assert [api.delete(record_url).status_code for _ in range(2)] == [200, 200]
        assert api.post(url, json=body).status_code == 404
        assert api.post(url, json=body | {"id": "../../escape"}).status_code == 400
    assert [patient["visit_count"] for patient in api.get("patients").json()] == [1]


def test_the_same_file_is_added_once(api, visit):
    response = upload(api, visit, make_noise_wav(), "b.wav")
    assert response.text == "The file b.wav was not added: this visit has it already, as a.wav."
    first, second = (upload(api, visit, make_noise_wav(1), id="c" * 12).json() for _ in range(2))
    assert first == second
    assert len(second["recordings"]) == 2


def test_a_take_is_replaced_in_its_position_and_only_by_a_valid_one(api, visit, tmp_path):
    visit = upload(api, visit, make_noise_wav(1), "b.wav").json()
    old_id = visit["recordings"][0]["id"]
    assert upload(api, visit, b"not audio", replace=old_id).status_code == 400
    assert api.get(f"visits/{visit['id']}").json() == visit
    visit = upload(api, visit, make_noise_wav(2), "c.wav", replace=old_id).json()
    assert [recording["name"] for recording in visit["recordings"]] == ["c.wav", "b.wav"]
    assert not find_files_containing(tmp_path, make_noise_wav())


def test_a_save_formats_only_its_patient_and_reaches_the_tables(api, visit, tmp_path, monkeypatch):
    add_visit(api, add_patient(api, "Ann"), make_noise_wav())
    api.repository.tables.write()
    rows = []
    format_row = csv_export.format_csv_row
    monkeypatch.setattr(
        csv_export, "format_csv_row", lambda row: rows.append(row) or format_row(row)
    )
    patch_field(api, f"visits/{visit['id']}", "notes", "hoarse", "").raise_for_status()
    wait_until(lambda: rows)
    api.repository.tables.write()  # waits for the background thread
    assert "hoarse" in (tmp_path / "visits.csv").read_text()
    assert not any("Ann" in row for row in rows)


@pytest.mark.parametrize(
    ("query", "expected_status"),
    [("start=0.1&end=0.11", 200), ("end=9", 200), ("start=0.3&end=0.2", 400), ("start=nan", 400)],
)
def test_a_time_range_can_be_plotted(api, visit, query, expected_status):
    url = f"visits/{visit['id']}/recordings/{visit['recordings'][0]['id']}"
    for name in ("waveform", "spectrogram.png"):
        response = api.get(f"{url}/{name}?{query}")
        assert response.status_code == expected_status
        assert (response.content == api.get(f"{url}/{name}").content) == (query == "end=9")


def test_a_quiet_range_is_plotted_at_the_scale_of_the_whole_recording(api):
    wav_bytes = encode_wav(np.repeat([0.8, 0.2], 8000))
    visit = add_visit(api, add_patient(api, "Ann"), wav_bytes)
    url = f"visits/{visit['id']}/recordings/{visit['recordings'][0]['id']}/waveform?start=0.6"
    points = api.get(url).json()["waveform_polygon"].split()
    assert {point.split(",")[1] for point in points} == {"-0.25"}
