"""egs/pvqd/rebuild_bundled.sh, with a mock of the server that has the training rooms."""

import io
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import soundfile
from helpers import Recipe, serve_http

from voiceqa.audio.io import read_audio


def test_the_rooms_are_downloaded_once_with_resumption_and_passed_to_the_recipe(tmp_path):
    recipe = Recipe.copy_from_checkout("pvqd", tmp_path)
    recipe.write("run.sh", '#!/bin/sh\necho "$TRAINING_ROOMS" "$@"\n')
    names = runpy.run_path(str(recipe.path / "local/training_rooms.py"))["ROOM_NAMES"].split()
    paths = [f"Rooms/Homes & Shops/{name.replace('_', ' ').title()}.wav" for name in names]
    tree = [{"path": path} for path in ("README.md", "Rooms/Arena.wav", *paths)]
    buffer = io.BytesIO()
    soundfile.write(buffer, np.eye(96_000, 2, -4800) / 2, 48_000, format="WAV")
    missing_paths = [paths[-1]]

    def handle_request(request):
        path = unquote(request.path).partition("/HEAD/")[2]
        if "/git/trees/" in request.path:
            request.reply(json.dumps({"tree": tree}).encode())
        elif path in paths and path not in missing_paths:
            request.reply(buffer.getvalue())
        else:
            request.reply(status=404)

    def rebuild():
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "GITHUB_API_SERVER": server.url,
            "GITHUB_RAW_SERVER": server.url,
            "TRAINING_ROOMS": "",
            "no_proxy": "*",
        }
        server.paths.clear()
        command = [recipe.path / "rebuild_bundled.sh", "--nj", "2"]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    directory = recipe.path / "downloads/training_rooms"
    with serve_http(handle_request) as server:
        interrupted = rebuild()
        assert interrupted.returncode == 1
        assert "Run again to resume" in interrupted.stderr
        assert not interrupted.stdout
        missing_paths.clear()
        for request_count in (2, 0):
            assert rebuild().stdout == f"{directory} --conf conf/default.yaml --nj 2\n"
            assert len(server.paths) == request_count

    assert sorted(path.stem for path in directory.iterdir()) == sorted(names)
    rir = read_audio(directory / f"{names[0]}.wav")
    assert (len(rir), rir.argmax()) == (16_000, 32)
