"""Text fields and the edit queue: the server stores exactly what the user typed."""

import random

import pytest
from page_helpers import (
    add_visit,
    call_api,
    click_button,
    double_click_slowly,
    expect_status,
    fail_with_full_disk,
    fetch_visit,
    get_button,
    get_input,
    hold_requests,
    intercept_requests,
    open_screen,
    open_visit,
    record_dialogs,
    type_text,
    wait_for_writes,
    wait_with_events,
)
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


@pytest.fixture
def visit(api, patient, page):
    """An empty visit, which is open in `page`."""
    visit = add_visit(api, patient, date="2025-11-05")
    open_visit(page, visit)
    return visit


def type_date(page, digits):
    get_input(page, "Date").click(position={"x": 16, "y": 16})  # the month
    page.keyboard.type(digits)
    page.keyboard.press("Enter")


def test_a_date_typed_key_by_key_is_stored_once(page, api, visit):
    type_date(page, "01152026")
    expect_status(page, "Saved.")
    stored_visit = fetch_visit(api, visit)
    assert (stored_visit["date"], stored_visit["revision"]) == ("2026-01-15", visit["revision"] + 1)

    type_date(page, "011526")
    expect(page.get_by_role("alert")).to_contain_text("0026")
    expect(get_input(page, "Date")).to_have_value("2026-01-15")
    assert fetch_visit(api, visit) == stored_visit


def test_a_rejected_edit_is_rolled_back_and_its_error_clears_once_corrected(page, visit):
    for label, invalid_text, stored_text, valid_text in (
        ("Your Grade", "1-2", "", "1.5"),
        ("Your Grade", "22", "1.5", "2"),
        ("Visit", " ", "Visit 1", "pre"),
    ):
        type_text(page, label, invalid_text, then_press="Tab")
        expect(page.get_by_role("alert")).to_contain_text(f"{label}: not saved")
        expect(get_input(page, label)).to_have_value(stored_text)
        type_text(page, "Examiner", valid_text, then_press="Enter")
        expect_status(page, "Not saved.")
        type_text(page, label, valid_text, then_press="Tab")
        expect_status(page, "Saved.")
        expect(page.get_by_role("alert")).to_have_count(0)


def test_a_response_never_overwrites_a_field_that_is_being_edited(page, api, visit):
    with hold_requests(page, "PATCH", "/visits/"):
        type_text(page, "Examiner", "Dr ", then_press="Enter")
        page.keyboard.type("It")
        expect_status(page, "Saving…")
    expect_status(page, "Not saved yet.")
    page.keyboard.type("o\n")
    expect_status(page, "Saved.")
    assert fetch_visit(api, visit)["examiner"] == "Dr Ito"


def test_a_reload_keeps_the_text_of_the_focused_field(page, api, patient):
    visit = add_visit(api, patient)
    for fragment, label, text, read_stored_value in (
        (
            f"visits/{visit['id']}",
            "Your Grade",
            "2.5",
            lambda: fetch_visit(api, visit)["own_ratings"].get("grade"),
        ),
        (
            f"patients/{patient['id']}",
            "Name or id",
            "Bo",
            lambda: call_api(api, "GET", "patients")[0]["name"],
        ),
        (
            "settings",
            "The text that patients read",
            "Good day",
            lambda: call_api(api, "GET", "clinic")["preferences"]["reading"],
        ),
    ):
        open_screen(page, fragment)
        type_text(page, label, text)
        page.reload()  # Playwright confirms the browser's question
        expect(get_input(page, label)).to_be_visible()
        wait_with_events(page, lambda text=text, read=read_stored_value: str(read()) == text)


def test_leaving_asks_first_only_while_work_is_unsent(page, api, visit):
    with record_dialogs(page) as dialog_types:
        with hold_requests(page, "PATCH", "/visits/"):
            type_text(page, "Examiner", "Ito", then_press="Tab")
            page.keyboard.type("hoarse")
            page.close(run_before_unload=True)
            wait_with_events(page, lambda: dialog_types == ["beforeunload"])
        expect_status(page, "Saved.")
        assert fetch_visit(api, visit)["notes"] == "hoarse"
        page.reload()
    assert len(dialog_types) == 1


