"""No command loses a user's file."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from helpers import VOICEQA_EXECUTABLE, synthesise_visit, wait_until
from platformdirs import user_cache_path

from voiceqa.audio.io import write_audio
from voiceqa.cli.main import main

OUTPUT_NAMES = ("out.csv", "out.json", "out.txt")
COMMANDS = [
    *(("assess", "a.wav", "missing.wav", "--output", name) for name in OUTPUT_NAMES),
    *(("compare", "a.wav", "a.wav", "--output", name) for name in OUTPUT_NAMES),
    ("assess", "a.wav", "--report", "out.html"),
]
parametrize_commands = pytest.mark.parametrize(
    "command", COMMANDS, ids=lambda command: f"{command[0]} {command[-1]}"
)


@pytest.fixture(autouse=True)
def recording(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio(Path("a.wav"), synthesise_visit(tasks=["a"]))


@parametrize_commands
def test_a_foreign_file_is_replaced_only_with_overwrite(command, capsys):
    output_path = Path(command[-1])
    output_path.write_text("file,status,grade\na.wav,done,2\n")
    assert main([*command]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert output_path.read_text("utf-8").endswith("done,2\n")
    assert main([*command, "--overwrite"]) != 1
    assert "done,2" not in output_path.read_text("utf-8")


@parametrize_commands
def test_output_is_replaced_until_it_is_edited_and_a_copy_needs_overwrite(command, capsys):
    output_path = Path(command[-1])
    assert main([*command]) == main([*command]) != 1
    content = output_path.read_bytes()
    copy_path = output_path.with_stem("copy")
    copy_path.write_bytes(content)
    output_path.write_bytes(content.replace(b"0", b"1", 1))
    for path in (copy_path, output_path):
        expected = path.read_bytes()
        assert main([*command[:-1], str(path)]) == 1
        assert "--overwrite" in capsys.readouterr().err
        assert path.read_bytes() == expected


def test_an_output_with_a_checksum_record_of_an_earlier_release_is_replaced():
    """The record's path and content are spelled out, since they are a stored format."""
    output_path = Path("out.csv")
    output_path.write_bytes(b"file,status\n")
    key = hashlib.sha256(json.dumps([str(output_path.resolve())]).encode()).hexdigest()[:20]
    record_path = user_cache_path("voiceqa") / "outputs" / key
    record_path.parent.mkdir(parents=True, exist_ok=True)
    record_path.write_text(f"{hashlib.sha256(output_path.read_bytes()).hexdigest()} assess")
    assert main(["compare", "a.wav", "a.wav", "--output", "out.csv"]) == 1
    assert main(["assess", "a.wav", "--output", "out.csv"]) == 0
    assert "a.wav" in output_path.read_text("utf-8")


@parametrize_commands
def test_a_run_that_rates_nothing_leaves_earlier_results(command, capsys, caplog):
    main([*command])
    before = Path(command[-1]).read_bytes()
    assert main([argument.replace("a.wav", "typo.wav") for argument in command]) == 3
    assert Path(command[-1]).read_bytes() == before
    assert "no such file" in "".join(capsys.readouterr()) + caplog.text


@pytest.mark.parametrize("option", ["--output", "--report"])
@pytest.mark.parametrize("name", ["b.wav", "b.m4b", "b", "b.csv"])
def test_a_recording_is_never_overwritten(option, name, capsys):
    shutil.copy("a.wav", name)
    assert main(["assess", option, name, "a.wav", "--overwrite"]) == 1
    assert "never written over" in capsys.readouterr().err
    assert Path(name).read_bytes() == Path("a.wav").read_bytes()


def test_a_foreign_workbook_is_not_overwritten(capsys):
    Path("ratings.xlsx").write_bytes(b"PK")
    assert main(["assess", "a.wav", "--output", "ratings.xlsx"]) == 1
    assert "add --overwrite" in capsys.readouterr().err
    assert Path("ratings.xlsx").read_bytes() == b"PK"


@pytest.mark.skipif(os.name == "nt", reason="Windows can send no SIGINT to one process")
@pytest.mark.slow
def test_after_ctrl_c_the_json_is_valid_and_holds_what_was_rated():
    output_path = Path("out.json")
    process = subprocess.Popen(
        [VOICEQA_EXECUTABLE, "assess", *["a.wav"] * 2000, "--output", output_path],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_until(lambda: output_path.exists() and output_path.stat().st_size)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=120) == 130
    finally:
        process.kill()
        process.wait()
    assert 0 < len(json.loads(output_path.read_text("utf-8"))) < 2000
