"""Decoding of intact, truncated and corrupt files, in every supported container."""

import csv
import struct

import numpy as np
import pytest
import soundfile
from helpers import encode_with_ffmpeg, serve_http, synthesise_visit

from voiceqa.cli.main import main
from voiceqa.errors import VoiceqaError
from voiceqa.segmentation.channel_selection import read_voice_channel

VOICE = synthesise_visit()[:80_000]
PCM = (VOICE * 2**15).astype("<i2")


def make_libsndfile_writer(container_format, **options):
    return lambda path: soundfile.write(path, PCM, 16_000, format=container_format, **options)


def make_ffmpeg_writer(container_format, codec, tracks=(VOICE,), **options):
    return lambda path: encode_with_ffmpeg(path, tracks, codec, format=container_format, **options)


def make_concatenating_writer(write):
    def write_both(path):
        halves = []
        for half in np.split(VOICE, 2):
            write(path, half)
            halves.append(path.read_bytes())
        path.write_bytes(b"".join(halves))

    return write_both


def make_wav_writer(declared_size, trailer=b""):
    def write(path):
        soundfile.write(path, PCM, 16_000, format="WAV")
        content = path.read_bytes()
        sizes = [struct.pack("<I", min(2**32 - 1, declared_size + extra)) for extra in (36, 0)]
        path.write_bytes(b"RIFF" + sizes[0] + content[8:40] + sizes[1] + content[44:] + trailer)

    return write


def pack_chunk(name, content):
    return name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


def make_csl_writer(*chunks, note=b"hi"):
    header = b"Jan 01 00:00:00 2020" + struct.pack("<IIhh", 16_000, len(PCM), 0, -1)
    content = b"".join([pack_chunk(b"HEDR", header), pack_chunk(b"NOTE", note), *chunks])
    return lambda path: path.write_bytes(b"FORM" + pack_chunk(b"DS16", content))


def write_flac_without_duration(path):
    soundfile.write(path, PCM, 16_000, format="FLAC")
    content = path.read_bytes()
    path.write_bytes(content[:22] + bytes(4) + content[26:])


def make_latin1_tag_writer(container_format, codec):
    def write(path):
        encode_with_ffmpeg(path, [VOICE], codec, format=container_format)
        content = path.read_bytes()
        assert b"Lavf" in content  # the value of the encoder tag
        path.write_bytes(content.replace(b"Lavf", "Müßé".encode("latin-1"), 1))

    return write


LOSSLESS = ("WAV", "WAVEX", "RF64", "W64", "AIFF", "AU", "CAF", "NIST", "FLAC")
FAST_START = {"options": {"movflags": "faststart"}}
WRITERS_WITH_DURATION = {
    **{container_format: make_libsndfile_writer(container_format) for container_format in LOSSLESS},
    "big-endian WAV": make_libsndfile_writer("WAV", endian="BIG"),
    "Vorbis": make_libsndfile_writer("OGG"),
    "WAV whose size counts its header": make_wav_writer(PCM.nbytes + 44),
    "WAV before a long chunk": make_wav_writer(PCM.nbytes, pack_chunk(b"LIST", b"x" * 40_000)),
    "WAV before a tag": make_wav_writer(PCM.nbytes, b"ID3\3\0\0" + b"x" * 40_000),
    "G.722 in WAV": make_ffmpeg_writer("wav", "g722"),
    "MP3 in WAV": make_ffmpeg_writer("wav", "libmp3lame"),
    "MP3": make_ffmpeg_writer("mp3", "libmp3lame"),
    "MP3 with a Latin-1 tag": make_latin1_tag_writer("mp3", "libmp3lame"),
    "WebM with a Latin-1 tag": make_latin1_tag_writer("webm", "libopus"),
    "FLAC in Ogg": make_ffmpeg_writer("oga", "flac"),
    "WMA": make_ffmpeg_writer("asf", "wmav2"),
    "WavPack": make_ffmpeg_writer("wv", "wavpack"),
    "AVI with longer video": make_ffmpeg_writer("avi", "pcm_s16le", video_codec="mpeg4"),
    "WMV with longer video": make_ffmpeg_writer("asf", "wmav2", video_codec="wmv2"),
    "m4a": make_ffmpeg_writer("ipod", "aac", **FAST_START),
    "m4a with a silent first track": make_ffmpeg_writer("ipod", "aac", (0 * VOICE, VOICE)),
    **{
        f"{container_format} {fault}": make_ffmpeg_writer(
            container_format, codec, map_timestamp=map_timestamp
        )
        for container_format, codec in (("webm", "libopus"), ("mp4", "aac"))
        for fault, map_timestamp in (("late", lambda t: t + 2), ("gap", lambda t: t + 3 * (t > 2)))
    },
    "CSL channel B": make_csl_writer(pack_chunk(b"SD_B", PCM.tobytes())),
    "CSL padded note": make_csl_writer(pack_chunk(b"SDA_", PCM.tobytes()), note=b"hi" + bytes(7)),
    "CSL two channels": make_csl_writer(
        pack_chunk(b"SDA_", bytes(PCM.nbytes)), pack_chunk(b"SD_B", PCM.tobytes())
    ),
    "CSL interleaved": make_csl_writer(pack_chunk(b"SDAB", np.c_[0 * PCM, PCM].tobytes())),
    "CSL marker": make_csl_writer(
        pack_chunk(b"MKA_", bytes(6)), pack_chunk(b"SDA_", PCM.tobytes()), note=b"M\xfcller"
    ),
}
WRITERS_WITHOUT_DURATION = {
    "FLAC without a length": write_flac_without_duration,
    "WAV of size zero": make_wav_writer(0),
    "WAV of a stale size": make_wav_writer(48_000),
    "WAV of unknown size": make_wav_writer(2**32 - 1),
    "raw AAC": make_ffmpeg_writer("adts", "aac"),
    "concatenated MP3s": make_concatenating_writer(
        lambda path, half: encode_with_ffmpeg(path, [half], "libmp3lame", format="mp3")
    ),
    "chained Oggs": make_concatenating_writer(
        lambda path, half: soundfile.write(path, half, 16_000, format="OGG")
    ),
    "concatenated FLACs": make_concatenating_writer(
        lambda path, half: soundfile.write(path, half, 16_000, format="FLAC")
    ),
}
WRITERS = WRITERS_WITH_DURATION | WRITERS_WITHOUT_DURATION


