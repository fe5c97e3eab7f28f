"""`voiceqa embed`: write each visit's embedding to an .npz file."""

import io
import logging
from collections.abc import Sequence

import numpy as np

from voiceqa.commands.run_config import RunConfig
from voiceqa.errors import UnusableAudio, VoiceqaError
from voiceqa.inference.inputs import VisitInput, find_visits
from voiceqa.reports.output_files import write_output_with_checksum
from voiceqa.systems.predictor import FloatArray
from voiceqa.text import replace_control_characters

log = logging.getLogger(__name__)


def embed_files(paths: Sequence[str], config: RunConfig, *, together: bool) -> bool:
    """Write `files` [visits] and `embeddings` [visits, features]; return whether none failed."""
    if not (config.output and config.output.suffix.lower() == ".npz"):
        raise VoiceqaError("name a numpy file to write, as in --output features.npz")
    visits = find_visits(paths, together=together)
    config.check_outputs("embed", visits)
    pipeline = config.load_pipeline()
    options = config.make_inference_options(visits)

    def try_embed(visit: VisitInput) -> FloatArray | UnusableAudio:
        try:
            return pipeline.compute_embedding(visit, options)
        except UnusableAudio as error:
            return error  # logged below, in the order of the visits

    names = []
    embeddings = []
    for visit, result in zip(visits, pipeline.map_visits(try_embed, visits), strict=True):
        if isinstance(result, UnusableAudio):
            log.warning("%s", replace_control_characters(f"{visit.name}: left out: {result}"))
        else:
            names.append(visit.name)
            embeddings.append(result)
    if embeddings:
        buffer = io.BytesIO()
        np.savez(buffer, files=np.array(names), embeddings=np.stack(embeddings))
        write_output_with_checksum(config.output, buffer.getvalue(), "embed")
    return len(embeddings) == len(visits)
