"""Recognise an image by its first bytes, whatever its name or content type says, and decode it."""

import math
import re
from pathlib import Path

from PIL import Image

from cropglass.errors import CropglassError, InvalidInput, UnsupportedFormat
from cropglass.images.jpeg import read_header
from cropglass.images.photo import decode_photo, open_photo
from cropglass.images.picture import MAX_PIXELS, Picture, Stored

TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
"""A mosaic or a plain image: the content tells."""
SUFFIXES = TIFF_SUFFIXES | {".heic", ".heif", ".jfif", ".jpeg", ".jpg", ".png", ".webp"}
"""Endings that mark a file in a folder as an image. Compare them in lower case."""
RASTER_SUFFIXES = frozenset({".ecw", ".gpkg", ".img", ".jp2", ".sid", ".vrt"})
"""A mosaic whatever its size, since `decode` knows none of these."""

_SIGNATURES = re.compile(
    rb"(?P<JPEG>\xff\xd8\xff)"
    rb"|(?P<PNG>\x89PNG\r\n\x1a\n)"
    rb"|(?P<WebP>RIFF....WEBP)"
    rb"|(?P<HEIC>....ftyp(?:hei[cmsx]|hev[cmsx]|mif1|msf1))"
    rb"|(?P<TIFF>II[*+]\x00|MM\x00[*+])",
    re.DOTALL,
)


def recognise(data: bytes) -> str:
    """Name the format of an image's bytes."""
    if not data:
        raise InvalidInput("The image is empty.", "Send the bytes of the image file.")
    found = _SIGNATURES.match(data)
    if found is None or found.lastgroup is None:
        raise UnsupportedFormat(
            f"This is not a JPEG, PNG, WebP, TIFF or HEIC image: it starts with {bytes(data[:12])!r}.",
            "Send the file's own bytes, in one of those formats.",
        )
    return found.lastgroup


def pixel_count(data: bytes) -> int:
    """How many pixels an image's header declares, or 0 if it cannot be read."""
    if header := read_header(data):
        return header.width * header.height
    try:
        if (kind := recognise(data)) != "TIFF":
            return math.prod(open_photo(data, kind).size)
        from cropglass.images.tiff import open_tiff

        with open_tiff(data) as raster:
            return math.prod(raster.shape)
    except Exception:  # Decoding will say what is wrong.
        return 0


def decode(data: bytes, *, max_pixels: int = MAX_PIXELS, at_least: int | None = None) -> Picture:
    """Decode an image on the CPU.

    A caller that needs only `at_least` pixels a side may be given fewer than were sent, and sooner.
    """
    return _stored(data, max_pixels, at_least).picture()


def decode_rgb(data: bytes, *, max_pixels: int = MAX_PIXELS, at_least: int | None = None) -> Image.Image:
    """Decode as `decode` does, to an upright RGB image to show or draw on. It does not import torch."""
    return _stored(data, max_pixels, at_least).image()


def _stored(data: bytes, max_pixels: int, at_least: int | None) -> Stored:
    kind = recognise(data)
    try:
        if kind == "TIFF":
            from cropglass.images.tiff import decode_tiff  # GDAL takes long to import.

            return decode_tiff(data, max_pixels)
        return decode_photo(data, kind, max_pixels, at_least)
    except (CropglassError, ImportError, MemoryError):
        raise
    except Exception as error:  # The codecs raise a dozen unrelated types for a broken file.
        raise InvalidInput(
            f"The {kind} image is truncated or damaged.",
            "Check that the whole file was sent, or save it again.",
        ) from error


def read_picture(path: Path, *, max_pixels: int = MAX_PIXELS, at_least: int | None = None) -> Picture:
    """Decode a file as `decode` does. Errors name the file."""
    try:
        return decode(Path(path).read_bytes(), max_pixels=max_pixels, at_least=at_least)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from error
    except CropglassError as error:
        raise type(error)(f"{path}: {error.detail}", error.remedy) from error