@pytest.fixture(scope="module")
def contents(tmp_path_factory):
    path = tmp_path_factory.mktemp("formats") / "recording"
    content_by_name = {}
    for name, write in WRITERS.items():
        write(path)
        content_by_name[name] = path.read_bytes()
    return content_by_name


@pytest.mark.parametrize("name", WRITERS)
def test_an_intact_file_is_read_in_full(name, contents, tmp_path):
    (tmp_path / "a").write_bytes(contents[name])
    waveform = read_voice_channel(tmp_path / "a")
    assert len(waveform) == pytest.approx(len(VOICE), abs=3000)
    # Cross-correlation finds each half, whatever the codec's delay.
    for half in np.split(VOICE, 2):
        spectrum = np.fft.rfft(waveform, 2**17) * np.fft.rfft(half, 2**17).conj()
        assert np.fft.irfft(spectrum).max() / (half @ half) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("name", WRITERS_WITH_DURATION)
@pytest.mark.parametrize("fraction", [0.5, 0.75])
def test_a_truncated_file_is_rejected(name, fraction, contents, tmp_path):
    (tmp_path / "a").write_bytes(contents[name][: int(fraction * len(contents[name]))])
    with pytest.raises(VoiceqaError, match="cut off"):
        read_voice_channel(tmp_path / "a")


def test_a_playlist_opens_no_other_file_and_no_connection(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    encode_with_ffmpeg(tmp_path / "other.mp3", [VOICE], "libmp3lame")
    with serve_http(lambda request: request.reply((tmp_path / "other.mp3").read_bytes())) as server:
        for target in ("other.mp3", tmp_path / "other.mp3", f"{server.url}/other.mp3"):
            hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\n{target}\n#EXT-X-ENDLIST\n"
            concat = f"ffconcat version 1.0\nfile '{target}'\n"
            for name, text in (("a.m3u8", hls), ("a.ffconcat", concat), ("a.wav", concat)):
                (tmp_path / name).write_text(text)
                with pytest.raises(VoiceqaError, match="not audio"):
                    read_voice_channel(tmp_path / name)
    assert server.paths == []


@pytest.mark.filterwarnings("error")
@pytest.mark.slow
def test_every_corrupt_file_gets_a_result_row(contents, tmp_path, capfd):
    rng = np.random.default_rng(0)
    names = []
    for content in contents.values():
        for trial in range(8):
            corrupt = bytearray(content[: rng.integers(1, 200) if trial < 2 else 12_000])
            for offset in rng.integers(0, min(len(corrupt), 100), trial):
                corrupt[offset] = rng.choice([0, 1, 127, 255, rng.integers(256)])
            names.append(str(tmp_path / f"{len(names)}.wav"))
            rest = content[12_000:] if trial == 4 else b""
            (tmp_path / names[-1]).write_bytes(corrupt + rest)
    assert main(["assess", *names, "--format", "csv"]) == 3
    output = capfd.readouterr()
    assert [row["file"] for row in csv.DictReader(output.out.splitlines())] == names
    assert "Traceback" not in output.err
