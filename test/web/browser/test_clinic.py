"""Uploads, search, the trend, the exports, problems in the clinic directory, and the layout."""

import io
import re
import shutil

import openpyxl
import pytest
from page_helpers import (
    add_visit,
    call_api,
    click_button,
    disable_rating,
    drop_paths,
    encode_wav,
    expect_status,
    fail_with_full_disk,
    fetch_visit,
    get_button,
    get_input,
    hold_requests,
    open_screen,
    open_visit,
    type_text,
)
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

# Must be escaped in a spreadsheet, in HTML and in a path.
UNSAFE_NAME = '=<img src=x onerror="alert(1)">/../007'
LONG_NAME = "Wolfeschlegelsteinhausenbergerdorff" * 5
OVERFLOWING_ELEMENTS_SCRIPT = """() => [...document.querySelectorAll("body *")]
    .filter((node) => !node.closest(".scroll-container") && node.checkVisibility())
    .filter((node) => node.getBoundingClientRect().right > document.documentElement.clientWidth)
    .map((node) => node.outerHTML.slice(0, 80))
    .concat(document.documentElement.scrollWidth > innerWidth ? ["the document"] : [])"""


@pytest.fixture(scope="module")
def wav_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("audio") / "take.wav"
    path.write_bytes(encode_wav())
    return path


def patch_record(api, path, record, **changes):
    expected = {name: record[name] for name in changes}
    return call_api(api, "PATCH", path, json=changes | {"expected": expected})


def test_each_rejected_upload_is_named_with_its_cause(page, api, patient, wav_path, tmp_path):
    visit = add_visit(api, patient)
    disable_rating(page)
    open_visit(page, visit)
    (tmp_path / "notes.txt").write_text("not audio")
    (tmp_path / "takes").mkdir()
    footer = page.locator("footer")
    footer.scroll_into_view_if_needed()
    copy_path = shutil.copy(wav_path, tmp_path / "copy.wav")
    drop_paths(page, footer, tmp_path / "takes", tmp_path / "notes.txt", wav_path, copy_path)
    alert = page.get_by_role("alert")
    expect(alert).to_contain_text("takes is a folder")
    expect(alert).to_contain_text("notes.txt was not added")
    expect(alert).to_contain_text(re.compile("copy.wav was not added: .* already, as take.wav"))
    expect(alert).not_to_contain_text("--")
    assert len(fetch_visit(api, visit)["recordings"]) == 1

    (tmp_path / "second.wav").write_bytes(encode_wav(seed=1))
    with fail_with_full_disk(page, "POST", r"/recordings\?"):
        page.locator("input[type=file]").set_input_files(tmp_path / "second.wav")
        expect(alert).to_contain_text("disk is full")
    page.locator("input[type=file]").set_input_files(tmp_path / "second.wav")
    expect_status(page, "Saved.")
    expect(alert).to_have_count(0)

    click_button(page.get_by_role("region", name="take.wav"), "Delete")
    click_button(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_role("heading", level=3)).to_have_text(["second.wav"])


def test_overlapping_uploads_keep_each_others_errors(page, api, patient, tmp_path):
    open_visit(page, add_visit(api, patient))
    names = ["first.txt", "second.txt"]
    with hold_requests(page, "POST", r"/recordings\?"):
        for name in names:
            (tmp_path / name).write_text("not audio")
            page.locator("input[type=file]").set_input_files(tmp_path / name)
    expect(page.get_by_role("alert")).to_contain_text(names)


def test_files_dropped_on_a_patient_go_to_a_visit(page, api, patient, wav_path, tmp_path):
    add_visit(api, patient)
    open_screen(page, f"patients/{patient['id']}")
    drop_paths(page, page.get_by_role("heading", level=1), tmp_path)
    expect(page.get_by_role("alert")).to_contain_text("is a folder")
    expect_status(page, "Not saved.")
    drop_paths(page, page.get_by_role("row", name="Visit 1"), wav_path)
    expect(get_input(page, "Visit")).to_have_value("Visit 1")
    page.go_back()
    drop_paths(
        page, page.locator("iframe[style]"), wav_path
    )  # its height is set once it has loaded
    expect(get_input(page, "Visit")).to_have_value("Visit 2")
    visits = call_api(api, "GET", f"patients/{patient['id']}")["visits"]
    assert [len(visit["recordings"]) for visit in visits] == [1, 1]


