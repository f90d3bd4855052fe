"""Teach a judge how far imagery is from the training set's in look and scale, and when it is another crop.

Distance alone cannot say the last: a dim photo of the right crop lies further off than some other crops do.
So a small classifier learns to tell the crop, under any camera, from the scenes of other sets.
"""

import math
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cropglass.counting.design import PATCH
from cropglass.counting.model.scenes import SHRINK, WIDTH, SceneJudge
from cropglass.counting.training.examples import Example
from cropglass.counting.training.patches import shares_of
from cropglass.counting.training.photometry import vary_camera
from cropglass.weights import load_weights

KNOWN_SCENES = Path(__file__).with_name("known_scenes.safetensors")
"""Scenes of a dozen crops, of leaves and of drawn clutter, by set. `cropglass.counting.bundled` writes it."""

_SIDES = (256, 256, 96)
"""Features change near an image's edge, which is all that a small one has."""
_BATCH = 8
_OBLIQUE_SHARE = 0.5
_ANY_CAMERA = 1.5
"""Stronger than the variation in training: a hard image of the right crop earns a warning, not a refusal."""
_OCTAVES = 1.6
_CLOSE_CAMERA, _CLOSE_OCTAVES = 0.5, 0.4
_UNUSUAL = 1.5
"""The distance at which imagery begins to look like another set's."""
_STEPS = 400
_ACCEPTED_SHARE = 0.97
_MARGIN = 0.5
"""The logit at which a patch is called foreign, at the least."""


