"""A decoded image, and the size limit and rotation that every decoder shares."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from cropglass.errors import TooLarge

MAX_PIXELS = 120_000_000

# EXIF orientation: whether to swap rows and columns, then which axes to reverse.
_TURNS: dict[object, tuple[bool, tuple[int, ...]]] = {
    2: (False, (-1,)),
    3: (False, (-2, -1)),
    4: (False, (-2,)),
    5: (True, ()),
    6: (True, (-1,)),
    7: (True, (-2, -1)),
    8: (True, (-2,)),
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

    def to(self, device: torch.device) -> "Picture":
        """Move the pixels and their mask to a device."""
        valid = None if self.valid is None else self.valid.to(device)
        return replace(self, pixels=self.pixels.to(device), valid=valid)


def upright(stored: Picture, orientation: object) -> Picture:
    """Apply an EXIF orientation. Viewers ignore a missing or unknown one, and so does this."""
    if orientation not in _TURNS:
        return stored
    swap, reverse = _TURNS[orientation]

    def turn(planes: Tensor) -> Tensor:
        return (planes.mT if swap else planes).flip(reverse)

    width, height = (stored.height, stored.width) if swap else (stored.width, stored.height)
    valid = None if stored.valid is None else turn(stored.valid)
    return Picture(turn(stored.pixels), width, height, valid, stored.gsd_cm)


def check_size(width: int, height: int, max_pixels: int) -> None:
    """Refuse an image from its header, before any memory is spent on its pixels."""
    if width * height > max_pixels:
        raise TooLarge(
            f"The image is {width:,} x {height:,} pixels, and the limit is {max_pixels:,} in all.",
            "Shrink it, raise CROPGLASS_MAX_PIXELS, or count a mosaic as a field job.",
        )
