"""The synthetic corpus that the released files were made from. It must never change."""

import csv
import sys
import wave
from pathlib import Path

import numpy as np

from voiceqa.audio.synthesis import babble, random_voice, record, sustain

PATIENT_COUNT = 24


def write_corpus(output_directory):
    (output_directory / "audio").mkdir(parents=True)
    rng = np.random.default_rng(0)
    rows = [("file", "grade", "diagnosis")]
    for index, grade in enumerate(np.linspace(0, 3, PATIENT_COUNT).round(1)):
        voice = random_voice(grade, rng)
        samples = record([sustain(voice, "a", 1, rng), babble(voice, 3.5, rng)], rng)
        # 16-bit PCM, so that another CPU's rounding errors don't change the files' hashes.
        with wave.open(str(output_directory / "audio" / f"p{index:02d}.wav"), "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes((samples.clip(-1, 1) * 32_767).astype("<i2").tobytes())
        rows.append((f"p{index:02d}", grade, "healthy" if grade < 1.5 else "disordered"))
    with (output_directory / "ratings.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


if __name__ == "__main__":
    write_corpus(Path(sys.argv[1]))