def test_search_ignores_accents_apostrophes_and_the_enter_of_an_input_method(page, api):
    for name in ("Zoë O\u2019Brien", "Søren Łuk", "山田"):
        call_api(api, "POST", "patients", json={"name": name})
    open_screen(page, "")
    links = page.locator("main").get_by_role("link").filter(has_not_text="Compare the model")
    for query, expected_name in (("zoe o'b", "Zoë O\u2019Brien"), ("luk soren", "Søren Łuk")):
        type_text(page, "Find a patient", query)
        expect(links).to_have_text([expected_name])

    get_input(page, "Find a patient").clear()
    session = page.context.new_cdp_session(page)
    session.send("Input.imeSetComposition", {"text": "山", "selectionStart": 1, "selectionEnd": 1})
    expect(links).to_have_text(["山田"])
    page.keyboard.press("Enter")
    assert page.evaluate("location.hash") == "#/"
    page.keyboard.insert_text("山")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("山田")


def test_the_trend_heads_its_columns_by_name_and_follows_a_rename(page, api, patient, wav_path):
    for date in ("2025-06-01", "2025-01-01"):  # "Visit 2" is the earlier one
        add_visit(api, patient, wav_path.read_bytes(), date=date)
    open_screen(page, f"patients/{patient['id']}")
    trend = page.frame_locator("iframe")
    expect(trend.locator("th", has_text=re.compile(r"Visit \d"))).to_contain_text(
        ["Visit 2", "Visit 1"]
    )
    type_text(page, "Name or id", "Bo Renamed", then_press="Enter")
    expect(trend.get_by_role("definition").first).to_have_text("Bo Renamed")


def test_another_models_ratings_are_replaced_only_on_request(
    page, api, patient, wav_path, clinic_directory
):
    visit = add_visit(api, patient, wav_path.read_bytes(), own_ratings={"grade": 1})
    model = call_api(api, "POST", f"visits/{visit['id']}/rating", json={})["model"]
    (path,) = clinic_directory.rglob("rating.json")
    stored = path.read_text().replace(model, "old (00000000)")

    path.write_text(stored)
    open_visit(page, visit)
    expect(page.get_by_text("Another model, old (00000000)")).to_be_visible()
    expect(page.get_by_role("link", name="Report to print")).to_be_hidden()
    click_button(page, "Rate again")
    expect(page.get_by_role("link", name="Report to print")).to_be_visible()

    path.write_text(stored)
    open_screen(page, f"patients/{patient['id']}")
    trend = page.frame_locator("iframe")
    expect(trend.locator("body")).to_contain_text("another model rated are not plotted")
    expect(trend.locator("circle")).to_have_count(0)
    assert path.read_text() == stored
    click_button(page, "Rate them all with this model")
    expect(trend.locator("circle")).to_have_count(11)
    expect(page.get_by_text("Another model")).to_have_count(0)

    page.get_by_role("link", name="Patients").click()
    with page.expect_popup() as report:
        page.get_by_role("link", name="Compare the model with your ratings").click()
    expect(report.value.get_by_role("img", name="Grade: Bland-Altman plot")).to_be_visible()


def test_a_visit_with_only_own_ratings_is_listed_printed_and_exported(page, api, patient):
    patch_record(api, f"patients/{patient['id']}", patient, name=UNSAFE_NAME)
    open_visit(page, add_visit(api, patient))
    type_text(page, "Your Grade", "1,75", then_press="Enter")
    with page.expect_popup() as report:
        page.get_by_role("link", name="Report to print").click()
    expect(report.value.get_by_role("definition").first).to_have_text(UNSAFE_NAME)
    expect(report.value.get_by_role("row", name="Grade").first).to_contain_text(
        re.compile(r"1\.[78]")
    )

    page.get_by_role("link", name=UNSAFE_NAME).click()
    expect(page.get_by_role("row", name="Visit 1")).to_contain_text("G1.75")
    expect(page.frame_locator("iframe").locator("body")).to_contain_text(re.compile(r"1\.[78]"))
    page.get_by_role("link", name="Patients").click()
    with page.expect_download() as download:
        click_button(page, "Export the study workbook")
    workbook = openpyxl.load_workbook(io.BytesIO(download.value.path().read_bytes()))
    row = [cell.value for cell in workbook.active[2]]
    assert row[0] == UNSAFE_NAME
    assert 1.75 in row


