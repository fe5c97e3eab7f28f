"""A clinic directory after copies, sync conflicts and damage, and what a deletion leaves in it."""

import shutil

import pytest
from clinic_api import (
    add_patient,
    add_visit,
    find_files_containing,
    get_visit_directory,
    make_noise_wav,
    open_api,
    update_json,
)
from platform_rules import apply_rules, open_in_excel

from voiceqa.errors import VoiceqaError
from voiceqa.web.scanning import read_clinic


@pytest.fixture
def visit(tmp_path):
    """Ann's visit, in a closed clinic at tmp_path that also has Bob's."""
    with open_api(tmp_path) as api:
        add_visit(api, add_patient(api, "Bob"), make_noise_wav(1))
        return add_visit(api, add_patient(api, "Ann"), make_noise_wav(), own_ratings={"grade": 1})


def list_problems(api):
    return [(problem["kind"], problem["path"]) for problem in api.get("problems").json()]


def list_patient_names(api):
    return [patient["name"] for patient in api.get("patients").json()]


def test_copies_are_listed_and_never_read_as_records(visit, tmp_path):
    patient_path = f"patients/{visit['patient']}"
    visit_path = f"{patient_path}/{visit['id']}"
    copies = {
        f"{visit_path}/visit (conflicted copy).json": f"{visit_path}/visit.json",
        f"{visit_path}/{'d' * 12}.wav": f"{visit_path}/{visit['recordings'][0]['id']}.wav",
        f"{visit_path} 2": visit_path,
        f"{patient_path}/{'e' * 12}": visit_path,
        f"{patient_path} (conflicted copy)": patient_path,
        f"patients/{'f' * 12}": patient_path,
        "visits 2.csv": "visits.csv",
    }
    for copy, source in copies.items():
        copy_path = shutil.copytree if (tmp_path / source).is_dir() else shutil.copy
        copy_path(tmp_path / source, tmp_path / copy)
    for name in ("Thumbs.db", ".DS_Store", "consent.pdf"):
        (tmp_path / visit_path / name).touch()
    with open_api(tmp_path) as api:
        assert sorted(list_problems(api)) == [("stray", path) for path in sorted(copies)]
        api.patch(f"visits/{visit['id']}", json={"notes": "saved", "expected": {"notes": ""}})
    with open_api(tmp_path) as api:
        (stored,) = api.get(patient_path).json()["visits"]
        assert stored["notes"] == "saved"
        warnings = " ".join(api.delete(patient_path).json()["warnings"])
        assert "(conflicted copy)" in warnings
        assert "visits 2.csv" in warnings
        assert "f" * 12 in warnings
    with open_api(tmp_path) as api:
        assert list_patient_names(api) == ["Bob"]
        for problem in api.get("problems").json():
            assert api.delete(f"problems/{problem['id']}").json() == {"warnings": []}
        assert list_problems(api) == []
    assert not find_files_containing(tmp_path, b"Ann")
    assert not find_files_containing(tmp_path, make_noise_wav())


def test_a_copy_without_its_original_is_not_called_redundant(visit, tmp_path):
    visit_directory = get_visit_directory(tmp_path, visit)
    with open_api(tmp_path) as api:
        for directory in (visit_directory, visit_directory.parent):
            copy_path = shutil.copytree(directory, directory.with_name(f"{directory.name} 2"))
            assert "only version" not in api.post("problems/scan", json={}).text
            shutil.rmtree(directory)
            (problem,) = api.post("problems/scan", json={}).json()
            assert f"only version. To use it, rename it to {directory.name}." in problem["message"]
            copy_path.rename(directory)
            assert api.post("problems/scan", json={}).json() == []


@pytest.mark.parametrize("filename", ["patient.json", "visit.json"])
@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (None, "is missing"),
        (b"\xff\x00", "is damaged"),
        (b'{"format_version": 1, "recordings": [1]}', "is damaged"),
        (b'{"format_version": 99}', "newer voiceqa"),
    ],
)
def test_an_unreadable_record_is_reported_until_it_is_restored(
    visit, tmp_path, filename, content, expected_message
):
    (path,) = (tmp_path / "patients" / visit["patient"]).rglob(filename)
    original = path.read_bytes()
    path.unlink()
    if content:
        path.write_bytes(content)
    url = f"visits/{visit['id']}" if filename == "visit.json" else f"patients/{visit['patient']}"
    with open_api(tmp_path) as api:
        (problem,) = api.get("problems").json()
        assert expected_message in problem["message"]
        assert problem["can_delete"] == (expected_message != "newer voiceqa")
        assert expected_message in api.get(url).text
        assert expected_message in api.delete(url).text
        assert "Bob" in list_patient_names(api)

        path.write_bytes(original)
        api.delete(f"problems/{problem['id']}").raise_for_status()  # erases nothing now
        assert list_problems(api) == []
        assert api.get(f"visits/{visit['id']}").json() == visit


