"""A cached encoder's session is opened in the background."""

import multiprocessing
import sys

import numpy as np
import pytest
from helpers import synthesise_visit

from voiceqa.config.encoders import EncoderConfig
from voiceqa.encoders.onnx import model
from voiceqa.encoders.onnx.model import OnnxModel
from voiceqa.errors import VoiceqaError
from voiceqa.systems.model_package import open_model_package

pytestmark = pytest.mark.slow

INPUTS = synthesise_visit()[8000:24_000], np.ones((3, 50), "f")


def open_encoder():
    encoder = EncoderConfig(**open_model_package("bundled").metadata.settings["vowel"][0])
    return OnnxModel("summaries", encoder, thread_count=1)


@pytest.fixture
def expected_sums(tmp_path, monkeypatch):
    """The encoder's output, computed before its cached file is replaced by a truncated copy."""
    encoder = open_encoder()
    sums = encoder(*INPUTS)
    (tmp_path / encoder.path.name).write_bytes(encoder.path.read_bytes()[:1000])
    monkeypatch.setattr(model, "user_cache_path", lambda _: tmp_path)
    return sums


def test_a_truncated_cache_file_is_rebuilt(expected_sums):
    np.testing.assert_array_equal(open_encoder()(*INPUTS), expected_sums)


@pytest.mark.usefixtures("expected_sums")
def test_a_failed_rebuild_raises_in_the_calling_thread(tmp_path):
    (tmp_path / ".lock").mkdir()  # the lock file can't be opened
    with pytest.raises(VoiceqaError, match=r"the cache directory .* can't be written"):
        open_encoder()(*INPUTS)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's system libraries are fork-safe")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_it_encodes_in_a_process_forked_while_the_session_opens():
    open_encoder()(*INPUTS)  # fills the cache
    encoder = open_encoder()
    worker = multiprocessing.get_context("fork").Process(target=encoder, args=INPUTS, daemon=True)
    worker.start()
    worker.join(60)
    worker.kill()
    assert worker.exitcode == 0
