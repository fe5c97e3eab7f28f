"""After any edits, reloads and kills in two tabs, the stored state is the acknowledged one.

A kill is simulated by a copy of the clinic directory, made just before a file operation. The next
server opens that copy, so none of the killed server's cleanup has any effect.
"""

import copy
import csv
import itertools
import random
import shutil
import sys
import threading
from contextlib import contextmanager

import pytest
from clinic_api import (
    add_patient,
    add_visit,
    find_files_containing,
    get_visit_directory,
    make_noise_wav,
    open_api,
    upload,
)

from voiceqa.web import csv_export

FILE_EVENTS = ("os.remove", "os.rename")  # every other operation is on a temporary file
_local = threading.local()


def handle_audit_event(event, _):
    if event in FILE_EVENTS and (callback := getattr(_local, "callback", None)):
        _local.callback = None  # its own file operations don't count
        callback()
        _local.callback = callback


sys.addaudithook(handle_audit_event)


@contextmanager
def call_before_file_operations(callback):
    _local.callback = callback
    try:
        yield
    finally:
        _local.callback = None


@pytest.fixture(autouse=True)
def disable_background_writes(monkeypatch):
    """The tests write the tables in their own thread, so that a kill can interrupt that too."""
    monkeypatch.setattr(csv_export.TableWriter, "schedule_write", lambda _: None)


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def write_files(directory, files):
    for path, content in files.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_bytes(content)


def read_state(api):
    """Return every value by its key: the URL of its record, and its field or scale."""
    state = {("clinic", "reading"): api.get("clinic").json()["preferences"]["reading"]}
    for patient in api.get("patients").json():
        patient_url = f"patients/{patient['id']}"
        state[patient_url, "name"] = patient["name"]
        for visit in api.get(patient_url).json()["visits"]:
            visit_url = f"visits/{visit['id']}"
            state[visit_url, "parent"] = patient_url
            state[visit_url, "notes"] = visit["notes"]
            for scale in ("grade", "strain"):
                state[visit_url, scale] = visit["own_ratings"].get(scale)
            for recording in visit["recordings"]:
                url = f"{visit_url}/recordings/{recording['id']}"
                path = get_visit_directory(api.repository.directory, visit) / recording["id"]
                state[url, "parent"] = visit_url
                state[url, "segments"] = recording["segments"]
                state[url, "audio"] = path.with_suffix(".wav").read_bytes()
    return state


def assert_directory_matches(api, state):
    """Require that the directory has no problem, and no audio or table row that isn't in state."""
    directory = api.repository.directory
    assert api.get("problems").json() == []
    audio = [content for content in read_files(directory).values() if content.startswith(b"RIFF")]
    assert sorted(audio) == sorted(value for (_, name), value in state.items() if name == "audio")
    with (directory / "visits.csv").open() as file:
        actual_rows = {(row["patient"], row["notes"]) for row in csv.DictReader(file)}
    visit_urls = {
        state[url, "parent"]
        for (url, name), value in state.items()
        if name == "segments" and value != []
    }
    assert actual_rows == {
        (state[state[url, "parent"], "name"], state[url, "notes"]) for url in visit_urls
    }


def remove_record(state, url):
    for child_url in [
        key[0] for key, value in state.items() if key[1] == "parent" and value == url
    ]:
        remove_record(state, child_url)
    for key in [key for key in state if key[0] == url]:
        del state[key]


def make_request(rng, view, state):
    """Choose what a tab that shows `view` does next, while the server has `state`.

    Returns:
        The arguments of `api.request`, the expected status, and the expected state afterwards.
    """
    state = copy.copy(state)
    new_id = f"{rng.getrandbits(48):012x}"
    urls = sorted({url for url, _ in view} - {"clinic"})
    action = rng.choices(["edit", "add", "delete"], [6, 4, 1])[0] if urls else "add"
    url = rng.choice(urls) if urls else None
    if action == "edit":
        key = rng.choice(sorted(key for key in view if key[1] not in ("parent", "audio")))
        return *make_edit(rng, key, view, state, new_id), state
    is_stored = any(key[0] == url for key in state)
    if action == "delete":
        remove_record(state, url)
        has_visit = "recordings" not in url or (view[url, "parent"], "notes") in state
        return {"method": "DELETE", "url": url}, 200 if has_visit else 404, state
    if url is None or rng.random() < 0.1:
        state[f"patients/{new_id}", "name"] = f"patient {new_id}"
        body = {"id": new_id, "name": f"patient {new_id}"}
        return {"method": "POST", "url": "patients", "json": body}, 200, state
    if url.startswith("patients"):
        if is_stored:
            fields = {"parent": url, "notes": "", "grade": None, "strain": None}
            state |= {(f"visits/{new_id}", name): value for name, value in fields.items()}
        request = {"method": "POST", "url": f"{url}/visits", "json": {"id": new_id}}
        return request, 200 if is_stored else 404, state

    query = {"id": new_id, "name": "a.wav"}
    visit_url = url
    if "recordings" in url:
        visit_url = view[url, "parent"]
        query["replace"] = url.split("/")[-1]
        remove_record(state, url)
    content = make_noise_wav(int(new_id, 16))
    request = {"method": "POST", "url": f"{visit_url}/recordings", "params": query}
    if has_visit := (visit_url, "notes") in state:
        fields = {"parent": visit_url, "segments": None, "audio": content}
        state |= {(f"{request['url']}/{new_id}", name): value for name, value in fields.items()}
    return request | {"content": content}, 200 if has_visit else 404, state


