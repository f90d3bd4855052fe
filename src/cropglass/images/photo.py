"""JPEG, PNG, WebP and HEIC, through Pillow."""

import struct
from collections.abc import Callable
from io import BytesIO

import numpy as np
from PIL import ExifTags, Image, ImageCms
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile

from cropglass.errors import TooLarge
from cropglass.images.jpeg import END_OF_IMAGE, START_OF_SCAN
from cropglass.images.picture import Stored, check_size

_READERS: dict[str, Callable[[BytesIO], Image.Image]] = {
    "JPEG": JpegImageFile,
    "PNG": PngImageFile,
    "WebP": WebPImageFile,
}
_MAX_SCANS = 100  # Encoders write about ten. Each is a pass over the whole image, for a few bytes.


def open_photo(data: bytes, kind: str) -> Image.Image:
    """Read the header alone.

    `Image.open` is avoided because it tries other formats and has a process-wide limit of its own.
    """
    if kind == "HEIC":
        from pi_heif import HeifImageFile

        return HeifImageFile(BytesIO(data))
    return _READERS[kind](BytesIO(data))


def orientation_of(image: Image.Image) -> object:
    """The EXIF orientation. Broken metadata does not spoil good pixels."""
    try:
        return image.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, struct.error):
        return None


def decode_photo(data: bytes, kind: str, max_pixels: int, at_least: int | None) -> Stored:
    """Decode to red, green and blue. Alpha marks empty pixels and is never blended in."""
    image = open_photo(data, kind)
    width, height = image.size
    check_size(width, height, max_pixels)
    if isinstance(image, JpegImageFile):
        _check_scans(image, data)
        if at_least:
            image.draft(None, (at_least, at_least))
    image.load()
    orientation = orientation_of(image)
    image = _in_colour(image)
    if at_least and (factor := min(image.size) // at_least) > 1 and image.mode == "RGB":
        image = image.reduce(factor)
    planes = np.array(image).transpose(2, 0, 1)
    valid = planes[3] > 0 if len(planes) == 4 and not planes[3].all() else None
    return Stored(planes[:3], width, height, orientation, valid)


def _check_scans(image: JpegImageFile, data: bytes) -> None:
    if not image.info.get("progressive") or image.fp is None:
        return
    scans = data.count(START_OF_SCAN, image.fp.tell(), data.find(END_OF_IMAGE, image.fp.tell()))
    if scans > _MAX_SCANS:
        raise TooLarge(f"The JPEG has {scans:,} scans, and the limit is {_MAX_SCANS}.", "Save it again.")


def _in_colour(image: Image.Image) -> Image.Image:
    """Convert to 8-bit RGB, or to RGBA if the image has any kind of transparency."""
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey instead of scaling it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        image = _from_inks(image, profile)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _from_inks(image: Image.Image, profile: bytes) -> Image.Image:
    """Printing inks are far from the ideal ones that a plain conversion assumes."""
    try:
        screen = ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(image, BytesIO(profile), screen, outputMode="RGB") or image
    except ImageCms.PyCMSError:  # Converters often leave the RGB original's profile in the file.
        return image
