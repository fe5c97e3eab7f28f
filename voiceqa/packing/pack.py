"""Pack each of a plan's experiments into exp/<name>/model."""

import hashlib
import logging

import numpy as np
from filelock import FileLock

from voiceqa.data.waveforms import compute_visit_fingerprints
from voiceqa.experiments.plan import ExperimentPlan
from voiceqa.experiments.provenance import load_validated_record
from voiceqa.files import LOCK_FILENAME, write_bytes, write_versioned_json
from voiceqa.packing.model_card import write_model_card
from voiceqa.packing.reference_ranges import compute_reference_ranges
from voiceqa.plugins import RECIPE_ROOT, hash_plugin_files
from voiceqa.scoring.baselines import Baselines
from voiceqa.scoring.repeatability import compute_repeatability
from voiceqa.scoring.results import ExperimentResult, load_result
from voiceqa.systems.base import SystemArtifacts
from voiceqa.systems.model_package import (
    FORMAT_VERSION,
    MODEL_CARD_FILE,
    MODEL_METADATA_FILE,
    MODEL_WEIGHTS_FILE,
    ModelMetadata,
)
from voiceqa.systems.registry import get_system

log = logging.getLogger(__name__)


def pack_experiments(plan: ExperimentPlan) -> None:
    """Write each experiment's weights, plugins, model card and metadata."""
    baselines = Baselines(plan.data_config.baselines, plan.dumpdir)
    for experiment in plan.experiments:
        with FileLock(experiment.directory / LOCK_FILENAME):
            result = load_result(load_validated_record(experiment), plan.datadir)
            config = result.config
            directory = experiment.directory / "model"
            artifacts = get_system(config).pack(
                config, result.folds, plan.data_config, plan.dumpdir
            )
            if artifacts is None:
                continue
            metadata = _build_metadata(result, artifacts, plan)
            write_bytes(directory / MODEL_WEIGHTS_FILE, artifacts.weights)
            for file in metadata.code:
                write_bytes(directory / file, (RECIPE_ROOT / file).read_bytes())
            write_model_card(
                result, artifacts.patient_count, baselines, directory / MODEL_CARD_FILE
            )
            write_versioned_json(
                directory / MODEL_METADATA_FILE, FORMAT_VERSION, metadata.model_dump()
            )
        flag = " --allow_code" if metadata.code else ""
        log.info("Packed: voiceqa assess --model %s%s FILE", directory.absolute(), flag)


def _build_metadata(
    result: ExperimentResult, artifacts: SystemArtifacts, plan: ExperimentPlan
) -> ModelMetadata:
    config = result.config
    data = result.folds[0].all_data
    reference = plan.data_config.reference
    labels = data.compute_labels()[config.scales[0]].dropna()
    visit_fingerprints = compute_visit_fingerprints(artifacts.training_utterances)
    fingerprints = {fingerprint for _, fingerprint in visit_fingerprints if fingerprint}
    fingerprints.update(artifacts.base_model_fingerprints)
    return ModelMetadata(
        name=result.experiment.name,
        corpus=data.corpus.name,
        system=config.system,
        settings=artifacts.settings.model_dump(),
        ranges={scale: data.corpus.scales[scale] for scale in config.scales},
        classes=config.classes.names if config.classes else (),
        variation=compute_repeatability(artifacts.split_half_predictions, [*config.outputs]),
        percentiles=np.percentile(labels, np.arange(100) + 0.5).round(3).tolist(),
        weights_sha256=hashlib.sha256(artifacts.weights).hexdigest(),
        edges=(config.classes and config.classes.edges) or (),
        audio_fingerprints=tuple(sorted(fingerprints)),
        typical=compute_reference_ranges(result, reference, plan.dumpdir) if reference else None,
        code=hash_plugin_files(artifacts.component_names),
    )
