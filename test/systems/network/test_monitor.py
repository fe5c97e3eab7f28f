"""What a training job reports, through the command that run.sh launches."""

import re
import struct
from pathlib import Path

import pandas as pd
import pytest
import yaml
from helpers import create_vowel_corpus
from tensorboardX.proto.event_pb2 import Event

from voiceqa.cli.main import main
from voiceqa.data.datadir import write_datadir
from voiceqa.systems.network import monitor, trainer

pytestmark = pytest.mark.slow

EXPERIMENT_DIRECTORY = Path("exp/model")


@pytest.fixture(autouse=True)
def recipe(tmp_path, monkeypatch):
    """Enter a recipe after stage 2."""
    monkeypatch.chdir(tmp_path)
    data = create_vowel_corpus(tmp_path, 15, seconds=0.1)
    for index, split in enumerate(("train", "dev", "test")):
        write_datadir(data.replace_utterances(data.utterances[index::3]), Path("data") / split)
    Path("conf").mkdir()
    Path("conf/data.yaml").write_text("subsets: [{title: All, utterances: recordings}]")


def run_step(step, max_epochs=3, loss="mae", **config):
    config["training"] = {"encoders": "frozen", "max_epochs": max_epochs, "loss": loss}
    Path("conf/model.yaml").write_text(yaml.safe_dump({"model": {"clip": False}, **config}))
    assert main(["list-jobs", step, "list.jobs", "--conf=conf/model.yaml"]) == 0
    assert main([step, "list.jobs", "1"]) == 0


def read_scalars(tag):
    """Read {epoch: value} from the newest event file, which is in the TFRecord format."""
    content = max((EXPERIMENT_DIRECTORY / "tensorboard").iterdir()).read_bytes()
    scalars = {}
    while content:
        (length,) = struct.unpack_from("<Q", content)
        event = Event.FromString(content[12 : 12 + length])
        for item in event.summary.value:
            if item.tag == tag:
                scalars[event.step] = item.simple_value
        content = content[16 + length :]
    return scalars


def test_the_log_the_history_and_the_events_agree_with_the_dev_predictions():
    run_step("train", max_epochs=2)
    run_step("train", max_epochs=4)  # resumes
    run_step("predict", max_epochs=4)
    history = pd.read_csv(EXPERIMENT_DIRECTORY / "history.csv", index_col="epoch")
    visits = pd.read_csv(EXPERIMENT_DIRECTORY / "dev/visits.csv")
    best = history.loc[history["dev_loss"].idxmin()]
    assert best["dev_pcc"] == pytest.approx(visits["grade"].corr(visits["grade_label"]), abs=1e-4)
    for column in history:
        assert read_scalars(monitor.EVENT_TAGS[column]) == pytest.approx(history[column].to_dict())
    last = history.loc[4]
    expected_line = (
        f"[model] epoch 4/4: train loss {last.train_loss:.4f}, dev loss {last.dev_loss:.4f}, "
        f"dev PCC {last.dev_pcc:.3f}, lr 1.00e-03, "
    )
    log_text = (EXPERIMENT_DIRECTORY / "train.log").read_text()
    assert re.search(re.escape(expected_line) + r"\d+\.\d s, ETA 00:00\n", log_text)
    assert f"[model] Selected epoch {best.name}: " in log_text
    assert (EXPERIMENT_DIRECTORY / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_a_classifier_reports_its_dev_accuracy():
    config = {"loss": "cross_entropy", "classes": {"names": ["low", "high"], "edges": [1.5]}}
    run_step("train", **config)
    run_step("predict", **config)
    history = pd.read_csv(EXPERIMENT_DIRECTORY / "history.csv")
    visits = pd.read_csv(EXPERIMENT_DIRECTORY / "dev/visits.csv")
    assert "dev_pcc" not in history
    expected = (visits["grade"] == visits["grade_label"]).mean()
    assert history["dev_accuracy"][history["dev_loss"].idxmin()] == pytest.approx(expected)


@pytest.mark.parametrize(("interval", "expected"), [(0, [False, True]), (1e9, [False, False])])
def test_curves_are_refreshed_during_training_at_an_interval(monkeypatch, interval, expected):
    monkeypatch.setattr(monitor, "REFRESH_INTERVAL_SECONDS", interval)
    has_curves = []
    train_epoch = trainer.train_epoch

    def check_files_and_train(*arguments):
        paths = (EXPERIMENT_DIRECTORY / name for name in ("curves.png", "history.csv"))
        has_curves.append(all(path.exists() for path in paths))
        return train_epoch(*arguments)

    monkeypatch.setattr(trainer, "train_epoch", check_files_and_train)
    run_step("train", max_epochs=2)
    assert has_curves == expected
