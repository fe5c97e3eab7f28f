"""The rater's page in Chromium, opened from file:// without a network."""

import csv
import json
import re
from contextlib import contextmanager

import pytest
from helpers import Recipe, synthesise_visit
from page_helpers import TIMEOUT_MS
from playwright.sync_api import expect

from voiceqa import Assessor
from voiceqa.audio.io import write_audio
from voiceqa.cli.main import main

pytestmark = pytest.mark.slow

PLAY_FAST = "addEventListener('play', (event) => { event.target.playbackRate = 8; }, true)"
DISABLE_STORAGE = "Object.defineProperty(window, 'localStorage', { get() { throw new Error(); } })"
SET_LOOP = "(loop) => { document.querySelector('audio').loop = loop; }"  # a loop never ends


@contextmanager
def open_page(browser, panel, rater, *init_scripts):
    errors = []
    with browser.new_context(offline=True) as context:
        context.set_default_timeout(TIMEOUT_MS)
        context.on("weberror", lambda error: errors.append(error.error))
        for script in (PLAY_FAST, *init_scripts):
            context.add_init_script(script)
        page = context.new_page()
        page.goto((panel.test_directory / rater / "index.html").as_uri())
        yield page
    assert not errors


def wait_until_played(page):
    page.wait_for_function("() => document.querySelector('audio').ended")
    expect(page.locator("#playback")).to_have_js_property("value", 1)


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def save_answers(page, directory):
    with page.expect_download() as download:
        page.locator("#save").click()
    path = directory / download.value.suggested_filename
    download.value.save_as(path)
    return path


def test_two_raters_through_a_reload_to_a_trained_model(browser, panel):
    grades = {f"{index:03d}.wav": index % 4 for index in range(16)}
    for index, (name, grade) in enumerate(grades.items()):
        write_audio(panel.audio_directory / name, synthesise_visit(grade, ["a"], index))
    assert panel.create("--scale", "grade", "--scale", "capev_severity", "--repeat", 0.1) == 0

    def list_grades(rater):
        return [
            grades[next(iter(item["tasks_by_file"]))]
            for item, _, _ in panel.list_presentations(rater)
        ]

    with open_page(browser, panel, "Ann") as page:  # by keyboard
        page.keyboard.press("Enter")
        for index, grade in enumerate(list_grades("Ann")):
            wait_until_played(page)
            page.keyboard.press(str(grade))
            if index == 5:
                page.reload()
                expect(page.locator("#progress-text")).to_have_text("5 of 18 done")
                page.keyboard.press("Enter")
                expect(page.locator("[name=grade]:checked")).to_have_value(str(grade))
            press_keys(page, "ArrowRight", *["Shift+ArrowRight"] * grade, "Enter")
        expect(page.locator("#end")).to_be_visible()
        ann_path = save_answers(page, panel.directory)

        # By mouse, in the same browser, whose storage the two pages share.
        page.goto((panel.test_directory / "Ben/index.html").as_uri())
        expect(page.locator("#progress-text")).to_have_text("0 of 18 done")
        page.locator("#start").click()
        line = page.get_by_role("slider").bounding_box()
        for grade in list_grades("Ben")[:12]:
            wait_until_played(page)
            page.locator(f"[name=grade][value='{grade}']").click()
            page.mouse.click(line["x"] + 1 + line["width"] * grade / 4, line["y"] + 5)
            page.locator("#next").click()
        ben_path = save_answers(page, panel.directory)

    assert panel.merge(ann_path, ben_path) == 0
    with panel.table_path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 18 + 12
    for row in rows:
        grade = grades[row["file"]]
        expected = 1 + 10 * grade if row["rater"] == "Ann" else pytest.approx(25 * grade, abs=1)
        assert (int(row["grade"]), int(row["capev_severity"])) == (grade, expected)

    pytest.importorskip("torch")
    recipe = Recipe(panel.directory / "recipe")
    options = ["--audio", str(panel.audio_directory), "--ratings", str(panel.table_path)]
    assert main(["new-recipe", str(recipe.path), *options]) == 0
    config = re.sub(r"folds: \d+, repeats: \d+", "folds: 3", recipe.read("conf/default.yaml"))
    recipe.write("conf/default.yaml", re.sub(r"copies: \d+", "copies: 1", config))
    recipe.run()
    assessor = Assessor(recipe.path / "exp/default_recording/model")
    normal, severe = (
        assessor.assess(synthesise_visit(grade, ["a"], 99), 16_000).ratings for grade in (0, 3)
    )
    assert all(normal[name].value < severe[name].value for name in ("grade", "capev_severity"))


