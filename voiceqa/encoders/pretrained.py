"""Load part of a checkpoint through transformers."""

from pathlib import Path
from typing import Any

import torch
from transformers.utils import logging

from voiceqa.errors import raise_problems


def load_pretrained(model_class: Any, directory: Path, config: Any, **options: Any) -> Any:
    """Load `model_class` from `directory`. Raises `VoiceqaError` if weights are missing."""
    # The decoder and the upper layers are skipped on purpose, so suppress the unused-key report.
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    model, report = model_class.from_pretrained(
        directory,
        config=config,
        dtype=torch.float32,
        output_loading_info=True,
        use_kernels=False,  # or training on CUDA would fetch code from the hub
        **options,
    )
    raise_problems(f"{directory} lacks these weights", sorted(report["missing_keys"]))
    return model
