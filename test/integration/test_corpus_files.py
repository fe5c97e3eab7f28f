"""Corpora with symbolic links or clipped recordings, through `new-recipe` and stages 1 and 2."""

import re

import numpy as np
import pytest
import soundfile
import soxr
from helpers import Recipe, synthesise_visit

from voiceqa.audio.io import write_audio
from voiceqa.augmentation.noise_corpus import read_audio_corpus
from voiceqa.cli.main import main
from voiceqa.data.controls import scan_control_recordings
from voiceqa.data.datadir import read_datadir
from voiceqa.errors import VoiceqaError

NAMES = [f"p{index:02d}" for index in range(20)]


def write_recordings(directory, names=NAMES):
    for name in names:
        write_audio(directory / f"{name}.wav", synthesise_visit(1, ["a"], NAMES.index(name)))


def create_recipe(directory, audio_directory):
    rows = [f"{name},{index % 4}" for index, name in enumerate(NAMES)]
    (directory / "ratings.csv").write_text("\n".join(["file,grade", *rows]))
    options = ["--audio", str(audio_directory), "--ratings", str(directory / "ratings.csv")]
    assert main(["new-recipe", str(directory / "recipe"), *options]) == 0
    return Recipe(directory / "recipe")


def run_stage_1(recipe):
    recipe.run("--stop_stage", 1)
    paths = [utterance.path for utterance in read_datadir(recipe.path / "data/all", 1).utterances]
    assert all((recipe.path / path).exists() for path in paths)
    return sorted(path.stem for path in paths)


@pytest.fixture
def linked_corpus(tmp_path):
    """Half of the recordings are behind a link, and further links form cycles."""
    root = tmp_path / "audio"
    write_recordings(root / "local", NAMES[:10])
    write_recordings(tmp_path / "share", NAMES[10:])
    (root / "remote").symlink_to(tmp_path / "share")
    (root / "alias").symlink_to("local")
    (tmp_path / "share/root").symlink_to(root)
    return root


def test_a_new_recipe_reads_each_linked_recording_once(linked_corpus, tmp_path):
    assert run_stage_1(create_recipe(tmp_path, linked_corpus)) == NAMES


def test_controls_and_rooms_include_each_linked_recording_once(linked_corpus):
    controls = scan_control_recordings("controls", linked_corpus)
    assert sorted(utterance.path.stem for utterance in controls.utterances) == NAMES
    assert controls.patients == {"controls_local", "controls_remote"}
    assert len(read_audio_corpus(str(linked_corpus))) == len(NAMES)


def test_a_broken_link_among_controls_is_named(linked_corpus, tmp_path):
    (tmp_path / "share").rename(tmp_path / "unmounted")
    with pytest.raises(VoiceqaError, match="remote is a broken symbolic link"):
        scan_control_recordings("controls", linked_corpus)


@pytest.mark.parametrize("audio_parent", ["kaldi", "scratch"])
def test_wav_scp_is_relative_to_either_end_of_a_linked_data_directory(tmp_path, audio_parent):
    write_recordings(tmp_path / audio_parent / "wav")
    target = tmp_path / "scratch/data/train"
    target.mkdir(parents=True)
    (target / "wav.scp").write_text("".join(f"{name} wav/{name}.wav\n" for name in NAMES))
    (target / "utt2spk").write_text("".join(f"{name} {name}\n" for name in NAMES))
    (tmp_path / "kaldi").mkdir(exist_ok=True)
    (tmp_path / "kaldi/data").symlink_to(target.parent)
    assert run_stage_1(create_recipe(tmp_path, tmp_path / "kaldi/data/train")) == NAMES


def test_stage_2_warns_of_clipping_as_assess_does_and_keeps_the_visit(tmp_path, assessor):
    audio_directory = tmp_path / "audio"
    write_recordings(audio_directory)
    for name, gain in {"p01": 20, "p02": 8, "p03": 1.1}.items():
        samples = soxr.resample(synthesise_visit(1, ["a"], NAMES.index(name)), 16_000, 44_100)
        clipped = (gain * samples / np.abs(samples).max()).clip(-1, 1)
        soundfile.write(audio_directory / f"{name}.wav", clipped / 2, 44_100)
    recipe = create_recipe(tmp_path, audio_directory)
    recipe.run("--stop_stage", 1)
    recordings = {
        utterance.path.stem: utterance
        for utterance in read_datadir(recipe.path / "data/all", 1).utterances
    }
    recipe.write("data/all/segments", f"mine-a {recordings['p01'].id} 0.5 1.8\n")

    output = recipe.run("--stage", 2, "--stop_stage", 2)
    warnings = dict(re.findall(r"(p\d+) would not be rated by `voiceqa assess`: (.+)", output))
    assert warnings == {
        "p02": assessor.assess(audio_directory / "p02.wav").status,
        "p01": assessor.assess(audio_directory / "p01.wav", segments=[("a", 0.5, 1.8)]).status,
    }
    assert all("is clipped" in warning for warning in warnings.values())
    assert len(read_datadir(recipe.path / "data/tasks", 2).visits) == len(NAMES)
