"""Check the voiceqa[praat] of this interpreter, through its command, on synthetic recordings.

It rates a directory of WAV, MP3, m4a and a text file, writes a report, and runs `compare` and
`segment`. It imports only that install's dependencies. Any warning fails the check.
"""

import csv
import os
import re
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import av
import numpy as np

from voiceqa.audio.io import SAMPLE_RATE, Waveform
from voiceqa.audio.synthesis import babble, random_voice, record, sustain

VOICEQA = Path(sysconfig.get_path("scripts")) / "voiceqa"
CODECS = {"wav": "pcm_s16le", "mp3": "libmp3lame", "m4a": "aac"}
GRADES = {"healthy": 0, "severe": 3}
MAX_CODEC_GRADE_ERROR = 0.3
# Python's warnings and tracebacks, and the log lines of ONNX Runtime and FFmpeg.
LIBRARY_OUTPUT = re.compile(r"Warning|WARNING|Traceback|\[[WE]:onnxruntime| @ (0x)?[0-9a-f]+\]")


def synthesise_visit(grade: float) -> Waveform:
    rng = np.random.default_rng(0)
    voice = random_voice(grade, rng)
    return record([sustain(voice, "a", 3, rng), babble(voice, 8, rng)], rng)


def encode_audio(path: Path, waveform: Waveform, codec: str) -> None:
    frame = av.AudioFrame.from_ndarray(waveform[None], "flt", "mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, SAMPLE_RATE, layout="mono")
        assert isinstance(stream, av.AudioStream)
        stream.cctx.bit_rate = 64_000
        container.mux([*stream.encode(frame), *stream.encode()])


def run_voiceqa(directory: Path, *arguments: str) -> str:
    """Return the command's stdout. Its exit status must be 0, and its stderr free of warnings."""
    process = subprocess.run(
        [VOICEQA, *arguments],
        cwd=directory,
        env=os.environ | {"PYTHONWARNINGS": "default", "PYTHONIOENCODING": "utf-8"},
        capture_output=True,
        encoding="utf-8",
    )
    assert process.returncode == 0, f"{arguments}: status {process.returncode}\n{process.stderr}"
    assert not LIBRARY_OUTPUT.search(process.stderr), f"{arguments}:\n{process.stderr}"
    return process.stdout


def check_batch(directory: Path) -> None:
    output = run_voiceqa(directory, "assess", "clinic", "--format", "csv", "--acoustics")
    rows = {Path(row["file"]).name: row for row in csv.DictReader(output.splitlines())}
    assert set(rows) == {f"{name}.{suffix}" for name in GRADES for suffix in CODECS}, output
    assert all(row["status"] == "ok" and row["cpps_speech"] for row in rows.values()), output
    grades = {name: float(row["grade"]) for name, row in rows.items()}
    assert grades["severe.wav"] > grades["healthy.wav"] + 1, grades
    for name, grade in grades.items():
        assert abs(grade - grades[f"{Path(name).stem}.wav"]) < MAX_CODEC_GRADE_ERROR, grades
    print("Grades:", grades)


def check_report(directory: Path) -> None:
    run_voiceqa(directory, "assess", "clinic/severe.m4a", "--report", "report.html")
    report = (directory / "report.html").read_text(encoding="utf-8")
    for expected in ("severe.m4a", "Breathiness", "data:image/", "data:audio/"):
        assert expected in report, f"the report lacks {expected!r}"


def main() -> None:
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory)
        (directory / "clinic").mkdir()
        (directory / "clinic/notes.txt").write_text("Recorded in room 2.\n", encoding="utf-8")
        for name, grade in GRADES.items():
            waveform = synthesise_visit(grade)
            for suffix, codec in CODECS.items():
                encode_audio(directory / f"clinic/{name}.{suffix}", waveform, codec)
        check_batch(directory)
        check_report(directory)
        paths = ["clinic/severe.mp3", "clinic/healthy.m4a"]
        assert "Grade" in run_voiceqa(directory, "compare", *paths)
        assert "speech" in run_voiceqa(directory, "segment", *paths)
    print("The installed voiceqa passed.")


if __name__ == "__main__":
    main()