def test_anchors_and_items_must_be_played(browser, panel):
    panel.write_tones(["1.wav", "2.wav", "anchor.wav"])
    anchor = f"{panel.audio_directory / 'anchor.wav'}=<b>Grade 2</b>"
    assert panel.create("--scale", "grade", "--repeat", 0, "--anchor", anchor) == 0
    panel.list_presentations("Ann")[1][2].unlink()
    with open_page(browser, panel, "Ann") as page:
        message = page.locator("#message")
        page.keyboard.press("Enter")
        expect(message).to_have_text("Listen to each example first.")
        expect(page.get_by_role("button", name="<b>Grade 2</b>")).to_be_focused()
        page.keyboard.press("Enter")
        expect(page.locator("#start")).to_be_focused()

        page.evaluate(SET_LOOP, arg=True)
        page.keyboard.press("Enter")
        expect(page.locator("[name=grade]").first).to_be_focused()
        press_keys(page, "2", "Enter")
        expect(message).to_have_text("Listen to the whole recording first.")
        page.evaluate(SET_LOOP, arg=False)
        page.keyboard.press("Space")
        expect(page.locator("#progress-text")).to_have_text("1 of 2 done")
        page.keyboard.press("Enter")

        expect(message).to_contain_text("can't be played")
        press_keys(page, "u", "Enter")
        expect(message).to_contain_text("Say in the comment why")
        page.keyboard.type("s u b 1")  # each is a shortcut outside the comment
        page.keyboard.press("Enter")
        expect(page.locator("#end")).to_be_visible()
        first, second = json.loads(save_answers(page, panel.directory).read_text())[
            "answers"
        ].values()
    assert first["ratings"] == {"grade": 2}
    assert (second["ratings"], second["is_unratable"], second["comment"]) == ({}, True, "s u b 1")


def test_a_key_changes_only_the_rating_that_it_is_meant_for(browser, panel):
    panel.write_tones(["1.wav", "2.wav"])
    scales = ["grade", "effort=0:10", "tension=1:10", "register=-3:3", "capev_strain"]
    assert panel.create(*(f"--scale={scale}" for scale in scales)) == 0
    with open_page(browser, panel, "Ann") as page:
        page.locator("#start").click()
        wait_until_played(page)
        page.keyboard.down("2")
        page.keyboard.down("2")  # auto-repeat, with the focus on the next scale
        page.keyboard.up("2")
        save_answers(page, panel.directory)  # by mouse, which moves the focus
        press_keys(page, "1", "0", "1", "ArrowDown", "-", "2", "Shift+ArrowRight")
        press_keys(page, "PageUp", "PageDown", "Home", "End")
        (answer,) = json.loads(save_answers(page, panel.directory).read_text())["answers"].values()
    expected = {"grade": 2, "effort": 10, "tension": 1, "register": -2, "capev_strain": 10}
    assert answer["ratings"] == expected


def test_a_saved_file_resumes_a_test_without_storage(browser, panel):
    panel.write_tones(["1.wav", "2.wav"])
    assert panel.create("--scale", "grade", "--repeat", 0) == 0
    other_path = panel.write_answers("ben.json", "Ben", lambda *_: {"ratings": {"grade": 1}})
    with open_page(browser, panel, "Ann", DISABLE_STORAGE) as page:
        expect(page.locator("#storage-alert")).to_be_visible()
        page.locator("#start").click()
        wait_until_played(page)
        page.keyboard.press("3")
        assert not page.evaluate("dispatchEvent(new Event('beforeunload', { cancelable: true }))")
        path = save_answers(page, panel.directory)
        page.reload()
        page.locator("#load-file").set_input_files(other_path)
        expect(page.locator("#message")).to_contain_text("no answers of Ann")
        page.locator("#load-file").set_input_files(path)
        expect(page.locator("#progress-text")).to_have_text("1 of 2 done")
        page.locator("#start").click()
        expect(page.locator("#item-title")).to_have_text("Item 2 of 2")