def describe_crops(
    judge: SceneJudge, examples: Sequence[Example], scale: float, batches: int, octaves: float, camera: float
) -> tuple[Tensor, Tensor]:
    """Scenes [N, WIDTH] of random crops, zoomed by up to `octaves` either way, and each one's zoom."""
    shares, device = shares_of(examples), judge.usual.device
    scenes, zooms = [], []
    for batch in range(batches):
        drawn = (torch.rand(_BATCH) * 2 - 1) * octaves
        chosen = zip(shares.multinomial(_BATCH, replacement=True).tolist(), drawn.tolist(), strict=True)
        side = _SIDES[batch % len(_SIDES)]
        crops = torch.stack([_crop(examples[index], scale * 2**zoom, side) for index, zoom in chosen])
        images, valid = crops.to(device).split(3, dim=1)
        shown = F.avg_pool2d(valid, PATCH // SHRINK)[:, 0] > 0.9
        images = (vary_camera(images, camera) * valid).contiguous(memory_format=torch.channels_last)
        empty = (images.amax(1, keepdim=True) == 0).float()
        described = judge.describe(images, empty, shown).permute(0, 2, 3, 1)
        scenes.append(described[:, ::2, ::2][shown := shown[:, ::2, ::2]])
        zooms.append(drawn.to(device)[:, None, None].expand_as(shown)[shown])
    return torch.cat(scenes), torch.cat(zooms)


def _crop(example: Example, scale: float, side: int) -> Tensor:
    """Three bands and a mask, as the judge sees them. An image that is too small is mirrored to fill it."""
    span = max(1, round(side / (scale * example.coarseness)))
    starts = (int(torch.randint(max(1, length - span), ())) for length in example.pixels.shape[1:])
    rows, columns = (slice(start, start + span) for start in starts)
    pixels = example.pixels[:3, rows, columns]
    valid = torch.ones_like(pixels[0]) if example.valid is None else example.valid[rows, columns].byte()
    planes = torch.cat([pixels, valid[None] * 255])
    size = [max(1, round(length / span * side / SHRINK)) for length in planes.shape[1:]]
    small = F.interpolate(planes[None], size, mode="bilinear", antialias=True)[0].numpy()
    filled = np.pad(small, [(0, 0), *((0, side // SHRINK - length) for length in size)], "symmetric")
    return _turn(torch.from_numpy(filled) / 255)


def _turn(planes: Tensor) -> Tensor:
    """Rows and streets run at any angle, whichever the training images show. Corners are mirrored in."""
    quarters = 4 * float(torch.rand(()))
    if torch.rand(()) >= _OBLIQUE_SHARE:
        return planes.rot90(int(quarters), (1, 2))
    cos, sin = math.cos(quarters * math.pi / 2), math.sin(quarters * math.pi / 2)
    axes = torch.tensor([[[cos, sin, 0], [-sin, cos, 0]]])
    grid = F.affine_grid(axes, [1, *planes.shape], align_corners=False)
    return F.grid_sample(planes[None], grid, "bicubic", "reflection", align_corners=False)[0].clamp(0, 1)


def learn_familiarity(
    judge: SceneJudge,
    own: Sequence[Example],
    foreign: Sequence[Example],
    known: Sequence[Tensor] | None,
    scale: float,
    most_zoom: float,
    batches: int,
) -> None:
    """Fit the judge to `batches` of crops of each kind. `known` scenes are by default the bundled ones."""
    judge.load_encoder()
    for layer in (judge.whiten, judge.zoom, judge.foreign):
        for parameter in layer.parameters():
            nn.init.zeros_(parameter)
    usual, _ = describe_crops(judge, own, scale, batches, math.log2(most_zoom), camera=1.0)
    varied, zooms = describe_crops(judge, own, scale, batches, _OCTAVES, _ANY_CAMERA)
    if min(len(usual), len(varied)) < WIDTH:  # The images are nearly empty.
        return
    judge.usual.copy_(usual.mean(0))
    usual, varied = usual - judge.usual, varied - judge.usual
    if judge.looks > 1:
        _fit_looks(judge, own, scale, batches)
    else:
        judge.whiten.weight.copy_(_whitening(usual)[..., None, None])
    _fit_zoom(judge, varied, zooms * _UNUSUAL / (math.log2(most_zoom) + 0.3))

    known = list(load_weights(KNOWN_SCENES).values()) if known is None else known
    # The crop may be a known one. Its own scenes then outnumber that set's, and are accepted.
    others = [scenes.to(usual.device) for scenes in known]
    if foreign:
        others.append(describe_crops(judge, foreign, 1, batches, 1, 1.0)[0])
    _fit_classifier(judge, torch.cat([usual, varied[zooms.abs() < 1]]), torch.cat(others) - judge.usual)


def _fit_looks(judge: SceneJudge, own: Sequence[Example], scale: float, batches: int) -> None:
    """A close Gaussian for each field. One around them all would take in every crop that lies between."""
    fields = cycle(sorted({example.field for example in own}))
    weights, biases = (judge.whiten.get_parameter(name).split(WIDTH) for name in ("weight", "bias"))
    for weight, bias, field in zip(weights, biases, fields, strict=False):
        examples = [example for example in own if example.field == field]
        scenes, _ = describe_crops(judge, examples, scale, batches, _CLOSE_OCTAVES, _CLOSE_CAMERA)
        whiten = _whitening(scenes - scenes.mean(0))
        weight.copy_(whiten[..., None, None])
        bias.copy_(whiten @ (judge.usual - scenes.mean(0)))


def _whitening(offsets: Tensor) -> Tensor:
    """Fit a Gaussian, and scale its Mahalanobis distance to 1 at the median scene."""
    spread = offsets.std(0) + 0.1 * offsets.std(0).mean() + 1e-4
    variances, axes = torch.linalg.eigh((offsets / spread).T.cov().double().cpu())
    whiten = (axes / (variances + 0.03).sqrt()).T.to(offsets) / spread
    return whiten / (offsets @ whiten.T).square().mean(-1).sqrt().median().clamp_min(0.01)


def _fit_zoom(judge: SceneJudge, offsets: Tensor, zooms: Tensor) -> None:
    """A ridge regression, because ImageNet features hardly move with scale and the distance misses it."""
    spread = offsets.std(0) + 0.1 * offsets.std(0).mean() + 1e-4
    inputs = (offsets - offsets.mean(0)) / spread
    ridge = 0.02 * len(inputs) * torch.eye(WIDTH, device=inputs.device)
    weights = torch.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ (zooms - zooms.mean())) / spread
    judge.zoom.weight.copy_(weights[None, :, None, None])
    judge.zoom.get_parameter("bias").fill_(zooms.mean() - offsets.mean(0) @ weights)


def _fit_classifier(judge: SceneJudge, accepted: Tensor, rejected: Tensor) -> None:
    kinds, classifier = (accepted, rejected), judge.foreign
    spread = torch.cat(kinds).std(0)[:, None, None] + 0.01
    targets = torch.arange(2.0, device=spread.device).repeat_interleave(128)
    first, last = (layer for layer in classifier if isinstance(layer, nn.Conv2d))
    for layer in (first, last):
        layer.reset_parameters()
    optimiser = torch.optim.AdamW(classifier.parameters(), 3e-3, weight_decay=0.1, fused=True)
    with torch.enable_grad():
        for _ in range(_STEPS):
            rows = torch.cat([kind[torch.randint(len(kind), (128,), device=kind.device)] for kind in kinds])
            inputs = rows.T[..., None] / spread
            logits = classifier(inputs + 0.4 * torch.randn_like(inputs)).flatten()
            optimiser.zero_grad()
            F.binary_cross_entropy_with_logits(logits, targets).backward()
            optimiser.step()
    first.weight.div_(spread)
    last.get_parameter("bias").sub_(
        classifier(accepted.T[..., None]).quantile(_ACCEPTED_SHARE).clamp_min(_MARGIN)
    )
