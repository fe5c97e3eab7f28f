"""The guided recorder: a saved take is never lost, and a faulty one is never saved unasked."""

import re

import pytest
import soundfile
from page_helpers import (
    add_visit,
    click_button,
    disable_rating,
    double_click_slowly,
    expect_status,
    fail_with_full_disk,
    fetch_visit,
    get_button,
    hold_requests,
    open_screen,
    record_dialogs,
    wait_with_events,
)
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

# Exposes the microphone's track, through which a test silences or unplugs it.
EXPOSE_TRACK_SCRIPT = """() => {
    const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    navigator.mediaDevices.getUserMedia = async (constraints) => {
        const stream = await getUserMedia(window.forcedConstraints ?? constraints);
        [window.track] = stream.getAudioTracks();
        return stream;
    };
}"""


@pytest.fixture
def visit(api, patient, page):
    """An empty visit, which `page` has reached from its patient. It is never rated."""
    visit = add_visit(api, patient)
    disable_rating(page)
    open_screen(page, f"patients/{patient['id']}")
    page.evaluate(EXPOSE_TRACK_SCRIPT)
    page.get_by_role("link", name=visit["name"]).click()
    return visit


def get_recorder(page):
    return page.get_by_role("dialog", name="Record")


def start_take(page, button_name="Start"):
    """Start a take, and wait until it is at least a second long."""
    click_button(page, button_name)
    expect(page.get_by_role("timer")).to_have_text(re.compile("^[1-9]"))


def record_take(page, button_name="Start"):
    start_take(page, button_name)
    click_button(page, "Stop")


def expect_saved(page):
    expect(get_recorder(page).get_by_text("Saved.", exact=True)).to_be_visible()


def fetch_recording_ids(api, visit):
    return [recording["id"] for recording in fetch_visit(api, visit)["recordings"]]


def test_takes_are_stored_unprocessed_and_replaced_only_on_request(
    page, api, visit, clinic_directory
):
    click_button(page, "Record")
    double_click_slowly(page, get_button(page, "Start"), get_button(page, "Stop").wait_for)
    expect(get_recorder(page)).to_contain_text("Recording…")
    click_button(page, "Cancel")
    record_take(page)
    expect_saved(page)
    settings = page.evaluate("track.getSettings()")
    assert not any(
        settings[name] for name in ("echoCancellation", "noiseSuppression", "autoGainControl")
    )
    (first_id,) = fetch_recording_ids(api, visit)
    click_button(page, "Close")

    click_button(page, "Record")  # as after a warning on the visit's screen
    record_take(page)
    expect(get_recorder(page)).to_contain_text("Should this take replace the earlier take?")
    assert fetch_recording_ids(api, visit) == [first_id]
    click_button(page, "Replace the earlier take")
    expect_saved(page)
    (recording_path,) = clinic_directory.rglob("*.wav")
    assert recording_path.stem != first_id
    assert soundfile.info(recording_path).subtype == "FLOAT"
    assert soundfile.info(recording_path).samplerate == settings["sampleRate"]

    record_take(page, "Retake")
    click_button(page, "Keep both")
    click_button(page, "Next")
    expect(page.get_by_text("cool May morning")).to_be_visible()
    click_button(page, "Skip")
    expect(page.get_by_role("heading", level=3)).to_have_text(["vowel a.wav", "vowel a 2.wav"])
    assert [recording["task"] for recording in fetch_visit(api, visit)["recordings"]] == ["a", "a"]


