"""Density maps as they travel: 16 bits a cell, still summing to the count."""

import base64
import math

import torch
from torch import Tensor
from torch.nn import functional as F

from cropglass_client.schemas import Density

MAX_CELLS = 1 << 20
"""Larger maps are pooled, which keeps a reply's density under 3 MB."""
_TOP = 32_767  # Within int16 too, which torch supports better than uint16.


def encode_densities(density: Tensor, counts: list[float], cell: tuple[float, float]) -> list[Density]:
    """Quantise [B, rows, columns] maps on their device. `cell` is in the caller's pixels."""
    pool = math.ceil(math.sqrt(density[0].numel() / MAX_CELLS))
    if pool > 1:
        density = F.avg_pool2d(density, pool, ceil_mode=True, divisor_override=1)
    units = (density / density.amax((1, 2), keepdim=True).clamp_min(1e-20)).mul_(_TOP).round_()
    totals = units.sum((1, 2), dtype=torch.float64).tolist()
    return [
        Density(
            rows=len(grid),
            columns=grid.shape[1],
            cell=(cell[0] * pool, cell[1] * pool),
            scale=count / total if total else 0.0,
            data=base64.b64encode(grid.astype("<u2").tobytes()).decode(),
        )
        for grid, count, total in zip(units.to(torch.int16).cpu().numpy(), counts, totals, strict=True)
    ]