def make_edit(rng, key, view, state, text):
    url, name = key
    if name in ("grade", "strain"):
        value = rng.choice([None, 0, 1.5, 3])
        body = {"own_ratings": {name: value}, "expected": {"own_ratings": {name: view[key]}}}
    else:
        segments = [None, [], [["a", 0.1, 0.3]], [["speech", 0, 0.2], ["i", 0.3, 0.5]]]
        value = rng.choice(segments) if name == "segments" else f"text {text}"
        body = {name: value, "expected": {name: view[key]}}
    status = 404
    if key in state:
        status = 200 if state[key] in (view[key], value) else 409
    if status == 200:
        state[key] = view[key] = value
    return {"method": "PATCH", "url": url, "json": body}, status


def send_and_record_files(api, request):
    """Send `request`, write the tables, and return the response and each state of the files."""
    snapshots = []

    def record_files():
        if (files := read_files(api.repository.directory)) not in snapshots:
            snapshots.append(files)

    with call_before_file_operations(record_files):
        response = api.request(**request)
        api.repository.tables.write()
    record_files()
    return response, snapshots


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_random_edits_reloads_and_kills_in_two_tabs(tmp_path, seed):
    rng = random.Random(seed)
    statuses = set()
    directory = tmp_path / "clinic"
    with open_api(directory) as api:
        state = read_state(api)
    views = [copy.copy(state), copy.copy(state)]
    for _ in range(10):
        with open_api(directory) as api:
            assert read_state(api) == state
            for _ in range(15):
                tab_index = rng.randrange(2)
                if rng.random() < 0.3:  # a reload
                    views[tab_index] = read_state(api)
                    assert views[tab_index] == state
                request, expected_status, state = make_request(rng, views[tab_index], state)
                for _ in range(rng.choice([1, 1, 2])):  # a double click, or a lost response
                    response = api.request(**request)
                    assert response.status_code == expected_status, response.text
                statuses.add(expected_status)
            request, expected_status, next_state = make_request(rng, views[tab_index], state)
            _, snapshots = send_and_record_files(api, request)

        shutil.rmtree(directory)
        write_files(directory, rng.choice(snapshots))
        with open_api(directory) as api:
            recovered_state = read_state(api)
            assert recovered_state in (state, next_state)
            assert_directory_matches(api, recovered_state)
            assert api.request(**request).status_code == expected_status
        state = next_state
    with open_api(directory) as api:
        assert read_state(api) == state
        assert_directory_matches(api, state)
    assert statuses == {200, 404, 409}


@pytest.mark.slow
@pytest.mark.parametrize("action", ["rename", "replace", "delete recording", "delete patient"])
def test_a_kill_at_any_file_operation_leaves_the_old_or_the_new_state(tmp_path, action):
    with open_api(tmp_path / "clinic") as api:
        visit = add_visit(api, add_patient(api, "Ann"))
        visit = upload(api, visit, make_noise_wav(), "old take.wav").json()
        rating_path = get_visit_directory(tmp_path / "clinic", visit) / "rating.json"
        rating_path.write_text('{"assessment": {"file": "old take.wav"}}')
        api.repository.tables.write()
        old_state = read_state(api)
        old_id = visit["recordings"][0]["id"]
        patient_url = f"patients/{visit['patient']}"
        recordings_url = f"visits/{visit['id']}/recordings"
        renaming = {"name": "Bob", "expected": {"name": "Ann"}}
        method, url, arguments, erased_text = {
            "rename": ("PATCH", patient_url, {"json": renaming}, b"Ann"),
            "replace": (
                "POST",
                f"{recordings_url}?name=new.wav&replace={old_id}",
                {"content": make_noise_wav(1)},
                b"old take",
            ),
            "delete recording": ("DELETE", f"{recordings_url}/{old_id}", {}, b"old take"),
            "delete patient": ("DELETE", patient_url, {}, b"Ann"),
        }[action]
        response, snapshots = send_and_record_files(api, {"method": method, "url": url} | arguments)
        response.raise_for_status()
        new_state = read_state(api)
    states = []
    for index, files in enumerate(snapshots):
        write_files(tmp_path / str(index), files)
        with open_api(tmp_path / str(index)) as api:
            states.append(read_state(api))
            assert_directory_matches(api, states[-1])
        if states[-1] == new_state:
            assert not find_files_containing(tmp_path / str(index), erased_text)
    assert [state for state, _ in itertools.groupby(states)] == [old_state, new_state]
