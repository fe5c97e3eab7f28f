"""Call the local page's HTTP API in-process, and inspect a clinic directory."""

import io
import json
from contextlib import contextmanager
from functools import cache
from unittest.mock import patch

import httpx2
import numpy as np
import soundfile
from helpers import synthesise_visit, wait_until

from voiceqa.web.app import create_app
from voiceqa.web.repository import open_repository
from voiceqa.web.service import LOADING_MESSAGE, AssessmentService


@contextmanager
def open_api(directory, *, has_model=False):
    """Yield a client of the API on `directory`. Its `repository` is the application's."""
    with open_repository(directory) as repository:
        if has_model:
            service = AssessmentService(repository, "bundled", allow_code=False)
            wait_until(lambda: service.status_message != LOADING_MESSAGE)
        else:
            with patch.object(AssessmentService, "start_model_loading"):
                service = AssessmentService(repository, "bundled", allow_code=False)
        transport = httpx2.WSGITransport(create_app(service))
        api = httpx2.Client(transport=transport, base_url="http://localhost/api/", trust_env=False)
        api.repository = repository
        yield api


def encode_wav(waveform):
    buffer = io.BytesIO()
    soundfile.write(buffer, waveform, 16_000, format="WAV")
    return buffer.getvalue()


@cache
def make_voice_wav(tasks=("a",), grade=1, seed=0):
    return encode_wav(synthesise_visit(grade, tasks, seed))


def make_noise_wav(seed=0, seconds=0.5):
    return encode_wav(np.random.default_rng(seed).normal(0, 0.1, round(16_000 * seconds)))


def add_patient(api, name):
    return api.post("patients", json={"name": name}).raise_for_status().json()


def add_visit(api, patient, wav_bytes=None, **fields):
    """Add a visit with `fields`, and with `wav_bytes` as its recording a.wav."""
    visit = api.post(f"patients/{patient['id']}/visits", json=fields).raise_for_status().json()
    return upload(api, visit, wav_bytes).raise_for_status().json() if wav_bytes else visit


def upload(api, visit, wav_bytes, name="a.wav", **query):
    url = f"visits/{visit['id']}/recordings"
    return api.post(url, params={"name": name, **query}, content=wav_bytes)


def rate_visit(api, visit):
    return api.post(f"visits/{visit['id']}/rating", json={}).raise_for_status().json()


def get_visit_directory(directory, visit):
    return directory / "patients" / visit["patient"] / visit["id"]


def update_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def find_files_containing(directory, content):
    """List the files under `directory`, hidden ones included, that contain these bytes."""
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != ".lock")
    return [path for path in paths if content in path.read_bytes()]
