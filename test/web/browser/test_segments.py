"""The editor of a recording: corrections by mouse and keyboard, their ratings, and the zoom."""

import io

import pandas as pd
import pytest
from page_helpers import (
    add_visit,
    call_api,
    click_button,
    disable_rating,
    double_click_slowly,
    encode_wav,
    expect_status,
    fail_with_full_disk,
    fetch_visit,
    get_button,
    get_input,
    hold_requests,
    open_visit,
    type_text,
    wait_for_writes,
    wait_with_events,
)
from playwright.sync_api import expect

from voiceqa.cli.main import main

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def wav_bytes():
    return encode_wav(["a", "speech", "a"])


@pytest.fixture
def visit(api, patient, page, wav_bytes):
    """A visit with three segments, open in `page`. Its rating requests are never answered."""
    visit = add_visit(api, patient, wav_bytes)
    disable_rating(page)
    open_visit(page, visit)
    expect(get_segments(page)).to_have_count(3)
    return visit


def get_segments(page):
    return page.locator(".segment")


def read_segment_labels(page):
    return get_segments(page).evaluate_all("nodes => nodes.map(node => node.ariaLabel)")


def fetch_segments(api, visit):
    return fetch_visit(api, visit)["recordings"][0]["segments"]


def drag_horizontally(page, locator, pixels):
    locator.hover()
    box = locator.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2 + pixels, box["y"] + box["height"] / 2, steps=3)
    page.mouse.up()


def read_page_ratings(page):
    wait_for_writes(page)
    expect(page.locator(".ratings")).to_have_attribute("aria-busy", "false")
    return page.locator(".ratings strong").all_inner_texts()


def compute_cli_ratings(clinic_directory, capsys):
    """Run `voiceqa assess` on the clinic's tables, and format the ratings as the page does."""
    visits_option = ["--visits", str(clinic_directory / "visits.csv")]
    segments_option = ["--segments", str(clinic_directory / "segments.csv")]
    assert main(["assess", *visits_option, *segments_option, "--format", "csv"]) == 0
    row = pd.read_csv(io.StringIO(capsys.readouterr().out)).iloc[0]
    return [
        f"{value:.0f}" if "capev" in scale else f"{value:.1f}"
        for scale, value in row["grade":"capev_loudness"].items()
    ]


def test_corrections_are_rated_as_by_the_cli_and_can_be_undone(
    page, api, patient, wav_bytes, clinic_directory, capsys
):
    open_visit(page, add_visit(api, patient, wav_bytes))
    initial_ratings = read_page_ratings(page)
    segments = get_segments(page)
    expect(segments).to_have_count(3)
    initial_labels = read_segment_labels(page)

    drag_horizontally(page, page.locator(".segment.speech i.end"), -170)
    expect(get_button(page, "Undo corrections")).to_be_visible()
    segments.nth(2).click()
    page.keyboard.press("Delete")
    click_button(page, "Add a segment")
    page.get_by_role("combobox", name="Segment").select_option("a")
    segments.nth(0).click()
    page.keyboard.press("ArrowRight")
    page.get_by_role("combobox", name="Segment").select_option("i")
    labels = read_segment_labels(page)
    assert [label.partition(",")[0] for label in labels] == ["/i/", "speech", "/a/"]
    corrected_ratings = read_page_ratings(page)
    assert corrected_ratings != initial_ratings
    wait_with_events(page, lambda: '"i"' in (clinic_directory / "segments.csv").read_text())
    assert corrected_ratings == compute_cli_ratings(clinic_directory, capsys)

    page.reload()
    expect(segments).to_have_count(3)
    assert read_segment_labels(page) == labels
    click_button(page, "Undo corrections")
    expect(page.locator(".ratings strong")).to_have_text(initial_ratings)
    wait_with_events(page, lambda: read_segment_labels(page) == initial_labels)
    expect(get_button(page, "Undo corrections")).to_be_hidden()
    click_button(page, "Play")
    expect(get_button(page, "Stop")).to_be_visible()


def test_corrections_are_saved_while_the_rating_is_pending(page, api, visit):
    for remaining_count in (2, 1):
        get_segments(page).first.click()
        page.keyboard.press("Delete")
        expect_status(page, "Saved.")
        assert len(fetch_segments(api, visit)) == remaining_count
    expect(page.locator(".ratings")).to_have_attribute("aria-busy", "true")


def test_key_presses_during_a_save_are_all_stored(page, api, visit):
    get_segments(page).nth(1).click()
    initial_start = float(get_input(page, "From (s)").input_value())
    with hold_requests(page, "PATCH", "/recordings/"):
        for _ in range(5):
            page.keyboard.press("ArrowRight")
    expect_status(page, "Saved.")
    assert fetch_segments(api, visit)[1][1] == pytest.approx(initial_start + 0.5, abs=0.011)


