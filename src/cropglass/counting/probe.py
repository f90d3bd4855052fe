"""All the dense work of serving in one module, so that a runtime can fuse and capture it."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cropglass.counting.design import PATCH, Design
from cropglass.counting.networks import Network, Output, build_network
from cropglass.weights import load_weights

_FLOOR = 0.004
"""Density below this share of a plant's peak is dropped: over a whole bare frame it would add up."""
_SAMPLING = 4
_BLANK = 0.25
"""A patch with less contrast than this, in grey levels, has no texture to judge."""


def _laplacians() -> Tensor:
    """Two 5 x 5 filters, which compare a pixel with its neighbours one and two pixels away."""
    filters = torch.zeros(2, 1, 5, 5)
    for reach, kernel in enumerate(filters[:, 0], start=1):
        kernel[2, 2] = 1
        kernel[2, [2 - reach, 2 + reach]] = kernel[[2 - reach, 2 + reach], 2] = -0.25
    return filters


class Probe(nn.Module):
    """A network with its calibration, from uint8 [B, bands, H, W] whose sides are multiples of `PATCH`."""

    gain: Tensor
    usual_features: Tensor
    usual_sharpness: Tensor

    def __init__(self, network: Network, design: Design) -> None:
        super().__init__()
        self.network, self._peak = network, design.kernel_peak
        self._strides = (2, 4) if design.network == "paper" else (4, 8, 16)
        features = sum(network.channels)
        self.whiten = nn.Conv2d(features, features, 1, bias=False)
        nn.init.zeros_(self.whiten.weight)
        self.laplacians = nn.Parameter(_laplacians(), requires_grad=False)
        self.register_buffer("gain", torch.ones(()))
        self.register_buffer("usual_features", torch.zeros(features))
        self.register_buffer("usual_sharpness", torch.ones(()))

    @classmethod
    def load(cls, weights: Path, design: Design) -> "Probe":
        probe = cls(build_network(design), design)
        probe.load_state_dict(load_weights(weights))
        return probe.eval()

    def describe(self, output: Output) -> Tensor:
        """Each patch's mean features, [B, F, H / PATCH, W / PATCH]."""
        stages = zip(output.features, self._strides, strict=True)
        return torch.cat([F.avg_pool2d(stage, PATCH // stride) for stage, stride in stages], dim=1)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Give plants per cell, each cell's score as a plant's centre, and each patch's quality.

        Quality is [B, 2, H / PATCH, W / PATCH]: novelty and sharpness, which is negative on a blank patch.
        """
        levels = pixels.to(self.whiten.weight.dtype)
        output = self.network(levels / 255)
        density = output.density * (output.density > _FLOOR) * (self.gain * self._peak)
        scores = output.density if output.centres is None else output.centres.sigmoid()

        # Novelty is the Mahalanobis distance from the training set's patches.
        offsets = self.describe(output) - self.usual_features.to(levels.dtype)[:, None, None]
        novelty = self.whiten(offsets).float().square().mean(1).sqrt()
        # Blur removes the finest detail first, so the ratio falls with it, whatever the contrast.
        green = F.pad(levels[:, 1:2], (0, 1, 0, 1), mode="replicate")
        detail = F.conv2d(green, self.laplacians, stride=_SAMPLING).abs()
        fine, coarse = F.avg_pool2d(detail, PATCH // _SAMPLING).float().unbind(1)
        sharpness = torch.where(coarse > _BLANK, fine / (coarse + 1e-3) / self.usual_sharpness, -1.0)
        return density, scores, torch.stack([novelty, sharpness], dim=1)
