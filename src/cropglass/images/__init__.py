"""Turn the bytes of a JPEG, PNG, WebP, HEIC or TIFF file into upright 8-bit pixels."""

from cropglass.images.batch import decode_batch, warm_decoder
from cropglass.images.formats import SUFFIXES, decode, decode_rgb, pixel_count, read_picture
from cropglass.images.picture import MAX_PIXELS, Picture

__all__ = [
    "MAX_PIXELS",
    "SUFFIXES",
    "Picture",
    "decode",
    "decode_batch",
    "decode_rgb",
    "pixel_count",
    "read_picture",
    "warm_decoder",
]
