"""Select the torch device and its precision, and configure CUDA for deterministic results."""

import os
import re
from functools import cache

import torch

from voiceqa.config.features import Precision
from voiceqa.errors import VoiceqaError


def select_device(*, use_gpu: bool) -> torch.device:
    """Return the CPU, or the job's GPU."""
    if not use_gpu:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise VoiceqaError(
            f"torch {torch.__version__} sees no CUDA device here; run with --ngpu 0, or if there "
            "is a GPU, install the build of torch that fits its driver (see pytorch.org)"
        )
    _check_compute_capability()
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(mode=True)
    # That mode would also fill every new tensor with NaN, at one kernel launch each.
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    # Otherwise `precision: float32` would mean TF32, with a 10-bit mantissa, in convolutions.
    torch.backends.cudnn.allow_tf32 = False
    return torch.device("cuda")


def select_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """Return the type of matrix products. `auto` avoids bfloat16 where it would be emulated."""
    if precision == "auto":
        return torch.bfloat16 if _has_native_bfloat16(device.type) else torch.float32
    return torch.bfloat16 if precision == "bfloat16" else torch.float32


def use_precision(precision: Precision, device: torch.device) -> torch.autocast:
    """Return a context for mixed precision. bfloat16 has float32's range, so no loss is scaled."""
    is_mixed = select_dtype(precision, device) == torch.bfloat16
    return torch.autocast(device.type, torch.bfloat16, enabled=is_mixed)


@cache
def _has_native_bfloat16(device_type: str) -> bool:
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def _check_compute_capability() -> None:
    """Fail early, instead of with "no kernel image is available" at the first CUDA kernel."""
    major, minor = torch.cuda.get_device_capability()
    supported_capabilities = [
        int(digits) for digits in re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))
    ]
    if 10 * major + minor < min(supported_capabilities, default=0):
        raise VoiceqaError(
            f"the {torch.cuda.get_device_name()} (compute capability {major}.{minor}) is too old "
            f"for this build of torch, {torch.__version__}; install the CUDA 12.6 build (cu126) of "
            "torch 2.14 or earlier from pytorch.org, which runs on 5.0 and later, or run with "
            "--ngpu 0"
        )
