"""The counts of lost recordings and tasks, in a generated recipe's log and results."""

import re
from pathlib import Path

import numpy as np
import pytest
from helpers import Recipe, synthesise_visit

from voiceqa.audio.io import write_audio
from voiceqa.cli.main import main

# By label: the total, and the counts of the classes HC and ALS.
EXPECTED_COUNTS = {
    "Used": (24, 12, 12),
    "Recordings": (48, 24, 24),
    "Lost: recordings without any task": (2, 0, 2),
    "Recordings labelled /a/": (24, 12, 12),
    "Lost: recordings labelled /a/, without it": (2, 0, 2),
    "Lost: visits without /a/": (2, 0, 2),
    "Lost: visits without speech": (0, 0, 0),
}


@pytest.mark.slow
def test_lost_recordings_are_counted_by_class_although_every_visit_is_used(tmp_path, monkeypatch):
    """Two /a/ files are silent. A third is detected as /u/, which its name corrects."""
    monkeypatch.chdir(tmp_path)
    for index in range(24):
        stem, grade = (
            (f"audio/ALS/{index:03d}", 2) if index < 12 else (f"audio/HC/{index:03d}", 0.5)
        )
        vowel = synthesise_visit(grade, ["u" if index == 2 else "a"], index)
        write_audio(Path(f"{stem}_a.wav"), np.zeros(16_000 + index) if index < 2 else vowel)
        write_audio(Path(f"{stem}_speech.wav"), synthesise_visit(grade, ["speech"], index))
    assert main(["new-recipe", "recipe", "--audio", "audio"]) == 0
    recipe = Recipe(tmp_path / "recipe")
    recipe.write("conf/data.yaml", recipe.read("conf/data.yaml").replace("[acoustics]", "[]"))
    recipe.write(
        "conf/quick.yaml",
        "base: default.yaml\nevaluation: {protocol: split}\n"
        "features: {summaries: {blocks: [periodicity], copies: 0}}",
    )
    log = recipe.run("--conf", "conf/quick.yaml", "--stop_stage", 3)
    assert "Treated as the vowel in the file name (1): 002_a.wav" in log
    recipe.run("--conf", "conf/quick.yaml", "--stage", 4, "--stop_stage", 6)
    results = recipe.read("exp/RESULTS.md")
    for label, counts in EXPECTED_COUNTS.items():
        assert re.search(" +".join([label, *map(str, counts)]), log), log
        assert " | ".join([label, *map(str, counts)]) in results
    assert "- Lost: visits without /a/ (ALS/000, ALS/001)." in results