def test_blind_rating_the_printed_report_and_patient_deletion(
    page, api, patient, wav_path, clinic_directory
):
    add_visit(api, patient, wav_path.read_bytes())
    open_screen(page, "settings")
    page.get_by_label("Hide the model's ratings").check()
    for link_name in ("Patients", patient["name"]):
        page.get_by_role("link", name=link_name).click()
    expect(page.get_by_text("Hidden until you rate it")).to_be_visible()
    page.get_by_role("link", name="Visit 1").click()
    type_text(page, "Your Grade", "2", then_press="Enter")
    expect(get_button(page, "Show the model's")).to_be_visible()
    expect(page.locator(".ratings strong")).to_have_count(0)
    expect(page.get_by_role("link", name="Report to print")).to_be_hidden()
    click_button(page, "Show the model's")
    expect(page.locator(".ratings strong")).to_have_count(11)
    with page.expect_popup() as report:
        page.get_by_role("link", name="Report to print").click()
    expect(report.value.get_by_role("definition").first).to_have_text(patient["name"])
    report.value.wait_for_load_state()
    for paper_format in ("A4", "Letter"):
        assert len(re.findall(rb"/Type\s*/Page\b", report.value.pdf(format=paper_format))) == 1

    page.get_by_role("link", name=patient["name"]).click()
    for button_name, remaining_count in (("Cancel", 1), ("Delete", 0)):
        click_button(page, "Delete patient")
        click_button(page, button_name)
        expect(page.get_by_text("no patients yet")).to_have_count(1 - remaining_count)
        assert len(list(clinic_directory.rglob("*.wav"))) == remaining_count


def test_stray_and_damaged_records_are_shown_until_resolved(page, api, patient, clinic_directory):
    visit = add_visit(api, patient)
    visit_directory = clinic_directory / "patients" / patient["id"] / visit["id"]
    copy_directory = visit_directory.with_name(f"{visit['id']} 2")
    shutil.copytree(visit_directory, copy_directory)
    visit_json = (visit_directory / "visit.json").read_text()
    (visit_directory / "visit.json").write_text(visit_json[:20])

    open_screen(page, "settings")
    click_button(page, "Read the folder again")
    page.get_by_role("link", name=patient["name"]).click()
    expect(get_button(page, "New visit")).to_be_visible()
    problems = page.get_by_role("region", name="Problems")
    expect(problems).to_contain_text("damaged")
    expect(problems).to_contain_text(copy_directory.name)
    (visit_directory / "visit.json").write_text(visit_json)
    click_button(page, "Check again")
    expect(page.get_by_role("link", name="Visit 1")).to_be_visible()

    page.get_by_role("link", name="Patients").click()
    expect(get_button(page, "Add patient")).to_be_visible()
    click_button(problems, "Delete")
    click_button(page.get_by_role("dialog"), "Delete")
    expect(problems).to_have_count(0)
    assert not copy_directory.exists()


def test_the_recorder_shows_six_sentences_without_scrolling(page, api, patient):
    reading = "\n\n".join(["This sentence is as long as the longest of the six."] * 6)
    patch_record(api, "clinic", call_api(api, "GET", "clinic")["preferences"], reading=reading)
    open_visit(page, add_visit(api, patient))
    click_button(page, "Record")
    click_button(page, "Skip")
    for locator in (page.get_by_role("dialog"), page.locator(".prompt")):
        assert locator.evaluate("node => node.scrollHeight <= node.clientHeight")
        expect(locator).to_be_in_viewport(ratio=1)


def test_no_screen_overflows_on_a_tablet_with_large_text_and_long_names(
    page, api, patient, wav_path
):
    patch_record(api, f"patients/{patient['id']}", patient, name=LONG_NAME)
    visit = add_visit(api, patient, name=LONG_NAME)
    upload_path = f"visits/{visit['id']}/recordings?name={LONG_NAME}.wav"
    call_api(api, "POST", upload_path, content=wav_path.read_bytes())
    page.set_viewport_size({"width": 768, "height": 1024})
    for fragment, last_selector in (
        ("", "table"),
        ("settings", "textarea"),
        (f"patients/{patient['id']}", "iframe"),
        (f"visits/{visit['id']}", "main:has(.segment) .rating-summary"),
    ):
        open_screen(page, fragment)
        expect(page.locator(last_selector)).to_be_visible()
        for font_size in ("100%", "200%"):
            page.evaluate("size => document.documentElement.style.fontSize = size", font_size)
            assert page.evaluate(OVERFLOWING_ELEMENTS_SCRIPT) == [], (fragment, font_size)