def test_an_abandoned_or_silent_retake_keeps_the_saved_take(page, api, visit):
    click_button(page, "Record")
    record_take(page)
    expect_saved(page)
    saved_visit = fetch_visit(api, visit)

    click_button(page, "Retake")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog", name="Discard this take?")).to_be_visible()
    page.keyboard.press("Escape")
    click_button(get_recorder(page), "Cancel")
    expect(get_recorder(page)).to_contain_text("The earlier take is kept.")

    page.evaluate("track.enabled = false")
    expect(page.get_by_role("meter")).to_have_attribute("value", "-60")
    record_take(page, "Retake")
    expect(get_recorder(page)).to_contain_text("No voice")
    expect(get_button(page, "Discard the new take")).to_be_focused()
    page.keyboard.press("Enter")

    click_button(page, "Retake")
    question = page.get_by_role("dialog", name="Discard this take?")
    page.go_back()
    click_button(question, "Cancel")
    expect(page).to_have_url(re.compile(visit["id"]))
    expect(get_recorder(page)).to_contain_text("Recording…")
    page.go_back()
    page.go_back()
    expect(question).to_have_count(1)
    click_button(question, "Discard")
    expect(get_button(page, "Add patient")).to_be_visible()
    assert page.evaluate("track.readyState") == "ended"
    assert fetch_visit(api, visit) == saved_visit


def test_a_take_is_either_discarded_or_saved_whenever_the_user_leaves(page, api, visit):
    question = page.get_by_role("dialog", name="Discard this take?")
    click_button(page, "Record")
    with (
        page.expect_request_finished(lambda request: "takes/check" in request.url),
        hold_requests(page, "POST", "takes/check"),
    ):
        record_take(page)
        page.keyboard.press("Escape")
        expect(question).to_be_visible()
    click_button(question, "Discard")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect_status(page, "")
    assert not fetch_recording_ids(api, visit)

    click_button(page, "Record")
    with hold_requests(page, "POST", r"/recordings\?"):
        record_take(page)
        expect_status(page, "Saving…")
        page.go_back()
    expect(get_button(page, "New visit")).to_be_visible()  # without a question
    assert len(fetch_recording_ids(api, visit)) == 1


def test_a_take_is_not_saved_if_the_microphone_is_unplugged(page, api, visit):
    click_button(page, "Record")
    start_take(page)
    page.evaluate("track.stop(); track.dispatchEvent(new Event('ended'))")
    expect(get_recorder(page)).to_contain_text("this take is incomplete")
    click_button(page, "Discard the take")
    assert not fetch_recording_ids(api, visit)
    record_take(page)  # the microphone is opened again
    expect_saved(page)


def test_a_take_survives_a_failed_save_until_the_user_discards_it(page, api, visit):
    click_button(page, "Record")
    with fail_with_full_disk(page, "POST", r"/recordings\?"):
        record_take(page)
        expect(get_recorder(page)).to_contain_text("disk is full")
    click_button(page, "Close")
    click_button(page.get_by_role("dialog", name="Discard this take?"), "Cancel")
    with record_dialogs(page) as dialog_types:
        page.close(run_before_unload=True)
        wait_with_events(page, lambda: dialog_types == ["beforeunload"])
    with page.expect_download() as download:
        click_button(page, "Download the take")
    assert soundfile.info(download.value.path()).duration >= 1
    click_button(get_recorder(page), "Try again")
    expect_saved(page)
    assert len(fetch_recording_ids(api, visit)) == 1


def test_microphone_faults_are_explained_until_they_are_resolved(page, visit):
    for error_name, message in (("NotAllowedError", "may not use"), ("NotFoundError", "No micro")):
        page.evaluate(
            "name => { navigator.mediaDevices.getUserMedia = () => "
            "Promise.reject(new DOMException('', name)); }",
            error_name,
        )
        click_button(page, "Record")
        expect(page.get_by_role("alert")).to_contain_text(message)
    page.evaluate("delete navigator.mediaDevices.getUserMedia")
    page.evaluate(EXPOSE_TRACK_SCRIPT)
    page.evaluate("window.forcedConstraints = {audio: {noiseSuppression: true}}")
    click_button(page, "Record")
    expect(get_recorder(page)).to_contain_text(re.compile("did not turn off .*noise suppression"))
    expect(get_button(page, "Start anyway")).to_be_visible()
    expect(page.locator("[role=alert]")).to_have_count(0)
