import pytest
import torch

from voiceqa.encoders.devices import select_device
from voiceqa.errors import VoiceqaError


def test_an_unsupported_compute_capability_error_names_the_build_to_install(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla V100")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (7, 0))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_120", "compute_120"])
    with pytest.raises(VoiceqaError, match=r"V100 .* too old .* CUDA 12\.6"):
        select_device(use_gpu=True)
