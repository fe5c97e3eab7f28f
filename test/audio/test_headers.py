"""The parsers of container headers, which detect truncation and stale sizes."""

import io
import struct

import numpy as np
import pytest
import soundfile

from voiceqa.audio.headers import RiffChunk, check_not_truncated, has_stale_size, iter_riff_chunks
from voiceqa.errors import UnusableAudio

PCM = np.random.default_rng(0).integers(-9000, 9000, 4000, dtype=np.int16)


def encode_audio(container_format, endian="FILE"):
    file = io.BytesIO()
    soundfile.write(file, PCM, 16_000, format=container_format, endian=endian)
    return file.getvalue()


def encode_wav(declared_size):
    content = encode_audio("WAV")
    return content[:40] + struct.pack("<I", declared_size) + content[44:]


def test_riff_chunks_are_padded_to_an_even_size():
    file = io.BytesIO(b"skip" + b"odd \3\0\0\0abc\0" + b"data\2\0\0\0xy" + b"cut")
    expected_chunks = [RiffChunk(b"odd ", 12, 3), RiffChunk(b"data", 24, 2)]
    assert list(iter_riff_chunks(file, 4, "little")) == expected_chunks


def test_caf_chunks_are_not_padded():
    file = io.BytesIO(b"odd " + struct.pack(">Q", 3) + b"abc" + b"data" + struct.pack(">Q", 0))
    expected_chunks = [RiffChunk(b"odd ", 12, 3), RiffChunk(b"data", 27, 0)]
    assert list(iter_riff_chunks(file, 0, "big", 8)) == expected_chunks


@pytest.mark.parametrize(
    ("container_format", "endian"),
    [("WAV", "BIG"), *((name, "FILE") for name in ("WAV", "RF64", "W64", "CAF", "OGG"))],
)
def test_only_a_truncated_file_is_rejected(container_format, endian):
    content = encode_audio(container_format, endian)
    check_not_truncated(io.BytesIO(content), content[:28])
    with pytest.raises(UnusableAudio, match="cut off"):
        check_not_truncated(io.BytesIO(content[:-100]), content[:28])


def test_a_placeholder_size_is_not_a_truncation():
    placeholder, oversized = encode_wav(2**32 - 1), encode_wav(2**24)
    check_not_truncated(io.BytesIO(placeholder), placeholder[:28])
    with pytest.raises(UnusableAudio, match="cut off"):
        check_not_truncated(io.BytesIO(oversized), oversized[:28])


@pytest.mark.parametrize(
    ("content", "is_stale"),
    [
        pytest.param(encode_audio("WAV"), False, id="exact size"),
        pytest.param(encode_wav(0), True, id="size 0"),
        pytest.param(encode_wav(PCM.nbytes // 2), True, id="half the size"),
        pytest.param(encode_audio("WAV") + bytes(1024), False, id="padding"),
        pytest.param(encode_audio("WAV") + b"ID3" + bytes(4000), False, id="tag"),
        pytest.param(encode_audio("WAV") + b"LIST\0\x10\0\0" + bytes(4096), False, id="chunk"),
        pytest.param(encode_audio("FLAC"), False, id="FLAC"),
        pytest.param(2 * encode_audio("FLAC"), True, id="concatenated FLACs"),
    ],
)
def test_only_audio_after_the_declared_size_makes_it_stale(content, is_stale):
    assert has_stale_size(io.BytesIO(content), content[:28]) == is_stale
