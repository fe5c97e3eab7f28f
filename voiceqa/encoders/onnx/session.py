"""ONNX Runtime session options, with logging and telemetry disabled."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read on import
import onnxruntime
from onnxruntime import InferenceSession, OrtValue
from onnxruntime.capi import onnxruntime_pybind11_state as _errors

__all__ = [
    "CORRUPT_MODEL_ERRORS",
    "PROVIDERS",
    "InferenceSession",
    "OrtValue",
    "create_session_options",
]

CORRUPT_MODEL_ERRORS = (_errors.InvalidProtobuf, _errors.InvalidArgument, _errors.Fail)
PROVIDERS = ["CPUExecutionProvider"]


def create_session_options(
    thread_count: int, *, portable: bool = False
) -> onnxruntime.SessionOptions:
    """Create session options. `portable` disables the processor-specific graph optimisations."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.enable_mem_pattern = False  # the input length differs between calls
    options.log_severity_level = 4
    if portable:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options
