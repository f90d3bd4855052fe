"""Judge how familiar imagery is, from ImageNet features that no one crop has shaped.

A counter's own features learn to ignore all but its plants, so to them every other field looks bare.
"""

from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cropglass.counting.design import PATCH
from cropglass.counting.judging.calibration import FOREIGN
from cropglass.counting.model import mobilenet
from cropglass.counting.model.networks import MEAN, encode, transfer
from cropglass.runtime.filters import PixelFilter
from cropglass.weights import load_weights

WIDTH = sum(mobilenet.CHANNELS)
SHRINK = 2
"""Scenes are seen at half the working scale, for a quarter of the cost."""
_REACH = 5
"""Patches on a side of a scene: one alone shows too little."""
_MOST_EMPTY = 0.05


class SceneJudge(nn.Module):
    """Gives each patch's novelty: about 1 for the usual, and over `FOREIGN` for something else."""

    usual: Tensor

    def __init__(self, bands: int = 3, looks: int = 1) -> None:
        super().__init__()
        self.looks = looks
        square = torch.eye(3, bands)[..., None, None].expand(-1, -1, SHRINK, SHRINK)
        self.shrink = PixelFilter(square, 1 / (255 * SHRINK**2), SHRINK)
        self.darkness = PixelFilter(-square.sum(0).expand(3, -1, -1, -1), 1.0, SHRINK)
        self.encoder = nn.ModuleList(mobilenet.mobilenet_stages(3, blocks=3))
        self.whiten = nn.Conv2d(WIDTH, looks * WIDTH, 1, bias=looks > 1)
        self.zoom = nn.Conv2d(WIDTH, 1, 1)
        self.foreign = nn.Sequential(nn.Conv2d(WIDTH, 64, 1), nn.ReLU(), nn.Conv2d(64, 1, 1))
        self.register_buffer("usual", torch.zeros(WIDTH))

    def load_encoder(self) -> "SceneJudge":
        transfer(load_weights(mobilenet.IMAGENET_WEIGHTS), self.encoder)
        return self.eval()

    def describe(self, shrunk: Tensor, empty: Tensor, shown: Tensor) -> Tensor:
        """The mean features around each patch, [B, WIDTH, rows, columns], of the patches that are `shown`.

        The edge of a black margin would outweigh the scene beside it, so it is greyed and left out.
        `empty` is 1 on it.
        """
        shown = shown & (F.avg_pool2d(empty, PATCH // SHRINK)[:, 0] < _MOST_EMPTY)
        stages = zip(encode(self.encoder, shrunk + MEAN * empty), (4, 8, 16), strict=True)
        features = torch.cat([F.avg_pool2d(x, PATCH // SHRINK // stride) for x, stride in stages], dim=1)
        weights = shown[:, None].to(features.dtype) + 0.01
        return _around(features * weights) / _around(weights)

    def forward(self, levels: Tensor, shown: Tensor) -> Tensor:
        """`levels` are the pixels, from 0 to 255."""
        scenes = self.describe(self.shrink(levels), (self.darkness(levels) + 1).relu(), shown)
        offsets = scenes - self.usual.to(scenes.dtype)[:, None, None]
        squares = self.whiten(offsets).float().square().split(WIDTH, dim=1)
        distance = reduce(torch.minimum, [look.mean(1) for look in squares]).sqrt()
        distance = distance.maximum(self.zoom(offsets).float()[:, 0].abs())
        return as_novelty(distance, self.foreign(offsets).float()[:, 0])


def as_novelty(distance: Tensor, foreign_odds: Tensor) -> Tensor:
    return torch.where(foreign_odds > 0, FOREIGN + foreign_odds, distance.clamp_max(FOREIGN))


def _around(patches: Tensor) -> Tensor:
    return F.avg_pool2d(patches, _REACH, stride=1, padding=_REACH // 2)
