"""Stored ratings, the audio cache, and the reports of the local page."""

import io
import os
import re
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from unittest.mock import Mock

import numpy as np
import openpyxl
import pytest
from clinic_api import (
    add_patient,
    add_visit,
    encode_wav,
    find_files_containing,
    get_visit_directory,
    make_noise_wav,
    make_voice_wav,
    open_api,
    rate_visit,
    update_json,
    upload,
)

from voiceqa.inference.pipeline import InferencePipeline
from voiceqa.web import audio_cache, service

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with open_api(tmp_path_factory.mktemp("clinic"), has_model=True) as client:
        yield client


@pytest.fixture
def patient(api):
    patient = add_patient(api, "Ann")
    yield patient
    api.delete(f"patients/{patient['id']}").raise_for_status()


def spy_on(monkeypatch, owner, name):
    """Return a mock that records the calls of a function or a method, which still runs."""
    spy = Mock(wraps=getattr(owner, name))
    monkeypatch.setattr(owner, name, lambda *args, **kwargs: spy(*args, **kwargs))
    return spy


def read_workbook(api):
    """Return the rows of each sheet, as dictionaries."""
    workbook = openpyxl.load_workbook(io.BytesIO(api.get("../study.xlsx").content))
    return {
        sheet.title: [
            dict(zip(next(sheet.values), row, strict=True)) for row in [*sheet.values][1:]
        ]
        for sheet in workbook
    }


def parse_table(page, table_id):
    """Return the text of each cell of a table, as rows."""
    table = re.search(rf'<table id="{table_id}">(.*?)</table>', page, re.DOTALL)[1]
    return [
        [
            " ".join(re.sub("<[^>]*>", "", cell).split())
            for cell in re.split("<t[dh][^>]*>", row)[1:]
        ]
        for row in table.split("<tr")[1:]
    ]


def test_a_rating_is_computed_again_only_if_its_audio_changes(api, patient, monkeypatch):
    visit = add_visit(api, patient, make_voice_wav(grade=0))
    first = rate_visit(api, visit)
    (path,) = get_visit_directory(api.repository.directory, visit).glob("*.wav")
    predict = spy_on(monkeypatch, InferencePipeline, "predict_chunks")
    os.utime(path, (0, 0))  # as a copy of the folder may
    assert rate_visit(api, visit) == first
    assert not predict.called

    path.write_bytes(make_voice_wav(grade=3))
    assert rate_visit(api, visit)["rows"] != first["rows"]
    path.unlink()
    assert rate_visit(api, visit)["rejection_reason"].startswith("a.wav: the file is missing")


def test_another_models_rating_is_kept_until_it_is_replaced_or_outdated(api, patient):
    visits = [
        add_visit(api, patient, make_voice_wav(seed=seed), own_ratings={"grade": 1})
        for seed in range(2)
    ]
    expected = [rate_visit(api, visit) for visit in visits]
    directory = get_visit_directory(api.repository.directory, visits[0])
    path = directory / "rating.json"
    stored = path.read_text().replace(expected[0]["model"], "old (00000000)")
    path.write_text(stored)
    update_json(path, detector_version=0)

    report_url = f"../patients/{patient['id']}/report.html?acoustics"
    page = api.get(report_url).text
    assert "by another model, old" in page
    assert "not compared, since another model rated one" in page
    assert page.count("<circle") == 11
    assert "1 not rated by this model" in api.get("../agreement.html").text
    sheets = read_workbook(api)
    assert [row["n"] for row in sheets["Summary"][:2]] == [0, 1]
    assert [row["model"] for row in sheets["Visits"]] == ["old (00000000)", expected[1]["model"]]
    assert rate_visit(api, visits[0])["is_other_model"]

    ratings = api.post(f"patients/{patient['id']}/ratings", json={"force": True}).json()
    assert list(ratings.values()) == expected
    assert api.get(report_url).text.count("<circle") == 22

    path.write_text(stored)
    next(directory.glob("*.wav")).write_bytes(make_voice_wav(grade=3))
    assert not rate_visit(api, visits[0])["is_other_model"]


def test_a_recording_is_decoded_and_segmented_once(api, patient, monkeypatch):
    decode = spy_on(monkeypatch, audio_cache, "read_channels")
    segment = spy_on(monkeypatch, audio_cache, "segment_with_tasks")
    visit = add_visit(api, patient, make_voice_wav(seed=77))  # no other test has cached this audio
    visit_url = f"visits/{visit['id']}"
    recording_url = f"{visit_url}/recordings/{visit['recordings'][0]['id']}"
    rate_visit(api, visit)
    for url in (
        f"{visit_url}/segmentation",
        f"{recording_url}/audio.wav",
        f"{recording_url}/spectrogram.png",
        f"../{visit_url}/report.html",
    ):
        api.get(url).raise_for_status()
    assert (decode.call_count, segment.call_count) == (1, 1)
    api.patch(recording_url, json={"segments": [["a", 0.5, 1.5]], "expected": {"segments": None}})
    assert "your segments were used" in rate_visit(api, visit)["notes"]
    assert decode.call_count == 1


