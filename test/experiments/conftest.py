from argparse import ArgumentParser
from pathlib import Path

import pytest
import yaml
from helpers import create_vowel_corpus

from voiceqa.cli.stages.arguments import add_plan_arguments, read_plan
from voiceqa.config.loading import merge_configs
from voiceqa.data.datadir import write_datadir

SPLIT_SLICES = {"train": slice(18), "dev": slice(18, 24), "test": slice(24, 30)}


@pytest.fixture
def parse_plan():
    def parse(*arguments):
        parser = ArgumentParser()
        add_plan_arguments(parser)
        return read_plan(parser.parse_args(arguments))

    return parse


@pytest.fixture(scope="session")
def vowel_corpus(tmp_path_factory):
    """31 patients, p00 to p30. The splits of `make_plan` omit the last."""
    return create_vowel_corpus(tmp_path_factory.mktemp("audio"), 31, seconds=0.1)


@pytest.fixture
def write_split(vowel_corpus):
    def write(split, patient_slice):
        data = vowel_corpus.replace_utterances(vowel_corpus.utterances[patient_slice])
        write_datadir(data, Path("data") / split)

    return write


@pytest.fixture
def make_plan(parse_plan, write_split, tmp_path, monkeypatch):
    """Enter a recipe after stage 2. Each call rewrites conf/model.yaml and returns its plan."""
    monkeypatch.chdir(tmp_path)
    for name in ("conf", "exp"):
        Path(name).mkdir()
    Path("conf/data.yaml").write_text("subsets: [{title: All, utterances: recordings}]")
    for split, patient_slice in SPLIT_SLICES.items():
        write_split(split, patient_slice)

    def make(*arguments, **config):
        # Frozen encoders need no feature cache, so stage 3 can be skipped.
        config = merge_configs({"training": {"encoders": "frozen"}}, config)
        Path("conf/model.yaml").write_text(yaml.safe_dump(config))
        return parse_plan("--conf=conf/model.yaml", *arguments)

    return make
