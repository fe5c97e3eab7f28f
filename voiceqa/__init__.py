"""Predict clinicians' GRBAS and CAPE-V ratings from recordings of a voice."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from voiceqa.errors import VoiceqaError
    from voiceqa.inference.assessor import Assessor
    from voiceqa.inference.results import Assessment, Change, Comparison, Rating

__all__ = ["Assessment", "Assessor", "Change", "Comparison", "Rating", "VoiceqaError"]
__version__ = "0.3.0"
_MODULE_BY_NAME = {"Assessor": "inference.assessor", "VoiceqaError": "errors"}


def __getattr__(name: str) -> Any:
    """Import the public names lazily, so that `voiceqa --help` starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'voiceqa' has no attribute '{name}'")
    module_name = _MODULE_BY_NAME.get(name, "inference.results")
    return getattr(importlib.import_module(f"voiceqa.{module_name}"), name)
