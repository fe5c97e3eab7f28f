"""Helpers that several test modules share."""

import multiprocessing
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
import time
from contextlib import contextmanager
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import numpy as np
import pytest

from voiceqa.audio.io import write_audio
from voiceqa.audio.synthesis import babble, random_voice, record, sustain

ROOT = Path(__file__).parents[1]
VOICEQA_EXECUTABLE = Path(sysconfig.get_path("scripts")) / "voiceqa"
CORPUS_VARIABLES = ("PVQD", "STN_DBS", "MINI", "SPEECHOCEAN762", "TRAINING_ROOMS", "MEASURED_ROOMS")
WHISPER_MODEL_ID = "openai/whisper-tiny"


class Recipe:
    """A recipe directory, whose run.sh is started as a user starts it."""

    def __init__(self, path):
        self.path = path

    @classmethod
    def copy_from_checkout(cls, name, parent):
        """Copy egs/`name`, without its outputs, into a checkout whose path has a space."""
        root = parent / "my checkout"
        outputs = shutil.ignore_patterns("data", "data_*[!l]", "dump*", "exp*", "downloads")
        for directory in ("utils", "egs/TEMPLATE", f"egs/{name}"):
            shutil.copytree(ROOT / directory, root / directory, symlinks=True, ignore=outputs)
        return cls(root / "egs" / name)

    def start(self, *arguments, prefix=(), **variables):
        environment = {
            name: value for name, value in os.environ.items() if name not in CORPUS_VARIABLES
        }
        environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        # No test may reach the publisher: unless a test has a server, a download fails at once.
        environment["PVQD_SERVER"] = environment["OPENSLR_SERVER"] = "file:///no-server"
        return subprocess.Popen(
            [*prefix, self.path / "run.sh", *map(str, arguments)],
            cwd=self.path.parents[2],
            env=environment | {name: str(value) for name, value in variables.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def wait_for_file(self, process, pattern):
        """Wait until a file matches the glob `pattern`, and assert that `process` still runs."""
        try:
            wait_until(
                lambda: process.poll() is not None or any(self.path.glob(pattern)),
                timeout_seconds=600,
                interval_seconds=0.002,
            )
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
        assert process.poll() is None, process.communicate()[0]

    def run(self, *arguments, expect_failure=False, **variables):
        process = self.start(*arguments, **variables)
        output = process.communicate()[0]
        assert (process.returncode != 0) == expect_failure, output
        assert not re.search(r"Traceback|\wWarning: ", output), output
        return output

    def write(self, name, text):
        (self.path / name).write_text(text)

    def read(self, name):
        return (self.path / name).read_text()


def wait_until(condition, timeout_seconds=120, interval_seconds=0.01):
    """Poll `condition` until it returns true, and fail the test after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        if time.monotonic() > deadline:
            pytest.fail(f"the condition was still false after {timeout_seconds} s")
        time.sleep(interval_seconds)


def synthesise_visit(grade=1, tasks=("a", "speech"), seed=0):
    rng = np.random.default_rng(seed)
    voice = random_voice(grade, rng)
    signals = [
        babble(voice, 4, rng) if task == "speech" else sustain(voice, task, 1.5, rng)
        for task in tasks
    ]
    return record(signals, rng)


def extend_bandwidth(waveform, sample_rate):
    """Upsample 16 kHz audio to `sample_rate`, and fill the new band with copies of 6 to 8 kHz."""
    sample_count = round(len(waveform) * sample_rate / 16_000)
    spectrum = np.fft.rfft(waveform, norm="forward")
    source_band = spectrum[len(spectrum) * 3 // 4 :]
    high_band = np.resize(source_band, sample_count // 2 + 1 - len(spectrum))
    return np.fft.irfft(np.concatenate([spectrum, high_band]), sample_count, norm="forward")


def create_vowel_corpus(directory, patient_count, seconds=0.5):
    """Create one synthetic /a/ per patient, labelled with the Grade it was synthesised from."""
    import pandas as pd  # the plain install's tests import this module too

    from voiceqa.data.datadir import RATING_COLUMNS, Corpus, DataDir, Utterance
    from voiceqa.data.scales import GRBAS

    rng = np.random.default_rng(0)
    utterances, ratings = [], []
    for index, grade in enumerate(np.linspace(0, 3, patient_count)):
        name = f"p{index:02d}"
        path = directory / f"{name}.wav"
        write_audio(path, sustain(random_voice(grade, rng), "a", seconds, rng))
        utterances.append(Utterance(f"{name}-a", f"{name}-a", path, name, name, "a"))
        ratings.append((name, "grade", "1", 1, grade))
    visits = pd.DataFrame({"visit": [utterance.visit for utterance in utterances]})
    visits["site"] = ["ABC"[index % 3] for index in range(patient_count)]
    ratings = pd.DataFrame(ratings, columns=RATING_COLUMNS)
    return DataDir(Corpus("test", GRBAS), utterances, visits, ratings)


def encode_with_ffmpeg(
    path,
    tracks,
    codec,
    rate=16_000,
    output_rate=16_000,
    map_timestamp=None,
    video_codec=None,
    codec_options=None,
    **options,
):
    """Write mono tracks with FFmpeg.

    `map_timestamp` shifts each second's timestamp. `video_codec` adds a video stream of 9 s.
    """
    with av.open(str(path), "w", **options) as container:
        streams = [
            container.add_stream(codec, output_rate, codec_options, layout="mono") for _ in tracks
        ]
        if video_codec:
            video_stream = container.add_stream(video_codec, 2, width=32, height=32)
        packets = []
        for stream, samples in zip(streams, tracks, strict=True):
            stream.cctx.bit_rate = 2 * output_rate
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate = rate
            frame.pts = 0
            frame.time_base = Fraction(1, rate)
            packets += [*stream.encode(frame), *stream.encode()]
        if map_timestamp:
            for packet in packets:
                seconds = map_timestamp(packet.pts * packet.time_base)
                packet.pts = packet.dts = round(seconds / packet.time_base)
        if video_codec:
            for index in range(18):
                frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), index, np.uint8))
                packets += video_stream.encode(frame)
        container.mux(sorted(packets, key=lambda packet: packet.pts * packet.time_base))
    return path


def assert_rates_after_fork(assessor, samples):
    if sys.platform != "linux":
        pytest.skip("Windows has no fork, and macOS's system libraries are not fork-safe")
    expected = assessor.assess(samples, 16_000).ratings["grade"].value
    context = multiprocessing.get_context("fork")
    actual = context.Value("d")

    def rate_samples():
        actual.value = assessor.assess(samples, 16_000).ratings["grade"].value

    worker = context.Process(target=rate_samples, daemon=True)
    worker.start()
    worker.join(60)
    worker.kill()
    assert abs(actual.value - expected) < 0.002


@contextmanager
def serve_http(handle_request):
    """Serve on loopback, pass each request to `handle_request`, and record it in `.paths`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.append(self.path)
            handle_request(self)

        do_HEAD = do_CONNECT = do_GET  # noqa: N815 (names that http.server dispatches to)

        def reply(self, body=b"", status=200, sent=None, headers=()):
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **dict(headers)}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body[:sent])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.paths = []
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def run_without_extras(*arguments, **options):
    """Run the command as if the recipes extra weren't installed."""
    modules = "kaldiio matplotlib onnx onnxscript openpyxl pandas scipy sklearn torch transformers"
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({modules!r}.split())); "
        "from voiceqa.cli.main import main; sys.exit(main())"
    )
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)