def test_a_rejected_correction_is_rolled_back(page, api, visit):
    other_tab = page.context.new_page()
    disable_rating(other_tab)
    open_visit(other_tab, visit)
    get_segments(other_tab).first.click()
    with fail_with_full_disk(other_tab, "PATCH", "/recordings/"):
        other_tab.keyboard.press("Delete")
        expect(other_tab.get_by_role("alert")).to_contain_text("disk is full")
    expect(get_segments(other_tab)).to_have_count(3)
    other_tab.keyboard.press("ArrowUp")

    get_segments(page).last.click()
    page.keyboard.press("Delete")
    expect_status(page, "Saved.")
    stored_segments = fetch_segments(api, visit)
    with hold_requests(other_tab, "PATCH", "/recordings/"):
        other_tab.keyboard.press("ArrowRight")
        other_tab.keyboard.press("ArrowRight")  # queued behind the edit that will be rejected
    expect_status(other_tab, "Not saved.")
    expect(other_tab.get_by_role("alert")).to_contain_text("another tab")
    assert read_segment_labels(other_tab) == read_segment_labels(page)
    assert fetch_segments(api, visit) == stored_segments

    other_tab.keyboard.press("ArrowRight")
    expect_status(other_tab, "Saved.")
    assert fetch_segments(api, visit)[1:] == stored_segments[1:]


def test_the_selection_stays_on_its_segment_when_the_indices_change(page, api, visit):
    url = f"visits/{visit['id']}/recordings/{visit['recordings'][0]['id']}"

    def store_from_another_tab(segments):
        expected = {"segments": fetch_segments(api, visit)}
        call_api(api, "PATCH", url, json={"segments": segments, "expected": expected})
        page.evaluate("dispatchEvent(new Event('focus'))")
        expect(get_segments(page)).to_have_count(len(segments))

    segments = [["a", 0, 1], ["i", 1, 2], ["u", 3, 4], ["speech", 4, 5]]
    store_from_another_tab(segments)
    get_segments(page).nth(1).click()
    store_from_another_tab(segments[1:])
    page.keyboard.press("Delete")
    expect_status(page, "Saved.")
    assert fetch_segments(api, visit) == segments[2:]

    get_segments(page).last.click()
    type_text(page, "From (s)", "1")
    type_text(page, "To (s)", "2")
    get_segments(page).first.click()  # commits the range, which puts its segment first
    expect(page.get_by_role("option", name="/u/, 3.00 to 4.00 s", selected=True)).to_be_focused()
    wait_for_writes(page)
    assert fetch_segments(api, visit) == [["speech", 1, 2], ["u", 3, 4]]

    api.delete(url).raise_for_status()
    page.keyboard.press("Delete")
    expect(page.get_by_role("alert")).to_contain_text("has been deleted")
    expect(get_button(page, "Try again")).to_have_count(0)


def test_a_double_click_leaves_out_one_segment(page, api, visit):
    get_segments(page).first.click()
    double_click_slowly(page, get_button(page, "Leave out"), lambda: expect_status(page, "Saved."))
    assert len(fetch_segments(api, visit)) == get_segments(page).count() == 2


def test_any_segment_is_relabelled_and_retimed_by_keyboard(page, api, visit):
    get_button(page, "Add a segment").focus()
    for key in ("Tab", "ArrowDown", "Delete", "Delete", "Tab", "Tab"):  # to the first one's From
        page.keyboard.press(key)
    page.keyboard.type("4")  # beyond its To
    page.keyboard.press("Tab")
    page.keyboard.type("6.5\n")
    expect_status(page, "Saved.")
    assert fetch_segments(api, visit) == [["a", 4, 6.5]]

    click_button(page, "Add a segment")
    page.keyboard.press("Tab")
    page.keyboard.type("an")  # "another vowel"
    expect_status(page, "Saved.")
    stored_segments = fetch_segments(api, visit)
    assert [task for task, *_ in stored_segments] == ["vowel", "a"]

    type_text(page, "To (s)", "5", then_press="Enter")
    expect(page.get_by_role("alert")).to_contain_text("would overlap")
    expect(get_input(page, "To (s)")).to_have_value(f"{stored_segments[0][2]:.2f}")
    assert fetch_segments(api, visit) == stored_segments


def test_zooming_in_keeps_an_edge_in_view_and_makes_dragging_finer(page, api, visit):
    handle = page.locator(".segment.speech i.end")
    handle.click()
    initial_end = float(get_input(page, "To (s)").input_value())
    initial_waveform = page.locator(".tile polygon[points]").get_attribute("points")
    (segmentation,) = api.get(f"visits/{visit['id']}/segmentation").json().values()
    timeline_width = page.locator(".tile").bounding_box()["width"]
    seconds_per_pixel = segmentation["duration_seconds"] / timeline_width
    get_button(page, "Zoom in").click(click_count=3)
    expect(handle).to_be_in_viewport()
    expect(page.locator(".tile polygon[points]")).to_have_count(2)
    expect(page.locator(".tile polygon").first).not_to_have_attribute("points", initial_waveform)
    drag_horizontally(page, handle, -80)
    expect_status(page, "Saved.")
    expected_end = initial_end - 80 * seconds_per_pixel / 8
    assert fetch_segments(api, visit)[1][2] == pytest.approx(expected_end, abs=0.015)
