"""The training loop, feature augmentation and ONNX export that both networks share."""

from collections.abc import Callable, Iterable
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from tqdm import tqdm

from voiceqa.segmentation.features import FEATURE_SIZE, MEL_BAND_COUNT


def train_model(
    model: nn.Module,
    steps: int,
    compute_batch_loss: Callable[[], Tensor],
    extra_parameters: Iterable[Tensor] = (),
) -> nn.Module:
    optimiser = torch.optim.AdamW(
        [*model.parameters(), *extra_parameters], weight_decay=0.05, fused=True
    )
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 4e-3, total_steps=steps, pct_start=0.1
    )
    for step in (progress := tqdm(range(steps), type(model).__name__, mininterval=20)):
        optimiser.zero_grad()
        loss = compute_batch_loss()
        loss.backward()
        optimiser.step()
        scheduler.step()
        if step % 100 == 0:
            progress.set_postfix(loss=loss.item(), refresh=False)
    return model.cpu().eval()


def sample_ripple(batch_size: int, std: float) -> Tensor:
    """Sample a smooth offset of the mel bands, as [batch_size, 1, FEATURE_SIZE]."""
    ripple = interpolate(std * torch.randn(batch_size, 1, 6), MEL_BAND_COUNT, mode="linear")
    return nn.functional.pad(ripple, (0, FEATURE_SIZE - MEL_BAND_COUNT))


def augment_features(features: Tensor, ripple_std: float) -> Tensor:
    """Apply a random spectral ripple, a level shift, and frequency masking to each example."""
    batch_size = len(features)
    offsets = sample_ripple(batch_size, ripple_std)
    offsets[..., -1] = 0.15 * torch.randn(batch_size, 1)
    centres = torch.randint(MEL_BAND_COUNT, (batch_size, 1, 1))
    widths = torch.randint(-3, 5, (batch_size, 1, 1))
    is_retained = (torch.arange(FEATURE_SIZE) - centres).abs() >= widths
    return (features + offsets).mul_(is_retained.float())


def export_onnx(model: nn.Module, path: Path) -> None:
    example = torch.zeros(1, 200, FEATURE_SIZE)
    dynamic_shapes = [{1: torch.export.Dim.AUTO}]
    program = torch.onnx.export(model, (example,), dynamic_shapes=dynamic_shapes, verbose=False)
    assert program is not None
    exported = program.model_proto
    graph = exported.graph
    for proto in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        proto.ClearField("metadata_props")  # tracebacks, which contain local paths
    onnx.save(exported, path)
