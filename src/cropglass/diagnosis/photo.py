"""From a decoded photo to the network's input, and whether the photo is good enough to judge."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from cropglass.images import Picture, read_picture

SMALLEST_SIDE = 64
GREY = "The photo is grey, and colour is a symptom. Send it in colour."
_DARKEST = 45
_GREYEST = 4
_BLURRIEST = 0.007  # Typical of a Gaussian blur whose sigma is 0.5% of the photo's side.


def square(picture: Picture, size: int) -> Tensor:
    """Stretch to uint8 [3, size, size]. What is transparent turns white, like a sheet behind the leaf."""
    pixels = picture.pixels[:3] if picture.valid is None else picture.pixels[:3].where(picture.valid, 255)
    if pixels.is_cuda:  # CUDA resizes only floats.
        return F.interpolate(pixels[None].half(), size, mode="bilinear", antialias=True)[0].round().byte()
    return F.interpolate(pixels[None], size, mode="bilinear", antialias=True)[0]


def read_mask(path: Path) -> Tensor:
    """bool [H, W]. Lesions may be marked with 1 or 255, in any colour."""
    pixels = read_picture(path).pixels[:3].amax(0)
    return pixels > pixels.max() // 2


def qualities(squares: Tensor) -> Tensor:
    """[B, 3]: the brightest patch's level, the sharpest patches' detail as a share of it, and peak colour.

    Judging by the best patches spares a sharp leaf before a dark or blurred background.
    """
    green = squares[:, 1:2].float()
    detail = (green[..., 1:-1, 1:-1] - F.avg_pool2d(green, 3, stride=1)).abs()
    light = F.adaptive_avg_pool2d(green, 12).amax((1, 2, 3))
    focus = F.adaptive_avg_pool2d(detail, 12).flatten(1).topk(4).values.mean(1)
    colour = (squares[..., ::4, ::4] - green[..., ::4, ::4]).abs().amax((1, 2, 3))
    return torch.stack([light, focus / light.clamp_min(1), colour], 1)


def flaw(width: int, height: int, light: float, focus: float, colour: float) -> str | None:
    """Why the photo cannot be judged, if it cannot."""
    if min(width, height) < SMALLEST_SIDE:
        return f"The photo is only {width} x {height} pixels. Send one of at least {SMALLEST_SIDE} a side."
    if light < _DARKEST:
        return "The photo is too dark. Take it again in daylight."
    if focus < _BLURRIEST:
        return "The photo is blurred. Hold the camera still and focus on the leaf."
    if colour < _GREYEST:
        return GREY
    return None
