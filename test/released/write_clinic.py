"""Fill a clinic directory through the HTTP API of `voiceqa serve`, and print its responses.

Usage: write_clinic.py CLINIC_DIRECTORY MODEL_DIRECTORY AUDIO_DIRECTORY

Its updates use the API of release 0.2.0. The tests call only the functions that read.
"""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import Request, urlopen

MODEL_LOAD_TIMEOUT_SECONDS = 120


def request_json(base_url, method, path, body=None):
    """Send body (bytes, or a JSON value) to the API and return the decoded response."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    request = Request(
        f"{base_url}api/{path}", data, {"Content-Type": "application/json"}, method=method
    )
    with urlopen(request, timeout=120) as response:
        return json.load(response)


def wait_until_model_loaded(base_url):
    deadline = time.monotonic() + MODEL_LOAD_TIMEOUT_SECONDS
    while notice := request_json(base_url, "GET", "clinic")["notice"]:
        if time.monotonic() > deadline:
            raise TimeoutError(f"no model after {MODEL_LOAD_TIMEOUT_SECONDS} s: {notice}")
        time.sleep(0.2)


def add_visit(base_url, patient, details, segments_by_path):
    """Add a visit. A recording's segments are None (detected), [] (excluded) or corrections."""
    visit = request_json(base_url, "POST", f"patients/{patient['id']}/visits", {})
    visit_path = f"visits/{visit['id']}"
    for audio_path, segments in segments_by_path.items():
        upload_path = f"{visit_path}/recordings?name={audio_path.name}"
        visit = request_json(base_url, "POST", upload_path, audio_path.read_bytes())
        if segments is not None:
            recording_path = f"{visit_path}/recordings/{visit['recordings'][-1]['id']}"
            changes = {"segments": segments, "revision": visit["revision"]}
            visit = request_json(base_url, "PATCH", recording_path, changes)
    request_json(base_url, "PATCH", visit_path, details | {"revision": visit["revision"]})


def fill_clinic(base_url, audio_directory):
    request_json(base_url, "PATCH", "clinic", {"reading": "One, two.\nThree.", "rate_blind": True})
    first_patient = request_json(base_url, "POST", "patients", {"name": "Voix é-1", "sex": "F"})
    second_patient = request_json(base_url, "POST", "patients", {"name": "007"})
    add_visit(
        base_url,
        first_patient,
        {
            "name": "before",
            "date": "2026-03-02",
            "examiner": "Rater A",
            "notes": "Synthetic voice,\nwith a second line.",
            "own_ratings": {"grade": 2.5, "capev_severity": 71},
        },
        {audio_directory / "p20.wav": [["a", 0.5, 1.25], ["speech", 2.25, 4.5]]},
    )
    add_visit(
        base_url,
        first_patient,
        {"name": "after", "date": "2026-06-01", "own_ratings": {"grade": 0}},
        {audio_directory / "p03.wav": None, audio_directory / "p20.wav": []},
    )
    add_visit(base_url, second_patient, {"date": "2026-07-15"}, {})


def read_clinic(base_url):
    """Return the preferences, the records by patient id, and the ratings by visit id."""
    patient_ids = [patient["id"] for patient in request_json(base_url, "GET", "patients")]
    ratings = {}
    for patient_id in patient_ids:
        ratings |= request_json(base_url, "POST", f"patients/{patient_id}/ratings", {})
    return {
        "preferences": request_json(base_url, "GET", "clinic")["preferences"],
        "patients": {id: request_json(base_url, "GET", f"patients/{id}") for id in patient_ids},
        "ratings": ratings,
    }


@contextmanager
def serve_clinic(executable, clinic_directory, model_directory):
    """Run `voiceqa serve`, and yield its base URL once the model is loaded."""
    command = [executable, "serve", clinic_directory, "--no-browser", "--model", model_directory]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            base_url = server.stdout.readline().split()[-1]
            wait_until_model_loaded(base_url)
            yield base_url
        finally:
            server.terminate()


def main(clinic_directory, model_directory, audio_directory):
    with serve_clinic("voiceqa", clinic_directory, model_directory) as base_url:
        fill_clinic(base_url, Path(audio_directory))
        print(json.dumps(read_clinic(base_url), indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
