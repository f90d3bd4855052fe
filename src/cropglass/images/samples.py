"""What a raster's numbers mean: their scale, and whether a band tagged as alpha is one."""

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cropglass.errors import InvalidInput

_SENSOR_DEPTHS = (8, 10, 12, 14, 16)
_OVERSHOOT = 1.5  # Glints and resampling push floats past their nominal white.


def white_level(brightest: float, dtype: DTypeLike, bits: int | None = None) -> float:
    """The value that stands for white throughout a raster, from its brightest valid sample.

    Sensors write 10, 12 or 14 bits into 16 without saying so, and floats run to 1, 255 or 65535.
    """
    kind = np.dtype(dtype)
    if kind.kind == "f":
        levels = [(white, white * _OVERSHOOT) for white in (1, 255, 65535)]
    else:
        levels = [(2**depth - 1, 2**depth - 1) for depth in ([bits] if bits else _SENSOR_DEPTHS)]
    for white, most in levels:
        if brightest <= most:
            return white
    raise InvalidInput(
        f"The image's {kind} values reach {brightest:g}, which is on no known scale.",
        "Export it as 8-bit or 16-bit colour, or as floats from 0 to 1.",
    )


def to_eight_bits(samples: NDArray, white: float) -> NDArray[np.uint8]:
    """Scale samples so that `white` becomes 255."""
    if samples.dtype == np.uint8 and white == 255:
        return samples
    scaled = np.nan_to_num(samples.astype(np.float32), copy=False)
    scaled.clip(0, white, out=scaled)
    scaled *= 255 / white
    return scaled.round(out=scaled).astype(np.uint8)


def is_transparency(band: NDArray) -> bool:
    """Tell alpha from near infrared that is tagged as alpha: alpha is nearly all clear or opaque."""
    return bool(2 * np.count_nonzero((band == 0) | (band == band.max(initial=0))) > band.size)
