"""Time voiceqa and the baselines on the same recordings, and print the speed-ups.

docs/performance.md explains each row. Run it on an otherwise idle machine.
"""

import argparse
import math
import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from benchmark_recipe import run_fine_tuning_benchmark, run_recipe_benchmark
from benchmark_timing import VOICEQA, WHISPER, measure_seconds, print_row, run_timed

from voiceqa.audio.discovery import find_audio_files
from voiceqa.audio.io import (
    SAMPLE_RATE,
    TimeRange,
    measure_duration,
    slice_waveform,
    write_audio,
)
from voiceqa.parallel import limit_blas_threads
from voiceqa.segmentation.channel_selection import read_voice_channel
from voiceqa.segmentation.pipeline import segment_waveform

TIMED_CHUNKS = 8  # all chunks take equally long in the paper's method, which pads them to 30 s


def run_inference_benchmark(files: list[Path], ssl: str, directory: Path) -> None:
    durations = {file: measure_duration(file) for file in files}
    median_file = min(files, key=lambda file: abs(durations[file] - 25))
    vowel = directory / "vowel.wav"
    long_file = directory / "long.wav"
    vowels = (
        slice_waveform(waveform, segment.start, segment.start + 1)
        for waveform in map(read_voice_channel, files)
        for segment in segment_waveform(waveform).segments
        if segment.task == "a"
    )
    write_audio(vowel, next(vowels))
    # One recording, repeated, since a file with several speakers would be rejected.
    write_audio(long_file, np.resize(read_voice_channel(median_file), 600 * SAMPLE_RATE))

    # These come first: a child's peak memory starts from its parent's.
    run_timed(VOICEQA, "assess", median_file)  # prepares the encoders, if this is their first use
    commands = {
        f"assess, {len(files)} recordings": (files, [], 1),
        f"assess, one of {durations[median_file]:.0f} s": ([median_file], [], 5),
        "the same, with --report": ([median_file], ["--report", directory / "report.html"], 3),
        "assess, a vowel of 1 s": ([vowel], [], 3),
        "assess, one of 10 minutes": ([long_file], [], 1),
    }
    timings = {
        title: (inputs, *run_timed(VOICEQA, "assess", *inputs, *options, repeats=repeats))
        for title, (inputs, options, repeats) in commands.items()
    }
    from voiceqa import Assessor

    assessor = Assessor()
    warm_seconds = measure_seconds(lambda: assessor.assess(median_file), repeats=7)
    with limit_blas_threads():
        segmentation_seconds = measure_seconds(
            lambda: [segment_waveform(read_voice_channel(file)).segments for file in files]
        )

    import baselines

    encoders = baselines.BaselineEncoders(WHISPER, ssl)
    chunk = slice_waveform(read_voice_channel(median_file), 3, 6)
    chunk_seconds = measure_seconds(lambda: encoders.encode_padded(chunk), TIMED_CHUNKS)

    def estimate_baseline_seconds(inputs: list[Path]) -> float:
        chunks = (math.ceil(measure_duration(file) / baselines.CHUNK_SECONDS) for file in inputs)
        return chunk_seconds * sum(chunks)

    print(f"{'Against the way of the paper':46}{'ours':>10} {'baseline':>10} {'ratio':>9}")
    for title, (inputs, seconds, megabytes) in timings.items():
        print_row(title, seconds, estimate_baseline_seconds(inputs), f"{megabytes:.0f} MB")
    print_row(
        "Assessor, loaded, one recording", warm_seconds, estimate_baseline_seconds([median_file])
    )
    print_row(
        "decoding and segmentation, on one core",
        segmentation_seconds,
        sum(durations.values()),
        "real time",
    )
    print_row("voiceqa --help", run_timed(VOICEQA, "--help", repeats=5)[0])


def run_acoustics_benchmark(files: list[Path]) -> None:
    """Time `--acoustics`. The baseline is given the segments, and computes only the AVQI."""
    import baselines

    tasks: dict[Path, tuple[TimeRange, list[TimeRange]]] = {}
    for file in files:
        segments = segment_waveform(read_voice_channel(file)).segments
        vowels = [segment.time_range for segment in segments if segment.task == "a"]
        speech = [segment.time_range for segment in segments if segment.task == "speech"]
        if vowels and speech:
            tasks[file] = vowels[0], speech
    baseline_seconds = sum(
        measure_seconds(partial(baselines.run_baseline_avqi, file, *time_ranges))
        for file, time_ranges in tasks.items()
    )
    print("Against a plain Praat loop for the AVQI")
    print_row(
        f"assess --acoustics, {len(tasks)} recordings",
        run_timed(VOICEQA, "assess", "--acoustics", *tasks)[0],
        baseline_seconds,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="PVQD's directory")
    parser.add_argument("--ssl_model", default="facebook/hubert-base-ls960")
    parser.add_argument("--only", choices=["assess", "recipe", "fine_tuning"])
    parser.add_argument("--gpu", action="store_true", help="for fine-tuning")
    parser.add_argument("--recordings", type=int, default=30, help="for the recipe (default: 30)")
    parser.add_argument("--seed", type=int, default=0, help="draws the recordings")
    options = parser.parse_args()
    os.environ |= {"TQDM_DISABLE": "1", "TRANSFORMERS_VERBOSITY": "error"}
    os.environ["PATH"] = f"{VOICEQA.parent}{os.pathsep}{os.environ['PATH']}"
    all_files = find_audio_files(options.corpus.absolute())
    files = [
        all_files[index]
        for index in np.random.default_rng(options.seed).permutation(len(all_files))
    ]
    with tempfile.TemporaryDirectory() as directory:
        if options.only in (None, "assess"):
            run_inference_benchmark(files[:50], options.ssl_model, Path(directory))
            run_acoustics_benchmark(files[:20])
        if options.only in (None, "recipe"):
            selected_files = files[: options.recordings]
            run_recipe_benchmark(options.corpus, selected_files, options.ssl_model, Path(directory))
        if options.only in (None, "fine_tuning"):
            run_fine_tuning_benchmark(files[:30], options.ssl_model, use_gpu=options.gpu)


if __name__ == "__main__":
    main()
