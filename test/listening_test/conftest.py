import json

import numpy as np
import pytest
import soundfile
from browser_fixture import browser  # noqa: F401 (a fixture)

from voiceqa.cli.main import main


@pytest.fixture(autouse=True)
def isolate_cache(tmp_path, monkeypatch):
    """Keep the checksums of `merge`'s outputs out of the user's cache."""
    monkeypatch.setattr(
        "voiceqa.reports.output_files.user_cache_path", lambda _: tmp_path / "cache"
    )


class Panel:
    """A listening test in `directory`, with the commands and a stand-in for the raters' pages."""

    def __init__(self, directory):
        self.directory = directory
        self.audio_directory = directory / "recordings"
        self.test_directory = directory / "panel"
        self.table_path = directory / "ratings.csv"

    def write_tones(self, names, seconds=0.2):
        for index, name in enumerate(names):
            path = self.audio_directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            phases = 2 * np.pi * (200 + index) * np.arange(round(seconds * 16_000)) / 16_000
            soundfile.write(path, 0.3 * np.sin(phases), 16_000)

    def create(self, *options, source=None, raters="Ann,Ben"):
        arguments = [source or self.audio_directory, "--output", self.test_directory, *options]
        return main(["listening-test", "create", "--raters", raters, *map(str, arguments)])

    def merge(self, *arguments):
        arguments = [self.test_directory, "--output", self.table_path, *arguments]
        return main(["listening-test", "merge", *map(str, arguments)])

    def read_key(self):
        return json.loads((self.test_directory / "key.json").read_text(encoding="utf-8"))

    def list_presentations(self, rater):
        """List (item, trial, audio path) in the order of the rater's playlist."""
        key = self.read_key()
        directory = self.test_directory / rater / "audio"
        return [
            (key["items"][entry["item_index"]], entry["trial"], directory / f"{entry['id']}.flac")
            for entry in key["playlists"][rater]
        ]

    def write_answers(self, name, rater, make_answer, /, **header):
        """Write an answers file. `make_answer(item, trial)` gives an answer's fields, or None."""
        defaults = {"is_played": True, "is_unratable": False, "comment": "", "updated_ms": 1}
        answers = {
            path.stem: {"ratings": {}, **defaults, **fields}
            for item, trial, path in self.list_presentations(rater)
            if (fields := make_answer(item, trial))
        }
        content = {"format_version": 1, "test_id": self.read_key()["test_id"], "rater": rater}
        path = self.directory / name
        path.write_text(json.dumps({**content, "answers": answers, **header}))
        return path


@pytest.fixture
def panel(tmp_path):
    return Panel(tmp_path)
