"""One server, browser and tab per module. Each test has its own patient and a new document."""

import httpx2
import pytest
from browser_fixture import browser  # noqa: F401 (a fixture)


@pytest.fixture(scope="module")
def clinic_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("browser") / "clinic"


@pytest.fixture(scope="module")
def base_url(start_server, clinic_directory):
    with start_server(clinic_directory) as url:
        yield url


@pytest.fixture(scope="module")
def api(base_url):
    with httpx2.Client(base_url=f"{base_url}api/", trust_env=False, timeout=120) as client:
        yield client


@pytest.fixture
def patient(api):
    """The clinic's only patient. The clinic is emptied, and its preferences reset, afterwards."""
    preferences = api.get("clinic").json()["preferences"]
    yield api.post("patients", json={"name": "Ann Example"}).raise_for_status().json()
    for stored_patient in api.get("patients").json():
        api.delete(f"patients/{stored_patient['id']}").raise_for_status()
    expected = api.get("clinic").json()["preferences"]
    api.patch("clinic", json=preferences | {"expected": expected}).raise_for_status()


@pytest.fixture(scope="module")
def browser_context(browser, base_url):  # noqa: F811 (the imported fixture)
    from page_helpers import TIMEOUT_MS  # imports Playwright

    context = browser.new_context(base_url=base_url, permissions=["microphone"], locale="en-US")
    context.set_default_timeout(TIMEOUT_MS)
    context.new_page()
    yield context
    context.close()


@pytest.fixture
def page(browser_context, base_url, patient):
    """A tab on the patient list. The test fails on an uncaught exception or an external request."""
    page_errors = []

    def record_error(web_error):
        page_errors.append(web_error.error)

    browser_context.on("weberror", record_error)
    page = browser_context.pages[0]
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(base_url)
    page.get_by_role("heading", name="Patients").wait_for()
    yield page
    page.unroute_all(behavior="ignoreErrors")
    for other_tab in browser_context.pages[1:]:
        other_tab.close()
    browser_context.remove_listener("weberror", record_error)
    assert not page_errors
    urls = page.evaluate("performance.getEntriesByType('resource').map(entry => entry.name)")
    assert urls
    assert all(url.startswith(base_url) for url in urls)
