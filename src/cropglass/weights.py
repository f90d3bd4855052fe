"""Weights on disk: safetensors, with floats in 16 bits or, where size matters, matrices in 8."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

_SCALE = ".int8_scale"
_SMALLEST_QUANTISED = 16_384


def save_weights(
    state: Mapping[str, Tensor],
    path: Path,
    *,
    eight_bit: bool = False,
    metadata: dict[str, str] | None = None,
) -> None:
    """Write a state dict. With `eight_bit`, each row of a large weight gets its own scale."""
    stored = {}
    for name, value in state.items():
        tensor = value.detach().cpu().contiguous()
        if eight_bit and "weight" in name and tensor.ndim > 1 and tensor.numel() >= _SMALLEST_QUANTISED:
            rows = tensor.float().abs().amax(dim=tuple(range(1, tensor.ndim)), keepdim=True)
            stored[name + _SCALE] = scale = rows.clamp_min(1e-12) / 127
            stored[name] = (tensor / scale).round().to(torch.int8)
        elif tensor.is_floating_point() and tensor.ndim > 1:
            stored[name] = tensor.half()
        else:
            stored[name] = tensor.clone()  # Vectors are small, and variances can underflow in 16 bits.
    save_file(stored, path, metadata)


def load_weights(path: Path) -> dict[str, Tensor]:
    """Read a state dict, with every float in 32 bits."""
    stored = load_file(path)
    for name in [name for name in stored if name.endswith(_SCALE)]:
        weight = name.removesuffix(_SCALE)
        stored[weight] = stored[weight] * stored.pop(name)
    return {name: value.float() if value.is_floating_point() else value for name, value in stored.items()}
