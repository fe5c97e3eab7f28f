"""Stages 4 and 5 for the paper's model and its baselines."""

from contextlib import closing
from pathlib import Path

import pandas as pd
import torch

from voiceqa.config.experiment import ExperimentConfig
from voiceqa.data.csv_files import format_csv
from voiceqa.data.datadir import DataDir
from voiceqa.data.fold import ID_COLUMNS, Fold
from voiceqa.encoders.devices import select_device
from voiceqa.files import write_text
from voiceqa.systems.network.checkpoint import load_tensors, save_tensors
from voiceqa.systems.network.heads import LayerMixer
from voiceqa.systems.network.inputs import open_feature_provider
from voiceqa.systems.network.model import LabelledUtterance, Network
from voiceqa.systems.network.monitor import TrainingMonitor
from voiceqa.systems.network.trainer import train_network
from voiceqa.systems.predictions import compute_targets
from voiceqa.systems.predictor import FloatArray, decode_outputs

SEED_STRIDE = 1000  # so that `--seeds` repeats no run of a config with the next `seed`


def train_fold_network(
    fold: Fold, config: ExperimentConfig, dumpdir: Path, checkpoint_path: Path, *, use_gpu: bool
) -> None:
    """Train a fold's network, and write its weights, history and layer weights."""
    network = _build_network(fold, config, dumpdir, use_gpu=use_gpu)
    train, dev = (_list_examples(fold.splits[split], config) for split in ("train", "dev"))
    name = _format_model_name(fold, config)
    with closing(TrainingMonitor(fold, name, config.training.max_epochs)) as monitor:
        monitor.record_result(train_network(network, train, dev, checkpoint_path, monitor))
    write_text(fold.layer_weights_path, format_csv(_build_layer_weight_table(network)))
    save_tensors(fold.model_path, {"weights": network.trainable_module.state_dict()}, {})


def predict_held_out_splits(
    fold: Fold, config: ExperimentConfig, dumpdir: Path, *, use_gpu: bool
) -> dict[str, pd.DataFrame]:
    """Return a table of utterance-level predictions for each of the fold's held-out splits."""
    network = _build_network(fold, config, dumpdir, use_gpu=use_gpu)
    network.trainable_module.load_state_dict(load_tensors(fold.model_path)[0]["weights"])
    return {
        split: _build_prediction_table(data, network.predict(data.utterances).numpy(), config)
        for split, data in fold.held_out_splits.items()
    }


def _format_model_name(fold: Fold, config: ExperimentConfig) -> str:
    """Return the fold's directory, relative to --expdir."""
    is_experiment_directory = config.evaluation.protocol == "split" and fold.seed == 1
    return "/".join(fold.directory.parts[-1 if is_experiment_directory else -2 :])


def _build_network(
    fold: Fold, config: ExperimentConfig, dumpdir: Path, *, use_gpu: bool
) -> Network:
    if config.training.threads:
        torch.set_num_threads(config.training.threads)
    provider = open_feature_provider(config, dumpdir, select_device(use_gpu=use_gpu))
    seeded_config = config.model_copy(update={"seed": config.seed + SEED_STRIDE * (fold.seed - 1)})
    return Network(seeded_config, provider, fold.splits["dev"].utterances[0])


def _list_examples(data: DataDir, config: ExperimentConfig) -> list[LabelledUtterance]:
    labels = compute_targets(data, config)
    values = torch.tensor(
        labels.loc[[utterance.visit for utterance in data.utterances]].to_numpy().copy()
    )
    return list(
        zip(data.utterances, values[:, 0] if config.classes else values.float(), strict=True)
    )


def _build_prediction_table(
    data: DataDir, outputs: FloatArray, config: ExperimentConfig
) -> pd.DataFrame:
    """`outputs` is [utterances, outputs], in the order of `data.utterances`."""
    table = pd.DataFrame(
        [(utterance.id, utterance.visit, utterance.patient) for utterance in data.utterances],
        columns=ID_COLUMNS,
    )
    ranges = [data.corpus.scales[scale] for scale in config.scales] if config.model.clip else None
    values = decode_outputs(outputs, ranges, is_classification=bool(config.classes))
    labels = compute_targets(data, config)
    for index, scale in enumerate(config.scales):
        table[scale] = values.argmax(axis=1) if config.classes else values[:, index]
        table[f"{scale}_label"] = table["visit"].map(labels[scale])
    table[[*config.outputs]] = values.round(6)
    return table


def _build_layer_weight_table(network: Network) -> pd.DataFrame:
    mixers = {
        name.rpartition(".")[2]: module
        for name, module in network.model.named_modules()
        if isinstance(module, LayerMixer)
    }
    rows = [
        (feature_type, layer, weight)
        for feature_type, mixer in mixers.items()
        for layer, weight in zip(
            network.config.features.layers[feature_type],
            mixer.logits.softmax(0).tolist(),
            strict=True,
        )
    ]
    return pd.DataFrame(rows, columns=["encoder", "layer", "weight"])
