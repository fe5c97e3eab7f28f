"""Labels and predictions as tables, by visit. The columns are in docs/scoring.md."""

import pandas as pd

from voiceqa.config.experiment import ExperimentConfig
from voiceqa.data.class_labels import to_classes
from voiceqa.data.datadir import Corpus, DataDir
from voiceqa.systems.predictor import pool_utterances


def compute_targets(data: DataDir, config: ExperimentConfig) -> pd.DataFrame:
    """Return the targets as a table of visits by scales: ratings, or class indices."""
    labels = data.compute_labels()[[*config.scales]]
    if classes := config.classes:
        return labels.apply(to_classes, edges=classes.bin_edges)
    return labels


def get_target_ranges(config: ExperimentConfig, corpus: Corpus) -> dict[str, tuple[float, float]]:
    """Return each regression target's range: its scale's, even if binned, or (0, 1) for a class."""
    if config.classes and not config.classes.edges:
        return dict.fromkeys(config.outputs, (0, 1))
    return {scale: corpus.scales[scale] for scale in config.scales}


def pool_by_visit(utterances: pd.DataFrame, config: ExperimentConfig) -> pd.DataFrame:
    """Pool a table of utterances into one of visits: the paper's "patient level"."""
    keys = [column for column in ("seed", "repeat", "visit", "patient") if column in utterances]
    label_columns = [f"{scale}_label" for scale in config.scales]
    groups = utterances.groupby(keys)
    outputs = utterances[[*config.outputs]].to_numpy(float)
    labels = groups[label_columns].first()
    pooled = [pool_utterances(outputs[groups.indices[key]]) for key in labels.index]
    table = pd.DataFrame([means for means, _ in pooled], labels.index, [*config.outputs])
    if config.classes:
        table.insert(0, config.scales[0], [predicted_class for _, predicted_class in pooled])
    return table.join(labels).reset_index()
