"""The server under the file sharing rules of Windows and CIFS, and on unexpected errors."""

import io
import sys

import httpx2
import platform_rules
import pytest
from clinic_api import make_noise_wav, make_voice_wav, open_api
from helpers import wait_until
from platform_rules import RULE_SETS, apply_rules, open_in_excel

from voiceqa.audio import decoding
from voiceqa.errors import VoiceqaError
from voiceqa.reports import plots
from voiceqa.systems.ridge.predictor import RidgePredictor
from voiceqa.web.repository import open_repository
from voiceqa.web.service import LOADING_MESSAGE

INJECTED_ERROR_MESSAGE = "unexpected error (TypeError: injected)"


def add_visit(api, name, tasks=("a",)):
    patient = api.post("patients", json={"name": name}).json()
    visit = api.post(f"patients/{patient['id']}/visits", json={}).json()
    response = api.post(
        f"visits/{visit['id']}/recordings?name=a.wav", content=make_voice_wav(tasks)
    )
    return response.raise_for_status().json()


def rate_visit(api, visit):
    wait_until(lambda: api.get("clinic").json()["notice"] != LOADING_MESSAGE, interval_seconds=0.2)
    return api.post(f"visits/{visit['id']}/rating", json={}).raise_for_status().json()


def raise_type_error(*_):
    raise TypeError("injected")


@pytest.fixture(params=RULE_SETS)
def api(request, start_server, tmp_path, assessor):
    command_prefix = (sys.executable, platform_rules.__file__, request.param)
    with (
        start_server(tmp_path / "clinic", command_prefix=command_prefix) as base_url,
        httpx2.Client(base_url=f"{base_url}api/", trust_env=False, timeout=120) as client,
    ):
        yield client


@pytest.mark.slow
def test_the_api_works_while_another_process_has_its_files_open(api, tmp_path):
    clinic_directory = tmp_path / "clinic"
    for path, expected_type in (
        ("", "html"),
        ("static/style.css", "css"),
        ("static/api.js", "javascript"),
    ):
        assert api.get(f"../{path}").headers["Content-Type"].startswith(f"text/{expected_type}")

    with open_in_excel(clinic_directory / "visits.csv"):
        visit = add_visit(api, "Ann")
        changes = {"own_ratings": {"grade": 2}, "expected": {"own_ratings": {"grade": None}}}
        visit = api.patch(f"visits/{visit['id']}", json=changes).raise_for_status().json()
        assert "grade" in rate_visit(api, visit)["rows"]
        assert api.get("../study.xlsx").content.startswith(b"PK")
        (problem,) = api.post("problems/scan", json={}).json()
        assert (problem["kind"], problem["path"]) == ("outdated", "visits.csv")
    assert "Ann" in (clinic_directory / "ratings.csv").read_text()
    assert "Ann" not in (clinic_directory / "visits.csv").read_text()
    api.post("patients", json={"name": "Bob"})
    wait_until(lambda: api.get("problems").json() == [])
    assert "Ann" in (clinic_directory / "visits.csv").read_text()
    assert not list(clinic_directory.glob("*.edited-*"))

    (audio_path,) = clinic_directory.rglob("*.wav")
    urls = [
        f"visits/{visit['id']}/recordings/{visit['recordings'][0]['id']}",
        f"visits/{visit['id']}",
        f"patients/{visit['patient']}",
    ]
    with open_in_excel(audio_path):
        for url in urls:
            assert "nothing was changed" in api.delete(url).text
    assert api.get(f"visits/{visit['id']}").json() == visit
    assert audio_path.exists()
    for url in urls:
        api.delete(url).raise_for_status()
        assert not list(clinic_directory.rglob("*.wav"))