def test_a_missing_recording_is_reported_until_it_is_deleted(visit, tmp_path):
    with open_api(tmp_path) as api:
        (path,) = get_visit_directory(tmp_path, visit).glob("*.wav")
        path.unlink()
        (problem,) = api.post("problems/scan", json={}).json()
        assert problem["message"].startswith("The recording a.wav of Ann, Visit 1, is missing.")
        assert str(path) in api.get(f"visits/{visit['id']}/segmentation").json()[path.stem]["error"]
        api.delete(f"visits/{visit['id']}/recordings/{path.stem}").raise_for_status()
        assert list_problems(api) == []


def test_damaged_settings_are_backed_up_and_newer_ones_are_refused(visit, tmp_path):
    path = tmp_path / "clinic.json"
    path.unlink()
    with open_api(tmp_path) as api:
        assert list_problems(api) == [("missing", "clinic.json")]
    path.write_text('{"reading": "Our text')
    with open_api(tmp_path) as api:
        assert list_problems(api) == [("damaged", "clinic.json")]
        assert list_patient_names(api) == ["Ann", "Bob"]
        api.patch("clinic", json={"rate_blind": True, "expected": {"rate_blind": False}})
        ((_, backup_name),) = list_problems(api)
        assert "Our text" in (tmp_path / backup_name).read_text()
    update_json(path, format_version=99)
    with pytest.raises(VoiceqaError, match="has format 99"), open_api(tmp_path):
        pass


def test_read_clinic_changes_no_file(visit, tmp_path):
    def list_modification_times():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    expected = list_modification_times()
    clinic = read_clinic(tmp_path)
    (_, (stored,)), _ = clinic.list_patients_with_visits()
    assert clinic.get_recording_path(stored, stored.recordings[0]).read_bytes() == make_noise_wav()
    assert list_modification_times() == expected


def test_a_deletion_is_refused_while_a_table_is_open(visit, tmp_path):
    with apply_rules("windows", tmp_path), open_api(tmp_path) as api:
        visit_url = f"visits/{visit['id']}"
        recording_url = f"{visit_url}/recordings/{visit['recordings'][0]['id']}"
        with open_in_excel(tmp_path / "ratings.csv"):
            for url in (recording_url, visit_url, f"patients/{visit['patient']}"):
                response = api.delete(url)
                assert response.status_code == 423
                assert "ratings.csv" in response.text
        assert api.get(visit_url).json() == visit
        assert "Ann" in (tmp_path / "visits.csv").read_text()
        assert api.delete(f"patients/{visit['patient']}").json() == {"warnings": []}
        assert not find_files_containing(tmp_path, b"Ann")


def test_a_deletion_works_after_a_sync_tool_removed_the_temp_directory(visit, tmp_path):
    with open_api(tmp_path) as api:
        (tmp_path / ".passing").rmdir()
        api.delete(f"patients/{visit['patient']}").raise_for_status()
        assert not find_files_containing(tmp_path, b"Ann")


def test_a_deletion_warns_of_a_copy_that_could_not_be_erased(visit, tmp_path, monkeypatch):
    directory = get_visit_directory(tmp_path, visit)
    shutil.copytree(directory, f"{directory} 2")
    with open_api(tmp_path) as api:
        (problem,) = api.get("problems").json()
        with monkeypatch.context() as patch:
            patch.setattr(shutil, "rmtree", lambda *_, **__: None)
            (warning,) = api.delete(f"problems/{problem['id']}").json()["warnings"]
    assert "will be erased when voiceqa next starts" in warning


def test_a_deletion_warns_of_a_table_that_the_user_edited(visit, tmp_path):
    with open_api(tmp_path) as api:
        with (tmp_path / "visits.csv").open("a") as file:
            file.write("my own row\n")
        (warning,) = api.delete(f"patients/{visit['patient']}").json()["warnings"]
        (backup_path,) = find_files_containing(tmp_path, b"my own row")
        assert backup_path.name in warning
