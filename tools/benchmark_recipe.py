"""The benchmark's rows for recipes: feature extraction, training and fine-tuning."""

import contextlib
import os
import statistics
import sys
from functools import partial
from pathlib import Path

from benchmark_timing import VOICEQA, WHISPER, measure_seconds, print_row, run_timed

from voiceqa.audio.io import (
    SAMPLE_RATE,
    measure_duration,
)
from voiceqa.config.experiment import ExperimentConfig

FINE_TUNED_CONF = Path(__file__).parents[1] / "egs/pvqd/conf/fine_tuned.yaml"
# The optimiser steps in a timed epoch of fine-tuning.
CPU_STEP_COUNT = 1
GPU_STEP_COUNT = 8


def run_recipe_benchmark(corpus: Path, files: list[Path], ssl: str, directory: Path) -> None:
    """Time the PVQD recipe, on a copy of the corpus that has only `files`."""
    (directory / "corpus").mkdir()
    for file in (*files, *corpus.rglob("*.xlsx")):
        (directory / "corpus" / file.name).symlink_to(file.absolute())
    os.environ["PVQD"] = str(directory / "corpus")
    run_timed(VOICEQA, "new-recipe", directory / "recipe", "--from", "pvqd")

    def run_stage(stage: int, *options: str) -> float:
        return run_timed(
            "./run.sh", "--stage", stage, "--stop_stage", stage, "--ssl_model", ssl, *options
        )[0]

    with contextlib.chdir(directory / "recipe"):
        run_stage(1)
        run_stage(2)
        data_directories = [*Path("data").glob("speech_*"), *Path("data").glob("vowel_*")]
        script = Path(__file__).with_name("baselines.py")
        baseline_seconds = run_timed(
            sys.executable, script, WHISPER, ssl, directory / "plain.ark", *data_directories
        )[0]
        print(f"Against the plain pipeline, on {len(files)} recordings")
        print_row("stage 3", run_stage(3), baseline_seconds)
        float32_seconds = run_stage(3, "--set", "features.precision=float32")
        print_row("stage 3, float32", float32_seconds, baseline_seconds)
        _run_epoch_benchmark(ssl)
        _export_int8(ssl)
        print_row(
            "stage 3, int8", run_stage(3, "--conf", "conf/proposal_int8.yaml"), baseline_seconds
        )
        run_timed("./run.sh", "--ssl_model", ssl)
        print_row("stage 6, with its bootstrap and figures", run_stage(6))
        run_timed("./run.sh", "--ssl_model", ssl)
        print_row("a rerun with nothing changed", run_timed("./run.sh", "--ssl_model", ssl)[0])


def run_fine_tuning_benchmark(files: list[Path], ssl: str, *, use_gpu: bool) -> None:
    """Time an epoch of fine_tuned.yaml. The baseline gets the same crops and optimiser steps."""
    import baselines
    import torch

    from voiceqa.data.datadir import Utterance
    from voiceqa.data.waveforms import load_waveform
    from voiceqa.encoders.devices import select_device
    from voiceqa.systems.network.inputs import open_feature_provider
    from voiceqa.systems.network.model import Network
    from voiceqa.systems.network.trainer import (
        ExponentialMovingAverage,
        make_optimiser,
        train_epoch,
    )

    config = _load_pinned_config(str(FINE_TUNED_CONF), ssl)
    training = config.training
    assert training.crop_seconds
    utterances = [
        Utterance(f"{file.stem}-{start}", file.stem, file, "", "", span=(start, start + 3))
        for file in files
        for start in range(0, int(measure_duration(file)) - 3, 3)
    ][: training.batch_size * (GPU_STEP_COUNT if use_gpu else CPU_STEP_COUNT)]
    crop_samples = round(training.crop_seconds * SAMPLE_RATE)
    crops = [load_waveform(utterance)[:crop_samples] for utterance in utterances]
    # First, since `select_device` enables the deterministic algorithms, which are slower.
    baseline = baselines.BaselineFineTuner(WHISPER, ssl, "cuda" if use_gpu else "cpu")
    baseline_seconds = measure_seconds(partial(baseline.train_epoch, crops, training.batch_size), 3)
    del baseline

    provider = open_feature_provider(config, Path(), select_device(use_gpu=use_gpu))
    network = Network(config, provider, utterances[0])
    optimiser = make_optimiser(network)
    examples = [(utterance, torch.ones(1)) for utterance in utterances]
    ema = ExponentialMovingAverage(network.trainable_module, len(examples), {})
    seconds = measure_seconds(lambda: train_epoch(network, optimiser, examples, [], ema), repeats=3)
    print("Against a plain fine-tuning loop")
    print_row(f"one epoch, {len(utterances)} utterances", seconds, baseline_seconds)


def _load_pinned_config(conf: str, ssl: str) -> ExperimentConfig:
    from voiceqa.experiments.experiment import Experiment
    from voiceqa.experiments.plan import load_experiment_config

    experiment = Experiment(
        Path(), "", load_experiment_config(Path(conf), {}), conf, {"ssl_model": ssl}
    )
    return experiment.pin_config()


def _export_int8(ssl: str) -> None:
    """Export the encoders beforehand: it happens once per machine, so it isn't timed."""
    from voiceqa.encoders.frontend import Frontend

    Frontend(_load_pinned_config("conf/proposal_int8.yaml", ssl).features)


def _run_epoch_benchmark(ssl: str) -> None:
    import baselines
    import torch

    from voiceqa.data.splits import read_splits
    from voiceqa.systems.network.features import open_layer_caches
    from voiceqa.systems.network.inputs import open_feature_provider
    from voiceqa.systems.network.model import Network
    from voiceqa.systems.network.trainer import (
        ExponentialMovingAverage,
        make_optimiser,
        train_epoch,
    )

    config = _load_pinned_config("conf/proposal.yaml", ssl)
    dump = Path("dump")
    uncropped = config.training.model_copy(update={"crop_seconds": None})  # as in the baseline
    config = config.model_copy(update={"training": uncropped})
    scps = [
        cache.directory / "speech_train/feats.scp"
        for cache in open_layer_caches(dump, config.features)
    ]
    baseline_seconds = statistics.median(
        baselines.measure_baseline_epoch_seconds(scps) for _ in range(3)
    )
    utterances = read_splits(Path("data"), "speech")["train"].utterances
    torch.set_num_threads(config.training.threads or torch.get_num_threads())
    network = Network(
        config, open_feature_provider(config, dump, torch.device("cpu")), utterances[0]
    )
    optimiser = make_optimiser(network)
    examples = [(utterance, torch.ones(1)) for utterance in utterances]
    ema = ExponentialMovingAverage(network.trainable_module, len(examples), {})
    seconds = measure_seconds(lambda: train_epoch(network, optimiser, examples, [], ema), repeats=3)
    print_row(f"one epoch from the cache, {len(utterances)} utterances", seconds, baseline_seconds)
