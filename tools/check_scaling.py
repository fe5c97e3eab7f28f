"""Time a recipe's stages, and take their peak memory, on a corpus and on many copies of it."""

import argparse
import contextlib
import os
import tempfile
from pathlib import Path

from benchmark_timing import VOICEQA, run_timed

from voiceqa.audio.discovery import find_audio_files
from voiceqa.audio.io import read_audio, write_audio

STAGES = {1: "read the corpus", 2: "find tasks, split", 3: "cache features", 4: "train one epoch"}
DATA_CONF = "subsets: [{name: speech, title: Copies, utterances: speech_chunks}]\n"
CONF = "features: {asr: {model: openai/whisper-tiny, layers: [1, 2]}}\ntraining: {max_epochs: 1}\n"


def write_recipe(files: list[Path], copies: int, directory: Path) -> Path:
    """Write a recipe with dummy ratings. Each copy has another gain, to avoid cache hits."""
    rows = ["file,patient,grade"]
    for index, file in enumerate(files):
        waveform = read_audio(file)
        for copy in range(copies):
            name = f"p{index}c{copy}"
            write_audio(directory / "audio" / f"{name}.wav", waveform * 0.99**copy)
            rows.append(f"{name},{name},{index % 4}")
    table = directory / "ratings.csv"
    recipe = directory / "recipe"
    table.write_text("\n".join(rows))
    run_timed(VOICEQA, "new-recipe", recipe, "--audio", directory / "audio", "--ratings", table)
    (recipe / "conf/data.yaml").write_text(DATA_CONF)
    (recipe / "conf/default.yaml").write_text(CONF)
    return recipe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a directory of recordings with speech")
    parser.add_argument("--copies", type=int, default=10)
    options = parser.parse_args()
    os.environ["PATH"] = f"{VOICEQA.parent}{os.pathsep}{os.environ['PATH']}"
    files = find_audio_files(options.corpus.absolute())
    for copies in (1, options.copies):
        print(f"{copies * len(files)} recordings")
        with (
            tempfile.TemporaryDirectory() as directory,
            contextlib.chdir(write_recipe(files, copies, Path(directory))),
        ):
            for stage, title in STAGES.items():
                seconds, megabytes = run_timed("./run.sh", "--stage", stage, "--stop_stage", stage)
                print(f"  {title:20}{seconds:7.1f} s {megabytes:6.0f} MB", flush=True)


if __name__ == "__main__":
    main()
