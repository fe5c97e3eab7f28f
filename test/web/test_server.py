"""Tests of a `voiceqa serve` process: access control, persistence and model loading."""

import os
import socket
import subprocess
from contextlib import chdir
from urllib.parse import urlsplit

import clinic_api
import httpx2
import pytest
from helpers import VOICEQA_EXECUTABLE, synthesise_visit, wait_until

from voiceqa.audio.io import write_audio
from voiceqa.cli.main import main
from voiceqa.web.service import LOADING_MESSAGE

pytestmark = pytest.mark.slow


def create_client(base_url):
    return httpx2.Client(base_url=f"{base_url}api/", trust_env=False, timeout=60)


def wait_for_model_loading(api):
    """Return once the model has loaded or failed to load."""
    wait_until(lambda: api.get("clinic").json()["notice"] != LOADING_MESSAGE, interval_seconds=0.2)


def add_visit(api, tmp_path, patient_name="007", seed=0):
    """Add a visit with one recording, and return the response to the upload."""
    write_audio(tmp_path / "upload.wav", synthesise_visit(2, seed=seed))
    patients = {patient["name"]: patient for patient in api.get("patients").json()}
    patient = patients.get(patient_name) or api.post("patients", json={"name": patient_name}).json()
    visit = api.post(f"patients/{patient['id']}/visits", json={}).json()
    wav_bytes = (tmp_path / "upload.wav").read_bytes()
    return api.post(f"visits/{visit['id']}/recordings?name=../../x.wav", content=wav_bytes)


def test_only_same_origin_requests_with_the_token_are_served(start_server, tmp_path):
    with start_server(tmp_path / "clinic") as base_url, create_client(base_url) as api:
        server = urlsplit(base_url)
        origin = f"http://{server.netloc}"
        assert api.get("patients", headers={"Origin": origin}).status_code == 200
        for url, headers in (
            (f"{origin}/api/patients", {}),
            (f"{origin}/wrong/api/patients", {}),
            ("patients", {"Host": f"other.example:{server.port}"}),
            ("patients", {"Origin": "http://127.0.0.1:1"}),
        ):
            assert api.get(url, headers=headers).status_code == 403
        assert server.hostname == "127.0.0.1"
        assert os.name == "nt" or (tmp_path / "clinic").stat().st_mode & 0o077 == 0

        with socket.create_connection((server.hostname, server.port), timeout=10) as connection:
            head = f"POST {server.path}api/patients HTTP/1.1\r\nHost: {server.netloc}\r\n"
            connection.sendall(f"{head}Content-Length: {10**10}\r\n\r\n".encode())
            assert b" 413 " in connection.recv(100)


def test_an_unavailable_directory_or_port_is_an_error(start_server, tmp_path):
    with start_server(tmp_path / "clinic") as base_url:
        for directory, port, expected_message in (
            (tmp_path / "clinic", 0, "served already"),
            (tmp_path / "other", urlsplit(base_url).port, "is in use"),
            (tmp_path, 0, "holds other files"),
        ):
            command = [VOICEQA_EXECUTABLE, "serve", directory, "--no-browser", "--port", str(port)]
            result = subprocess.run(command, capture_output=True, text=True, timeout=60)
            assert expected_message in result.stderr


def test_visits_with_the_same_date_are_ordered_by_name(start_server, tmp_path):
    with start_server(tmp_path / "clinic") as base_url, create_client(base_url) as api:
        patient_url = f"patients/{api.post('patients', json={'name': 'A'}).json()['id']}"
        for name in ("post", "pre"):
            api.post(f"{patient_url}/visits", json={"name": name})
        assert [visit["name"] for visit in api.get(patient_url).json()["visits"]] == ["pre", "post"]


