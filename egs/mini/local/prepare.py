"""Stage 1 for the mini recipe: synthesise the recordings, and the noisy ratings of three raters."""

from pathlib import Path

import numpy as np
import pandas as pd

from voiceqa.audio.io import write_audio
from voiceqa.audio.synthesis import babble, random_voice, record, sustain
from voiceqa.data.datadir import RATING_COLUMNS, Corpus, DataDir, Utterance
from voiceqa.data.scales import GRBAS

PATIENT_COUNT = 72
CORPUS = Corpus(
    name="the mini corpus",
    scales={scale: GRBAS[scale] for scale in ("grade", "roughness", "breathiness")},
    note="The voices and their raters are synthetic. These figures show that the recipe works, "
    "and say nothing about accuracy on real patients.",
)


def prepare(source: str) -> DataDir:
    """Write the synthetic recordings to the directory `source`, and return the corpus."""
    rng = np.random.default_rng(0)
    recordings = []
    visits = []
    ratings = []
    for index, grade in enumerate(np.linspace(0, 3, PATIENT_COUNT), 1):
        name = f"voice{index:02d}"
        voice = random_voice(grade, rng)
        task_waveforms = [sustain(voice, "a", 1.5, rng), babble(voice, 6, rng)]
        path = Path(source) / f"{name}.wav"
        write_audio(path, record(task_waveforms if index % 2 else task_waveforms[::-1], rng))
        recordings.append(Utterance(name, name, path, patient=name, visit=name))
        visits.append((name, "ABC"[index % 3]))
        for scale in CORPUS.scales:
            for rater in ("1", "2", "3"):
                rating = np.clip(round(rng.normal(getattr(voice, scale), 0.3)), 0, 3)
                ratings.append((name, scale, rater, 1, rating))
    return DataDir(
        CORPUS,
        recordings,
        pd.DataFrame(visits, columns=["visit", "site"]),
        pd.DataFrame(ratings, columns=RATING_COLUMNS),
    )
