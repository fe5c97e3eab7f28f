"""The first download, from a hub and through proxies that are mocked on loopback."""

import json
import os
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import run_without_extras, serve_http, synthesise_visit
from huggingface_hub import constants, hf_hub_download

from voiceqa.audio.io import write_audio
from voiceqa.encoders.onnx.prebuilt import GRAPH_DIRECTORY

pytestmark = pytest.mark.slow


@pytest.fixture
def assess_uncached(tmp_path):
    """Rate a file with empty caches, and return the one line of the error, or else the ratings."""
    write_audio(tmp_path / "a.wav", synthesise_visit())

    def run(hub, *, fails=True, **variables):
        excluded = re.compile("proxy|^HF_(TOKEN|PROFILE|OIDC)|^HUGGING_FACE", re.IGNORECASE)
        environment = {
            name: value for name, value in os.environ.items() if not excluded.search(name)
        }
        caches = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "HF_HOME"), str(tmp_path))
        process = run_without_extras(
            "assess",
            tmp_path / "a.wav",
            env=environment | caches | {"HF_ENDPOINT": hub} | variables,
        )
        assert process.returncode == fails, process.stderr
        (text,) = process.stderr.splitlines() if fails else [process.stdout]
        return text

    return run


@pytest.fixture(scope="module")
def published_files():
    """The hub's files, by their paths there."""
    manifests = {path.stem: json.loads(path.read_text()) for path in GRAPH_DIRECTORY.glob("*.json")}
    return {
        f"/{manifest['model']}/resolve/{revision}/model.safetensors": Path(
            hf_hub_download(manifest["model"], "model.safetensors", revision=revision)
        )
        for revision, manifest in manifests.items()
    }


@pytest.fixture
def closed_port():
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved_socket.getsockname()[1]}"


def send_truncated(request):
    request.reply(bytes(5000), sent=100)


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_it_fetches_only_what_it_uses_and_then_works_offline(
    assess_uncached, published_files, assessor, tmp_path, supports_ranges
):
    def handle_request(request):
        first, last = map(int, re.findall(r"\d+", request.headers["Range"]))
        content = published_files[request.path].read_bytes()
        sent = 3_000_000 if len(hub.paths) == 1 else None  # the first connection breaks
        with suppress(ConnectionError):  # the client disconnects at the end of its range
            if supports_ranges:
                request.reply(content[first : last + 1], 206, sent)
            else:
                request.reply(content, 200, sent)

    with serve_http(handle_request) as hub:
        table = assess_uncached(hub.url, fails=False)
    assert assessor.assess(tmp_path / "a.wav").grbas in table
    assert sum(path.stat().st_size for path in (tmp_path / "voiceqa").iterdir()) < 200e6
    assert assess_uncached(hub.url, fails=False, HF_HUB_OFFLINE="1") == table


@pytest.mark.usefixtures("published_files")
def test_a_copy_in_the_hugging_face_cache_is_used(assess_uncached):
    with serve_http(send_truncated) as hub:
        assert "Grade" in assess_uncached(hub.url, fails=False, HF_HUB_CACHE=constants.HF_HUB_CACHE)
    assert hub.paths == []


def test_weights_that_are_not_the_published_ones_are_refused(assess_uncached):
    with serve_http(lambda request: request.reply(bytes(50_000_000), 206)) as hub:
        assert "not the published file" in assess_uncached(hub.url)


def test_without_a_network(assess_uncached, closed_port):
    assert "connect to the internet" in assess_uncached(f"http://{closed_port}")
    assert "HF_HUB_OFFLINE" in assess_uncached(f"http://{closed_port}", HF_HUB_OFFLINE="1")


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_behind_a_proxy_that_requires_a_login(assess_uncached, closed_port, scheme):
    with serve_http(lambda request: request.reply(status=407)) as proxy:
        assert "requires a login" in assess_uncached(
            f"{scheme}://{closed_port}", ALL_PROXY=proxy.url
        )


@pytest.mark.parametrize("scheme", ["socks5", "socks"])
def test_behind_a_socks_proxy_that_is_down(assess_uncached, closed_port, scheme):
    line = assess_uncached(f"https://{closed_port}", ALL_PROXY=f"{scheme}://{closed_port}")
    assert "ALL_PROXY" in line


def test_when_the_hub_is_blocked(assess_uncached):
    with serve_http(lambda request: request.reply(status=403)) as hub:
        line = assess_uncached(hub.url)
    assert "403" in line
    assert "internet" not in line


def test_when_the_download_is_interrupted_repeatedly(assess_uncached):
    with serve_http(send_truncated) as hub:
        assert "interrupted repeatedly" in assess_uncached(hub.url)


def test_when_the_cache_cant_be_written(assess_uncached, tmp_path):
    invalid_caches = dict.fromkeys(("XDG_CACHE_HOME", "HF_HOME"), str(tmp_path / "a.wav"))
    with serve_http(send_truncated) as hub:
        assert "can't be written" in assess_uncached(hub.url, **invalid_caches)


def send_range(request, published_files):
    first, last = map(int, re.findall(r"\d+", request.headers["Range"]))
    with published_files[request.path].open("rb") as file:
        file.seek(first)
        request.reply(file.read(last + 1 - first), 206)


@pytest.mark.parametrize(
    ("variables", "expected_header"),
    [
        ({"HF_TOKEN": "hf_variable"}, "Bearer hf_variable"),
        ({}, "Bearer hf_stored"),
        ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}, None),
    ],
)
def test_the_token_goes_to_the_mirror_and_not_to_a_redirect_target(
    assess_uncached, tmp_path, variables, expected_header
):
    (tmp_path / "token").write_text("hf_stored\n")
    authorization = {}

    def send_redirect(request):
        authorization["mirror"] = request.headers["Authorization"]
        request.reply(status=302, headers={"Location": storage.url + request.path})

    def reject(request):
        authorization["storage"] = request.headers["Authorization"]
        request.reply(status=401)

    with serve_http(reject) as storage, serve_http(send_redirect) as mirror:
        message = assess_uncached(mirror.url, **variables)
    assert authorization == {"mirror": expected_header, "storage": None}
    assert "HF_TOKEN" in message
    assert "hf_" not in message


def test_concurrent_first_ratings_share_one_download_from_a_private_mirror(
    assess_uncached, published_files
):
    def handle_request(request):
        if request.headers["Authorization"] == "Bearer hf_dummy":
            send_range(request, published_files)
        else:
            request.reply(status=401)

    with serve_http(handle_request) as mirror, ThreadPoolExecutor() as pool:
        runs = [
            pool.submit(assess_uncached, mirror.url, fails=False, HF_TOKEN="hf_dummy")
            for _ in range(2)
        ]
        first_table, second_table = (run.result() for run in runs)
    assert "Grade" in first_table
    assert first_table == second_table
    assert len(mirror.paths) == len(set(mirror.paths))


def test_a_corrupt_partial_download_is_restarted(assess_uncached, published_files, tmp_path):
    with serve_http(send_truncated) as hub:
        assess_uncached(hub.url)
    (partial_path,) = tmp_path.rglob("*.tensors")
    partial_path.write_bytes(b"corrupt" * 100)
    # On Windows, this handle prevents the deletion of the file.
    with (
        partial_path.open("rb"),
        serve_http(lambda request: send_range(request, published_files)) as hub,
    ):
        assert "Grade" in assess_uncached(hub.url, fails=False)
