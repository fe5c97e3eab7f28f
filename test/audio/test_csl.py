"""The parser of CSL's .nsp files."""

import io
import struct

import numpy as np
import pytest

from voiceqa.audio import csl
from voiceqa.errors import UnusableAudio

PCM = np.array([0, 2**14, -(2**15), 1, -1, 2**15 - 1], "<i2")
EXPECTED_SAMPLES = PCM / 2**15
HEADER = b"Jan 01 00:00:00 2020" + struct.pack("<IIhh", 25_000, len(PCM), 0, -1)


def pack_chunk(name, content):
    return name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


def pack_file(**chunks):
    content = b"".join(pack_chunk(name.encode(), content) for name, content in chunks.items())
    return b"FORM" + pack_chunk(b"DS16", content)


@pytest.mark.parametrize("header_name", ["HEDR", "HDR8"])
def test_samples_are_read_across_blocks_after_an_odd_sized_note(header_name, monkeypatch):
    monkeypatch.setattr(csl, "BLOCK_FRAMES", 4)
    content = pack_file(**{header_name: HEADER}, NOTE=b"M\xfcl", SDA_=PCM.tobytes())
    (track,) = csl.read_csl(io.BytesIO(content))
    assert (track.sample_rate, track.channel_count) == (25_000, 1)
    assert track.declared_seconds == len(PCM) / 25_000
    np.testing.assert_array_equal(np.concatenate(list(track.blocks)), EXPECTED_SAMPLES[:, None])


def test_each_data_chunk_is_a_track():
    content = pack_file(HEDR=HEADER, SDA_=PCM.tobytes(), SD_B=PCM[::-1].tobytes())
    first, second = csl.read_csl(io.BytesIO(content))
    np.testing.assert_array_equal(next(second.blocks)[:, 0], EXPECTED_SAMPLES[::-1])
    np.testing.assert_array_equal(next(first.blocks)[:, 0], EXPECTED_SAMPLES)


def test_interleaved_samples_are_two_channels():
    (track,) = csl.read_csl(io.BytesIO(pack_file(HEDR=HEADER, SDAB=PCM.tobytes())))
    np.testing.assert_array_equal(next(track.blocks), EXPECTED_SAMPLES.reshape(3, 2))


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(pack_file(SDA_=PCM.tobytes()), id="no header"),
        pytest.param(pack_file(HEDR=HEADER), id="no data"),
        pytest.param(pack_file(HEDR=HEADER, SDA_=PCM.tobytes())[:-1], id="truncated"),
    ],
)
def test_an_incomplete_file_is_rejected(content):
    with pytest.raises(UnusableAudio, match="cut off"):
        csl.read_csl(io.BytesIO(content))