@pytest.mark.skipif(os.name == "nt", reason="the full disk is simulated with ulimit")
def test_data_survives_a_kill_and_a_full_disk_and_a_recipe_reads_it(start_server, tmp_path):
    directory = tmp_path / "clinic"
    with start_server(directory) as base_url, create_client(base_url) as api:
        for seed, patient_name in enumerate(("007", "=8")):
            visit = add_visit(api, tmp_path, patient_name, seed).json()
            visit_url = f"visits/{visit['id']}"
            changes = {
                "own_ratings": {"grade": seed + 1},
                "expected": {"own_ratings": {"grade": None}},
            }
            assert api.patch(visit_url, json=changes).status_code == 200
        visit = api.get(visit_url).json()
        changes = {"segments": [["a", 0.5, 1.5]], "expected": {"segments": None}}
        recording_url = f"{visit_url}/recordings/{visit['recordings'][0]['id']}"
        assert api.patch(recording_url, json=changes).status_code == 200
        response = api.post(f"{visit_url}/recordings?name=a.wav", content=b"text")
        assert "a.wav was not added" in response.text
    limit_file_size = ("bash", "-c", 'ulimit -f 50; exec "$@"', "bash")  # simulates a full disk
    with (
        start_server(directory, command_prefix=limit_file_size) as base_url,
        create_client(base_url) as api,
    ):
        for seconds in (4, 40):  # a body in memory, and one that is buffered in a file
            response = clinic_api.upload(api, visit, clinic_api.make_noise_wav(seconds=seconds))
            assert response.status_code == 507
            assert response.text.startswith("The file a.wav was not added: the disk is full")
        assert api.get(visit_url).json()["own_ratings"] == {"grade": 2}
    assert len(list(tmp_path.rglob("*.wav"))) == 2 + 1  # the recordings, and upload.wav

    pytest.importorskip("torch", reason="new-recipe needs the recipes extra")
    from voiceqa.data.table_corpus import prepare

    options = ["--audio", str(directory), "--ratings", str(directory / "ratings.csv")]
    assert main(["new-recipe", str(tmp_path / "recipe"), *options]) == 0
    with chdir(tmp_path / "recipe"):
        data = prepare("conf/corpus.yaml")
    assert sorted(data.compute_labels()["grade"]) == [1, 2]
    assert [(segment.task, segment.span) for segment in data.segments] == [("a", (0.5, 1.5))]


def test_a_large_upload_is_buffered_in_the_clinic_directory_until_it_ends(start_server, tmp_path):
    directory = tmp_path / "clinic"
    with start_server(directory) as base_url, create_client(base_url) as api:
        visit = clinic_api.add_visit(api, clinic_api.add_patient(api, "Ann"))
        wav_bytes = clinic_api.make_noise_wav(seconds=40)
        server = urlsplit(base_url)
        with socket.create_connection((server.hostname, server.port), timeout=10) as connection:
            head = (
                f"POST {server.path}api/visits/{visit['id']}/recordings HTTP/1.1\r\n"
                f"Host: {server.netloc}\r\nContent-Length: {len(wav_bytes)}\r\n\r\n"
            )
            connection.sendall(head.encode() + wav_bytes[:-1])
            wait_until(lambda: clinic_api.find_files_containing(directory, wav_bytes[:-1]))
        wait_until(lambda: not any((directory / ".passing").iterdir()))
        clinic_api.upload(api, visit, wav_bytes).raise_for_status()
        assert [path.read_bytes() for path in directory.rglob("*.wav")] == [wav_bytes]


def test_uploads_work_and_ratings_fail_if_the_encoders_cannot_be_downloaded(start_server, tmp_path):
    empty_caches = dict.fromkeys(
        ("XDG_CACHE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA", "HF_HUB_CACHE"), str(tmp_path / "cache")
    )
    with (
        start_server(tmp_path / "clinic", HF_HUB_OFFLINE="1", **empty_caches) as base_url,
        create_client(base_url) as api,
    ):
        visit = add_visit(api, tmp_path).json()
        wait_for_model_loading(api)
        response = api.post(f"visits/{visit['id']}/rating", json={})
        assert response.status_code == 503
        assert "can't be downloaded" in response.text
