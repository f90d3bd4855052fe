"""A decoded image, and the size limit and rotation that every decoder shares."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cropglass.errors import TooLarge

if TYPE_CHECKING:
    import torch
    from torch import Tensor

MAX_PIXELS = 120_000_000

# EXIF orientations that swap rows and columns, and the axes that each then reverses.
_SIDEWAYS = (5, 6, 7, 8)
_REVERSED_AXES: dict[object, tuple[int, ...]] = {
    2: (-1,),
    3: (-2, -1),
    4: (-2,),
    6: (-1,),
    7: (-2, -1),
    8: (-2,),
}


@dataclass(frozen=True, eq=False)
class Picture:
    """Upright pixels, with what is known about them."""

    pixels: Tensor
    """uint8 [bands, H, W] with any strides: red, green, blue, then a TIFF's further bands."""
    width: int
    """The upright width as sent. `pixels` is narrower after reduced decoding."""
    height: int
    valid: Tensor | None = None
    """bool [H, W], false where the file marks a pixel as empty. None if it marks none."""
    gsd_cm: float | None = None
    """The ground size of a pixel, if the file states it."""

    def to(self, device: torch.device) -> Picture:
        """Move the pixels and their mask to a device."""
        valid = None if self.valid is None else self.valid.to(device)
        return replace(self, pixels=self.pixels.to(device), valid=valid)


class Stored(NamedTuple):
    """What a decoder finds in a file, before it is turned upright. The fields are those of `Picture`."""

    pixels: NDArray | Tensor
    width: int
    height: int
    orientation: object
    valid: NDArray | None = None
    gsd_cm: float | None = None

    def picture(self) -> Picture:
        """Turn upright, as tensors."""
        import torch

        def turned(planes: NDArray | Tensor) -> Tensor:
            return self._turn(torch.as_tensor(planes), torch.flip)

        width, height = (
            (self.height, self.width) if self.orientation in _SIDEWAYS else (self.width, self.height)
        )
        valid = None if self.valid is None else turned(self.valid)
        return Picture(turned(self.pixels), width, height, valid, self.gsd_cm)

    def image(self) -> Image.Image:
        """Turn upright, as an RGB image."""
        return Image.fromarray(self._turn(self.pixels[:3], np.flip).transpose(1, 2, 0))

    def _turn(self, planes: Any, flip: Callable[..., Any]) -> Any:
        """Viewers ignore a missing or unknown orientation, and so does this."""
        if self.orientation in _SIDEWAYS:
            planes = planes.swapaxes(-2, -1)
        axes = _REVERSED_AXES.get(self.orientation)
        return flip(planes, axes) if axes else planes


def check_size(width: int, height: int, max_pixels: int) -> None:
    """Refuse an image from its header, before any memory is spent on its pixels."""
    if width * height > max_pixels:
        raise TooLarge(
            f"The image is {width:,} x {height:,} pixels, and the limit is {max_pixels:,} in all.",
            "Shrink it, raise CROPGLASS_MAX_PIXELS, or count a mosaic as a field job.",
        )
