from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import create_vowel_corpus

from voiceqa.data.datadir import RATING_COLUMNS, Utterance, read_datadir, write_datadir
from voiceqa.data.kaldi_text import kaldi_id
from voiceqa.errors import VoiceqaError

NAMES = ["007", "7", "NA", "p1", "p1-2", "p1 b", "p10", "=1+1", "'=x", "山田", "a,b"]


@pytest.fixture
def data(tmp_path):
    data = create_vowel_corpus(tmp_path, 1)
    utterances = [
        Utterance(
            f"{kaldi_id(name)}-{start}",
            kaldi_id(name),
            tmp_path / "a b.wav",
            kaldi_id(name),
            name,
            "a",
            (start, 9.5),
        )
        for name in NAMES
        for start in range(2)
    ]
    visits = pd.DataFrame({"visit": NAMES, "site": "01"})
    ratings = pd.DataFrame(
        [(name, "grade", "01", 1, 1 / 3) for name in NAMES], columns=RATING_COLUMNS
    )
    return replace(data, visits=visits, ratings=ratings).replace_utterances(utterances)


def test_special_characters_round_trip_in_kaldi_order(data, tmp_path):
    write_datadir(data, tmp_path / "set")
    restored = read_datadir(tmp_path / "set", 2)
    assert restored.utterances == data.utterances
    assert restored.corpus == data.corpus
    assert restored.compute_labels()["grade"].to_dict() == dict.fromkeys(
        NAMES, pytest.approx(1 / 3)
    )
    pairs = [line.split() for line in (tmp_path / "set/utt2spk").read_bytes().splitlines()]
    assert pairs == sorted(pairs) == sorted(pairs, key=lambda pair: pair[::-1])
    assert "\n'=1+1," in (tmp_path / "set/visits.csv").read_text()


def test_a_label_weighs_raters_equally(data):
    rows = [("7", "grade", "x", 1, 0), ("7", "grade", "x", 2, 1), ("7", "grade", "y", 1, 3)]
    labels = replace(data, ratings=pd.DataFrame(rows, columns=RATING_COLUMNS)).compute_labels()
    assert labels.loc["7", "grade"] == 1.75
    assert labels["strain"].isna().all()


def test_missing_newer_and_inconsistent_directories_are_rejected(data, tmp_path):
    with pytest.raises(VoiceqaError, match="stage 2 makes it"):
        read_datadir(tmp_path / "set", 2)
    write_datadir(data, tmp_path / "set")
    (tmp_path / "set/utt2spk").write_text("")
    with pytest.raises(VoiceqaError, match="are inconsistent"):
        read_datadir(tmp_path / "set", 2)
    (tmp_path / "set/corpus.json").write_text('{"format_version": 99}')
    with pytest.raises(VoiceqaError, match="has format 99"):
        read_datadir(tmp_path / "set", 2)


@pytest.mark.parametrize("seed", range(20))
def test_random_directory_round_trips(data, tmp_path, seed):
    rng = np.random.default_rng(seed)
    letters = [*"aB0 1-_.,=+\"'\\/|é山"]
    names = {"".join(rng.choice(letters, rng.integers(1, 6))) for _ in range(12)}
    names = [*{kaldi_id(name): name for name in sorted(names)}.items()]
    utterances = [
        Utterance(
            f"{key}-{index}", key, tmp_path / f"{key} x.wav", key, key, "a", (index, index + 0.5)
        )
        for key, _ in names
        for index in range(rng.integers(1, 12))
    ]
    visits = pd.DataFrame(names, columns=["visit", "site"])
    rows = [(key, "grade", name, 1, rng.integers(7) / 2) for key, name in names]
    data = replace(data, visits=visits, ratings=pd.DataFrame(rows, columns=RATING_COLUMNS))
    write_datadir(data.replace_utterances(utterances), tmp_path / "set")
    restored = read_datadir(tmp_path / "set", 2)
    assert restored.utterances == sorted(utterances, key=lambda utterance: utterance.id)
    assert restored.visits.to_numpy().tolist() == sorted(visits.to_numpy().tolist())
    assert restored.compute_labels().sort_index().equals(data.compute_labels().sort_index())
    pairs = [line.split() for line in (tmp_path / "set/utt2spk").read_bytes().splitlines()]
    assert pairs == sorted(pairs) == sorted(pairs, key=lambda pair: pair[::-1])


def test_external_directory_is_not_overwritten(data, tmp_path):
    (tmp_path / "wav.scp").write_text("mine mine.wav\n")
    with pytest.raises(VoiceqaError, match="didn't write"):
        write_datadir(data, tmp_path)
    assert (tmp_path / "wav.scp").read_text() == "mine mine.wav\n"
