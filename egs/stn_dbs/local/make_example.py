"""Write a directory in STN-DBS's layout, to try the recipe without the private corpus."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

from voiceqa.audio.io import Waveform, write_audio
from voiceqa.audio.synthesis import random_voice, record, sustain
from voiceqa.data.csv_files import format_csv
from voiceqa.data.datadir import read_datadir
from voiceqa.data.waveforms import load_waveform
from voiceqa.errors import VoiceqaError
from voiceqa.files import write_text

# A case's waveforms by file stem, and its rows of ratings.csv.
type Case = tuple[dict[str, Waveform], pd.DataFrame]

NOTES = {
    "synthetic": "The voices and their ratings are synthetic. These figures show that the recipe "
    "works, and say nothing about accuracy on real patients.",
    "pvqd": "This is a stand-in, and not the paper's Table 5. The vowels are /a/ and /i/ from "
    "English speakers in PVQD (P. R. Walden, doi:10.17632/9dz247gnyb.4, CC BY 4.0), with its "
    "clinicians' Grade; they are not STN-DBS's Japanese patients.",
    "pvqd_a": "This is a stand-in, and not the paper's Table 5. The vowels are the /a/ takes of "
    "English speakers in PVQD (P. R. Walden, doi:10.17632/9dz247gnyb.4, CC BY 4.0), with its "
    "clinicians' Grade; they are not STN-DBS's Japanese patients.",
}


def synthesise_cases() -> Iterator[Case]:
    """Yield the cases of 24 synthetic patients, each before and after surgery."""
    rng = np.random.default_rng(0)
    for index in range(48):
        grade = rng.uniform(0.15, 0.85) + index % 3
        voice = random_voice(grade, rng)
        names = ("a_1", "a_2", "i", "u", "e", "o")
        audio = {name: record([sustain(voice, name[0], 0.8, rng)], rng) for name in names}
        patient = f"p{index // 2 + 1:02d}"
        case = f"{patient}_{'after' if index % 2 else 'before'}"
        yield audio, pd.DataFrame({"case": [case], "patient": patient, "grade": round(grade, 2)})


def load_pvqd_cases(*, with_i: bool) -> Iterator[Case]:
    """Yield the visits in which the PVQD recipe's stage 2 detected /a/, and /i/ if `with_i`."""
    recipe = Path(__file__).resolve().parents[2] / "pvqd"
    tasks = read_datadir(recipe / "data" / "tasks", made_by_stage=2)
    for visit, ratings in tasks.ratings.query("scale == 'grade'").groupby("visit"):
        segments = [utterance for utterance in tasks.utterances if utterance.visit == visit]
        a_segments = [segment for segment in segments if segment.task == "a"]
        i_segments = [segment for segment in segments if segment.task == "i"]
        if not a_segments or (with_i and not i_segments):
            continue
        selected = {f"a_{index}": segment for index, segment in enumerate(a_segments, 1)}
        if with_i:
            selected["i"] = i_segments[0]
        with chdir(recipe):
            audio = {name: load_waveform(segment) for name, segment in selected.items()}
        rows = ratings.rename(columns={"visit": "case", "value": "grade"})
        yield audio, rows[["case", "rater", "grade"]]


def write_example(source: str, directory: Path) -> None:
    """Write the example corpus `source`, a key of `NOTES`, to a new or empty directory."""
    if directory.exists() and any(directory.iterdir()):
        raise VoiceqaError(f"{directory} is not empty")
    cases = (
        synthesise_cases() if source == "synthetic" else load_pvqd_cases(with_i=source == "pvqd")
    )
    rating_tables = []
    for audio, ratings in cases:
        for name, waveform in audio.items():
            write_audio(directory / ratings["case"].iloc[0] / f"{name}.wav", waveform)
        rating_tables.append(ratings)
    write_text(directory / "NOTE.txt", NOTES[source] + "\n")
    write_text(directory / "ratings.csv", format_csv(pd.concat(rating_tables)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=list(NOTES))
    parser.add_argument("directory", type=Path)
    try:
        write_example(**vars(parser.parse_args()))
    except VoiceqaError as error:
        sys.exit(f"error: {error}")