def test_a_failed_save_names_its_cause_and_can_be_retried_from_another_screen(page, api, visit):
    with fail_with_full_disk(page, "PATCH", "/visits/"):
        type_text(page, "Notes", "since May")
        page.get_by_role("link", name="Ann Example").click()
        expect(get_button(page, "New visit")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("disk is full")
    page.go_back()
    expect(get_input(page, "Notes")).to_have_value("")
    with intercept_requests(page, "PATCH", "/visits/", lambda route: route.abort()):
        click_button(page, "Try again")
        expect(page.get_by_role("alert")).to_contain_text("doesn't answer")
    expect_status(page, "Not saved.")
    click_button(page, "Try again")
    expect(get_input(page, "Notes")).to_have_value("since May")
    expect_status(page, "Saved.")
    assert fetch_visit(api, visit)["notes"] == "since May"


def test_two_tabs_conflict_only_on_the_same_field(page, api, visit):
    other_tab = page.context.new_page()
    open_visit(other_tab, visit)
    type_text(other_tab, "Examiner", "Roy")
    type_text(page, "Examiner", "Ito", then_press="Enter")
    type_text(page, "Your Grade", "1", then_press="Enter")
    expect_status(page, "Saved.")
    type_text(other_tab, "Your Strain", "2", then_press="Enter")
    expect(other_tab.get_by_role("alert")).to_contain_text("another tab")
    expect(get_input(other_tab, "Examiner")).to_have_value("Ito")
    expect_status(other_tab, "Not saved.")
    stored_visit = fetch_visit(api, visit)
    assert stored_visit["examiner"] == "Ito"
    assert stored_visit["own_ratings"] == {"grade": 1, "strain": 2}

    click_button(other_tab, "Use mine instead")
    expect_status(other_tab, "Saved.")
    assert fetch_visit(api, visit)["examiner"] == "Roy"


def test_a_double_click_adds_one_patient_and_one_visit(page, api):
    open_screen(page, "")
    type_text(page, "New patient's name or id", "Bo")
    get_button(page, "Add patient").dblclick()
    get_button(page, "New visit").dblclick()
    page.get_by_role("link", name="Bo", exact=True).click()
    double_click_slowly(page, get_button(page, "New visit"), get_button(page, "Record").wait_for)
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.get_by_role("alert")).to_have_count(0)
    visit_counts = {row["name"]: row["visit_count"] for row in call_api(api, "GET", "patients")}
    assert visit_counts == {"Ann Example": 0, "Bo": 2}


def test_random_edits_in_two_tabs_store_exactly_what_was_acknowledged(page, api, visit):
    rng = random.Random(0)
    tabs = [page, page.context.new_page()]
    open_visit(tabs[1], visit)
    acknowledged = dict.fromkeys(["Examiner", "Notes", "Your CAPE-V pitch"], "")
    outcomes = set()
    for step_index in range(1, 13):
        tab = rng.choice(tabs)
        label = rng.choice(list(acknowledged))
        if rng.random() < 0.15:
            tab.reload()
            expect(get_input(tab, label)).to_have_value(acknowledged[label])
        is_stale = get_input(tab, label).input_value() != acknowledged[label]
        type_text(tab, label, str(step_index), then_press="Tab")
        wait_for_writes(tab)
        status = tab.locator("#save-status").inner_text()
        outcomes.add(status)
        assert status == ("Not saved." if is_stale else "Saved.")
        if is_stale:
            click_button(tab, "Dismiss")
        else:
            acknowledged[label] = str(step_index)
        expect(get_input(tab, label)).to_have_value(acknowledged[label])
        stored_visit = fetch_visit(api, visit)
        pitch = stored_visit["own_ratings"].get("capev_pitch")
        stored_texts = [
            stored_visit["examiner"],
            stored_visit["notes"],
            f"{pitch:g}" if pitch else "",
        ]
        assert stored_texts == list(acknowledged.values())
    assert outcomes == {"Saved.", "Not saved."}