def test_saves_and_deletions_complete_during_a_rating(api, patient, monkeypatch):
    visit = upload(api, add_visit(api, patient), make_voice_wav(), "secret.wav").json()
    url = f"visits/{visit['id']}/recordings/{visit['recordings'][0]['id']}"
    started = Event()
    resumed = Event()
    predict = InferencePipeline.predict_chunks

    def predict_when_resumed(*args):
        started.set()
        assert resumed.wait(60)
        return predict(*args)

    monkeypatch.setattr(InferencePipeline, "predict_chunks", predict_when_resumed)
    with ThreadPoolExecutor() as pool:
        rating = pool.submit(rate_visit, api, visit)
        assert started.wait(60)
        changes = {"segments": [["a", 0.5, 1.5]], "expected": {"segments": None}}
        statuses = [api.patch(url, json=changes).status_code, api.delete(url).status_code]
        resumed.set()
    assert statuses == [200, 200]
    assert "rows" in rating.result()
    assert rating.result()["revision"] == visit["revision"]
    assert not find_files_containing(api.repository.directory, b"secret")


def test_a_rejection_names_the_uploaded_file_and_not_its_stored_path(api, patient):
    visit = add_visit(api, patient, encode_wav(np.zeros(16_000)))
    assert rate_visit(api, visit)["rejection_reason"].startswith("a.wav: the recording is silent")

    visit = upload(api, add_visit(api, patient, make_voice_wav()), make_noise_wav(), "b.wav").json()
    readable_id, corrupt_id = (recording["id"] for recording in visit["recordings"])
    directory = get_visit_directory(api.repository.directory, visit)
    (directory / f"{corrupt_id}.wav").write_bytes(b"not audio")
    segmentations = api.get(f"visits/{visit['id']}/segmentation").json()
    assert segmentations[readable_id]["segments"]
    for message in (rate_visit(api, visit)["rejection_reason"], segmentations[corrupt_id]["error"]):
        assert "b.wav: " in message
        assert corrupt_id not in message


def test_a_take_is_checked_without_the_model_and_is_not_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(service, "LOAD_WAIT_SECONDS", 0)
    with open_api(tmp_path) as api:
        voice, silence = (
            api.post("takes/check?task=a", content=content).json()
            for content in (make_voice_wav(), encode_wav(np.zeros(16_000)))
        )
        assert (voice["has_voice"], silence["has_voice"]) == (True, False)
        assert "No voice" in silence["warnings"][0]
        assert not find_files_containing(tmp_path, b"RIFF")


def test_the_reports_name_each_visit_and_include_the_examiners_ratings(api, patient):
    third = add_visit(api, patient, make_voice_wav(grade=3), date="2026-03-01")
    second = add_visit(
        api, patient, make_voice_wav(("a", "speech")), date="2026-02-01", own_ratings={"grade": 0.5}
    )
    first = add_visit(api, patient, date="2026-01-01", own_ratings={"grade": 2, "capev_pitch": 40})
    add_visit(api, patient, name="empty")

    page = api.get(f"../patients/{patient['id']}/report.html").text
    assert "empty" not in page.split("</style>")[1]
    assert page.count('class="examiner"') == 3
    assert parse_table(page, "examiner-1") == [
        ["", "A: Visit 3", "B: Visit 2", "Change"],
        ["Grade", "2", "0.5", "-1.5"],
        ["CAPE-V pitch", "40", "-", ""],
    ]
    header, grade_row, *_ = parse_table(page, "model-1")
    assert header[1:4] == ["B: Visit 2", "C: Visit 1", "Change"]
    assert grade_row[1:3] == [
        rate_visit(api, visit)["rows"]["grade"]["value"] for visit in (second, third)
    ]
    before, after, change = re.match(r"(\S+) to (\S+): (\S+)", grade_row[3]).groups()
    assert float(after) - float(before) == pytest.approx(float(change))

    page = api.get(f"../visits/{first['id']}/report.html").text
    assert re.search(r"CAPE-V pitch\s+<td[^>]*><strong>40<", page)

    sheets = read_workbook(api)
    visits, changes = sheets["Visits"], sheets["Change"]
    agreement = sheets["Agreement"][0]
    assert agreement["mean_error"] == pytest.approx(visits[1]["grade"] - 0.5)
    assert (agreement["visits"], agreement["no_model_rating"], agreement["no_rating"]) == (1, 1, 1)
    assert [(row["visit"], row["examiner_grade"], row["grade"] is None) for row in visits] == [
        ("Visit 3", 2, True),
        ("Visit 2", 0.5, False),
        ("Visit 1", None, False),
    ]
    assert [(row["first_visit"], row["status"]) for row in changes] == [("Visit 2", "ok")]
    assert changes[0]["grade_before"] == pytest.approx(float(before), abs=0.051)
