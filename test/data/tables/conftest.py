import shutil

import pytest
from helpers import synthesise_visit

from voiceqa.audio.io import write_audio


@pytest.fixture(scope="session")
def audio_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("audio")
    for seed, name in enumerate(("BL02 ENSS", "BL021ENSS", "Zoë7", "008_a", "008_i")):
        write_audio(directory / f"{name}.wav", synthesise_visit(tasks=["a"], seed=seed))
    return directory


@pytest.fixture
def without_task_sampling(monkeypatch):
    """Skip segmenting a sample of the recordings, which only selects a new recipe's tasks."""
    monkeypatch.setattr("voiceqa.new_recipe.corpus_summary._analyse_visit", lambda _: (set(), []))


@pytest.fixture
def small_corpus(audio_directory, without_task_sampling, tmp_path, monkeypatch):
    """Change to a directory whose `audio` has the recordings of `table_helpers.IDS`."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(audio_directory, "audio")
