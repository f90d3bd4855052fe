"""Bring pixels to a counter's working scale, the same way in training and in serving."""

import torch
from torch import Tensor
from torch.nn import functional as F


def working_size(width: int, height: int, scale: float) -> tuple[int, int]:
    """The rows and columns of an image at a scale."""
    return max(1, round(height * scale)), max(1, round(width * scale))


def resample(pixels: Tensor, valid: Tensor | None, size: tuple[int, int]) -> tuple[Tensor, Tensor | None]:
    """Resize uint8 [B, C, H, W] and its bool [B, H, W] mask. Empty pixels become black, as in training."""
    if valid is not None:
        pixels = pixels * valid[:, None]
    if pixels.shape[2:] == size:
        return pixels, valid
    if pixels.is_cuda:  # Only the CPU has an 8-bit kernel.
        shrinking = size[0] < pixels.shape[2]
        floats = F.interpolate(pixels.float(), size, mode="bilinear", antialias=shrinking)
        pixels = floats.round_().to(torch.uint8)
    else:
        pixels = F.interpolate(pixels, size, mode="bilinear", antialias=True)
    if valid is not None:
        valid = F.interpolate(valid[:, None].to(torch.uint8), size, mode="nearest-exact")[:, 0].bool()
    return pixels, valid
