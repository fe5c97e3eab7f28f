"""MODEL_CARD.md: a packed model's purpose, training data and accuracy."""

from collections.abc import Iterator
from pathlib import Path

from voiceqa.files import read_text, write_preserving_edits
from voiceqa.scoring.baselines import Baselines
from voiceqa.scoring.results import ExperimentResult
from voiceqa.scoring.tables.attrition import build_inclusion_table
from voiceqa.scoring.tables.conditions import build_subgroup_table, iter_condition_blocks
from voiceqa.scoring.tables.descriptions import describe_evaluation, format_run_command
from voiceqa.scoring.tables.intervals import build_result_table
from voiceqa.scoring.tables.rendering import Block, render_document
from voiceqa.systems.registry import get_system
from voiceqa.text import escape_markdown


def write_model_card(
    result: ExperimentResult, training_patient_count: int | None, baselines: Baselines, path: Path
) -> None:
    """Write the model card. `training_patient_count` is None if the model was only scored."""
    blocks = _iter_blocks(result, training_patient_count, baselines)
    write_preserving_edits(path, render_document(blocks))


def _iter_blocks(
    result: ExperimentResult, training_patient_count: int | None, baselines: Baselines
) -> Iterator[Block]:
    experiment = result.experiment
    config = result.config
    corpus = result.test_data.corpus
    scales = escape_markdown(", ".join(config.scales))
    yield f"# Model card: {escape_markdown(experiment.name)}"
    if config.classes:
        yield f"Predicts {scales} as one of {escape_markdown(', '.join(config.classes.names))}."
    else:
        yield f"Predicts the mean of the listeners' ratings of {scales}."
    yield "It is a research tool, not a medical device."
    yield f"Features: {get_system(config).describe_features(config)}."
    yield f"Made by {format_run_command({'conf': experiment.conf, **experiment.options})}."
    yield "## Data"
    if training_patient_count is None:
        usage = "Only scored on"
    else:
        usage = f"Fitted on {training_patient_count} patients of"
    yield f"{usage} {escape_markdown(corpus.name)}. {escape_markdown(corpus.note)}".strip()
    for controls in result.folds[0].controls:
        name = escape_markdown(controls.corpus.name)
        note = escape_markdown(controls.corpus.note)
        yield f"Also fitted on {len(controls.patients)} unrated controls of {name}. {note}".strip()
    summaries = config.features.summaries
    if summaries and summaries.copies and training_patient_count is not None:
        sources = "simulated and measured" if summaries.augmentation_key else "only simulated"
        yield f"Its training audio was augmented with {sources} rooms or noises."
    yield build_inclusion_table(result, corpus.name)
    yield "## Accuracy"
    primary_scale = escape_markdown(config.scales[0])
    yield f"For {primary_scale}, by {describe_evaluation(experiment)}:"
    yield build_result_table(result, baselines)
    if blocks := list(iter_condition_blocks(result)):
        yield from blocks
        yield f"By group, for {primary_scale}:"
        yield build_subgroup_table(result)
    # The recipe's author can append a section, such as the model's limitations.
    if (appendix_path := Path(experiment.conf).with_suffix(".card.md")).exists():
        yield read_text(appendix_path).strip()
