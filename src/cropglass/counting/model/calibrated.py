"""All the dense work of serving in one module, so that a runtime can fuse and capture it."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cropglass.counting.design import PATCH, Design
from cropglass.counting.model.interface import Network, Output
from cropglass.counting.model.networks import PIXEL_RANGE, build_network
from cropglass.counting.model.scenes import SceneJudge, as_novelty
from cropglass.runtime.filters import PixelFilter
from cropglass.runtime.int8 import split_ranges
from cropglass.weights import load_weights

_SAMPLING = 8
_ROUNDING = 0.25
"""The detail, in grey levels, that rounding to 8 bits leaves on a perfectly smooth surface."""


def _laplacians(bands: int) -> PixelFilter:
    """Two filters, which compare a pixel's green with its neighbours' one and three pixels away."""
    filters = torch.zeros(2, bands, 7, 7)
    for kernel, reach in zip(filters[:, 1], (1, 3), strict=True):
        kernel[3, 3] = 4
        kernel[3, [3 - reach, 3 + reach]] = kernel[[3 - reach, 3 + reach], 3] = -1
    return PixelFilter(filters, 1 / 4, _SAMPLING)


class CalibratedNet(nn.Module):
    """A network with its calibration, from uint8 [B, bands, H, W] whose sides are multiples of `PATCH`."""

    gain: Tensor
    usual_features: Tensor
    usual_sharpness: Tensor
    pixel_range = PIXEL_RANGE

    def __init__(self, network: Network, design: Design, floor: float = 0.0) -> None:
        super().__init__()
        self.network, self._peak, self._cell = network, design.kernel_peak, design.cell
        self.floor = floor
        self.ranges: dict[str, Tensor] = {}  # Of each layer's input, for eight-bit arithmetic.
        self.scenes = SceneJudge(design.bands, design.looks) if design.scenes else None
        if network.channels and not design.scenes:
            features = sum(network.channels)
            self.whiten = nn.Conv2d(features, features, 1, bias=False)
            self.foreign = nn.Sequential(nn.Conv2d(features, 64, 1), nn.ReLU(), nn.Conv2d(64, 1, 1))
            self.register_buffer("usual_features", torch.zeros(features))
        self.laplacians = _laplacians(design.bands)
        self.register_buffer("gain", torch.ones(()))
        self.register_buffer("usual_sharpness", torch.ones(()))

    @classmethod
    def load(cls, weights: Path, design: Design, floor: float = 0.0) -> "CalibratedNet":
        net = cls(build_network(design), design, floor)
        state, net.ranges = split_ranges(load_weights(weights))
        state.pop("laplacians", None)  # Counters from before 0.4 store these constants.
        net.load_state_dict(state)
        return net.eval()

    def _own_novelty(self, output: Output) -> Tensor:
        """A counter without a judge of scenes was trained to judge by its own features."""
        if output.novelty is not None:
            return output.novelty.float()
        stages = zip(output.features, self.network.strides, strict=True)
        features = torch.cat([F.avg_pool2d(stage, PATCH // stride) for stage, stride in stages], dim=1)
        offsets = features - self.usual_features.to(features.dtype)[:, None, None]
        around = F.avg_pool2d(offsets, 3, stride=1, padding=1, count_include_pad=False)
        return as_novelty(
            self.whiten(offsets).float().square().mean(1).sqrt(), self.foreign(around).float()[:, 0]
        )

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Give plants per cell, each cell's score as a plant's centre, and each patch's quality.

        Quality is [B, 2, H / PATCH, W / PATCH]: novelty and sharpness, which is negative on a blank patch.
        """
        levels = pixels.to(next(self.network.parameters()).dtype)
        output = self.network(levels * (1 / 255))
        # Blur removes the finest detail first, so the ratio falls with it, whatever the contrast.
        detail = self.laplacians(levels).abs()
        fine, coarse = F.avg_pool2d(detail, PATCH // _SAMPLING).float().unbind(1)
        sharpness = (fine - _ROUNDING).relu() / (coarse + 1e-3) / self.usual_sharpness
        sharpness = torch.where(coarse > _ROUNDING, sharpness, -1.0)

        novelty = self.scenes(levels, coarse > _ROUNDING) if self.scenes else self._own_novelty(output)

        # A blank holds no plant, whatever its colour; but a plant's kernel may spill onto one beside it.
        textured = (F.max_pool2d(coarse[:, None], 3, stride=1, padding=1) > _ROUNDING).float()
        textured = F.interpolate(textured, scale_factor=PATCH // self._cell)[:, 0]
        density = output.density * (output.density > self.floor) * textured * (self.gain * self._peak)
        scores = (output.density if output.centres is None else output.centres.sigmoid()) * textured
        return density, scores, torch.stack([novelty, sharpness], dim=1)
