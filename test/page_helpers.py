"""Actions and queries that the browser tests share."""

import io
import re
from contextlib import contextmanager

import soundfile
from helpers import synthesise_visit, wait_until
from playwright.sync_api import expect

TIMEOUT_MS = 60_000  # only a failing test waits this long
expect.set_options(timeout=TIMEOUT_MS)


def encode_wav(tasks=("a",), seed=0):
    buffer = io.BytesIO()
    soundfile.write(buffer, synthesise_visit(2, tasks, seed), 16_000, format="WAV")
    return buffer.getvalue()


def call_api(api, method, path, **options):
    return api.request(method, path, **options).raise_for_status().json()


def add_visit(api, patient, wav_bytes=None, **attributes):
    visit = call_api(api, "POST", f"patients/{patient['id']}/visits", json=attributes)
    if wav_bytes:
        path = f"visits/{visit['id']}/recordings?name=visit.wav"
        visit = call_api(api, "POST", path, content=wav_bytes)
    return visit


def fetch_visit(api, visit):
    return call_api(api, "GET", f"visits/{visit['id']}")


def open_screen(page, fragment):
    """Navigate to another screen, at `fragment`, and wait until it has replaced the current one."""
    page.evaluate("document.querySelector('h1')?.remove()")
    page.goto(f"#/{fragment}")
    expect(page.get_by_role("heading", level=1)).to_be_visible()


def open_visit(page, visit):
    open_screen(page, f"visits/{visit['id']}")


def get_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def get_input(page, label):
    return page.get_by_label(label, exact=True)


def click_button(scope, name):
    get_button(scope, name).click()


def type_text(page, label, text, *, then_press=None):
    """Replace the text of an input, key by key."""
    get_input(page, label).click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(text)
    if then_press:
        page.keyboard.press(then_press)


def double_click_slowly(page, locator, wait_for_first_click):
    """Double-click, with the second click arriving after the page has reacted to the first."""
    locator.hover()
    for click_count in (1, 2):
        page.mouse.down(click_count=click_count)
        page.mouse.up(click_count=click_count)
        if click_count == 1:
            wait_for_first_click()


def drop_paths(page, locator, *paths):
    """Drop files or directories on the centre of `locator`, as a file manager does."""
    box = locator.bounding_box()
    position = {"x": box["x"] + box["width"] / 2, "y": box["y"] + min(box["height"] / 2, 40)}
    data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    for event_type in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": event_type, "data": data, **position})


def expect_status(page, text):
    expect(page.locator("#save-status")).to_have_text(text)


def wait_for_writes(page):
    expect(page.locator("#save-status")).not_to_have_text("Saving…")


def wait_with_events(page, condition):
    """Poll `condition`, while Playwright dispatches the page's events."""
    wait_until(lambda: page.evaluate("true") and condition(), TIMEOUT_MS / 1000, 0.1)


@contextmanager
def record_dialogs(page):
    """Dismiss the browser's own dialogs, and yield the list to which their types are appended."""
    dialog_types = []

    def dismiss_dialog(dialog):
        dialog_types.append(dialog.type)
        dialog.dismiss()

    page.on("dialog", dismiss_dialog)
    yield dialog_types
    page.remove_listener("dialog", dismiss_dialog)


@contextmanager
def intercept_requests(page, method, url_pattern, handle_route):
    def dispatch_route(route):
        handle_route(route) if route.request.method == method else route.fallback()

    page.route(re.compile(url_pattern), dispatch_route)
    yield
    page.unroute(re.compile(url_pattern), dispatch_route)


@contextmanager
def hold_requests(page, method, url_pattern):
    """Delay the matching requests until the block exits, and yield the list of their routes."""
    routes = []
    is_holding = True

    def hold_route(route):
        is_held = is_holding and route.request.method == method
        routes.append(route) if is_held else route.fallback()

    page.route(re.compile(url_pattern), hold_route)
    yield routes
    is_holding = False
    for route in routes:
        route.fallback()


def disable_rating(page):
    """Leave the rating requests unanswered, as if the model were busy. It saves CPU time too."""
    page.route("**/rating", lambda _: None)


def fail_with_full_disk(page, method, url_pattern):
    """Answer the matching requests as the server does when its disk is full."""
    body = "The disk is full, so this was not saved."
    return intercept_requests(
        page, method, url_pattern, lambda route: route.fulfill(status=507, body=body)
    )