def test_a_table_that_was_open_is_updated_when_the_server_stops(tmp_path):
    with (
        apply_rules("windows", tmp_path),
        open_repository(tmp_path / "clinic") as repository,
        open_in_excel(tmp_path / "clinic/visits.csv"),
    ):
        visit = repository.add_visit(repository.add_patient({"name": "Ann"}).id, {})
        repository.add_recording(visit.id, "a.wav", io.BytesIO(make_voice_wav()))
    assert "Ann" in (tmp_path / "clinic/visits.csv").read_text()


def test_a_recording_is_restored_if_its_deletion_cannot_be_saved(tmp_path):
    with apply_rules("windows", tmp_path), open_repository(tmp_path / "clinic") as repository:
        visit = repository.add_visit(repository.add_patient({"name": "Ann"}).id, {})
        wav_bytes = make_voice_wav()
        visit = repository.add_recording(visit.id, "a.wav", io.BytesIO(wav_bytes))
        with (
            open_in_excel(repository.get_visit_directory(visit) / "visit.json"),
            pytest.raises(PermissionError),
        ):
            repository.delete_recording(visit.id, visit.recordings[0].id)
        assert repository.get_recording_path(visit, visit.recordings[0]).read_bytes() == wav_bytes


def test_a_take_is_restored_if_its_replacement_cannot_be_moved(tmp_path):
    with apply_rules("windows", tmp_path), open_repository(tmp_path / "clinic") as repository:
        visit = repository.add_visit(repository.add_patient({"name": "Ann"}).id, {})
        visit = repository.add_recording(visit.id, "a.wav", io.BytesIO(make_noise_wav()))
        new_id = "a" * 12
        with (
            open_in_excel(repository.get_visit_directory(visit) / f"{new_id}.wav"),
            pytest.raises(VoiceqaError, match=r"b\.wav was not added: .* in use"),
        ):
            repository.add_recording(
                visit.id,
                "b.wav",
                io.BytesIO(make_noise_wav(1)),
                recording_id=new_id,
                replaced_ids=[visit.recordings[0].id],
            )
        repository.reload()
        assert repository.get_visit(visit.id).recordings == visit.recordings
        assert [path.read_bytes() for path in tmp_path.rglob("*.wav")] == [make_noise_wav()]


@pytest.mark.slow
def test_an_unexpected_error_is_reported_and_fails_only_its_request(
    tmp_path, monkeypatch, assessor
):
    predict = RidgePredictor.predict

    def predict_or_fail(self, chunks, snr_db):
        return raise_type_error() if "speech" in chunks else predict(self, chunks, snr_db)

    monkeypatch.setattr(RidgePredictor, "predict", predict_or_fail)
    with open_api(tmp_path / "clinic", has_model=True) as api:
        failing_visit = add_visit(api, "Ann", ("speech",))
        valid_visit = add_visit(api, "Bob")
        assert rate_visit(api, failing_visit)["rejection_reason"] == INJECTED_ERROR_MESSAGE
        assert "grade" in rate_visit(api, valid_visit)["rows"]
        assert api.get("../study.xlsx").content.startswith(b"PK")

        visit_url = f"visits/{valid_visit['id']}"
        recording_id = valid_visit["recordings"][0]["id"]
        monkeypatch.setattr(plots, "render_spectrogram_png", raise_type_error)
        assert (
            INJECTED_ERROR_MESSAGE
            in api.get(f"{visit_url}/recordings/{recording_id}/spectrogram.png").text
        )

        monkeypatch.setattr(decoding, "_find_tracks", raise_type_error)
        (path,) = tmp_path.rglob(f"{recording_id}.wav")
        path.write_bytes(make_noise_wav())  # which is not in the audio cache
        assert (
            INJECTED_ERROR_MESSAGE
            in api.get(f"{visit_url}/segmentation").json()[recording_id]["error"]
        )
        response = api.post(f"{visit_url}/recordings?name=b.wav", content=make_noise_wav(1))
        assert response.text == f"The file b.wav was not added: {INJECTED_ERROR_MESSAGE}."
        assert len(list(tmp_path.rglob("*.wav"))) == 2
