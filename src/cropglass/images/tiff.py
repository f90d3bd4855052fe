"""TIFF and GeoTIFF, through GDAL: Pillow drops a fourth band and knows nothing of the ground."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO

import numpy as np
import rasterio
from numpy.typing import NDArray
from PIL import ExifTags
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import DatasetReader, MemoryFile

from cropglass.errors import TooLarge
from cropglass.images.corruption import failing_on_corruption
from cropglass.images.picture import Stored, check_size
from cropglass.images.samples import is_transparency, to_eight_bits, white_level

_BYTES_PER_PIXEL = 4  # The pixel limit is sized for 8-bit RGBA. Deeper pixels count as several.
_COLOURS = [ColorInterp.red, ColorInterp.green, ColorInterp.blue]

# A TIFF can name other files, as overviews or side-cars. An upload is read from its own bytes alone.
NO_SIDE_FILES = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR", "GDAL_PAM_ENABLED": "NO"}
OPEN_ALONE = {"driver": "GTiff", "GEOREF_SOURCES": "INTERNAL", "OVERVIEW_LEVEL": "NONE"}

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)  # A plain TIFF is welcome.


@contextmanager
def open_tiff(data: bytes) -> Iterator[DatasetReader]:
    """Read the header alone."""
    with (
        rasterio.Env(**NO_SIDE_FILES),
        failing_on_corruption(),
        MemoryFile(bytes(data)) as file,
        file.open(**OPEN_ALONE) as raster,
    ):
        yield raster


def decode_tiff(data: bytes, max_pixels: int) -> Stored:
    """Decode the first page, with its further bands, its empty pixels and its ground resolution."""
    with open_tiff(data) as raster:
        _check_cost(raster, max_pixels)
        pixels, valid = _read(raster)
        mask = None if valid.all() else valid
        return Stored(pixels, raster.width, raster.height, _orientation(data), mask, _gsd_cm(raster))


def _check_cost(raster: DatasetReader, max_pixels: int) -> None:
    check_size(raster.width, raster.height, max_pixels)
    # GDAL decodes whole tiles, which a file may declare far larger than its image.
    rows, columns = raster.block_shapes[0]
    stored = math.ceil(raster.height / rows) * rows * math.ceil(raster.width / columns) * columns
    size = max(stored // 2, raster.width * raster.height) * raster.count * np.dtype(raster.dtypes[0]).itemsize
    if size > max_pixels * _BYTES_PER_PIXEL:
        raise TooLarge(
            f"The TIFF unpacks to {size:,} bytes, and the limit is {max_pixels * _BYTES_PER_PIXEL:,}.",
            "Export it as 8-bit colour, raise CROPGLASS_MAX_PIXELS, or count it as a field job.",
        )


def _read(raster: DatasetReader) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """Read [bands, H, W] with red, green and blue first, and the mask of valid pixels."""
    samples, roles = raster.read(), list(raster.colorinterp)
    valid = np.ones(raster.shape, bool)
    if raster.mask_flag_enums[0] == [MaskFlags.per_dataset]:
        valid &= raster.read_masks(1) > 0
    if roles[0] == ColorInterp.palette:
        if raster.nodata is not None:
            valid &= samples[0] != raster.nodata
        table = np.array(list(raster.colormap(1).values()), np.uint8)
        return table[samples[0], :3].transpose(2, 0, 1), valid

    bands = colours_first(roles)
    last = len(roles) - 1
    if raster.nodata is not None:  # One band at nodata is only a bright or dark pixel.
        valid &= (samples[bands[:3]] != raster.nodata).any(axis=0)
    # Exporters leave real alpha untagged too, so the values decide and not the tag.
    if last in bands[3:] and (len(roles) == 2 or is_transparency(samples[last][valid])):
        valid &= samples[last] > 0
        bands.remove(last)
    if bands != list(range(len(samples))):
        samples = samples[bands]
    if samples.dtype.kind == "f":
        valid &= np.isfinite(samples).all(axis=0)
    bits = int(raster.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 0))
    white = white_level(float(samples.max(initial=0, where=valid)), samples.dtype, bits)
    return to_eight_bits(samples, white), valid


def colours_first(roles: list[ColorInterp]) -> list[int]:
    """Order the bands as red, green, blue, then the rest. Grey stands for all three colours."""
    if set(_COLOURS) <= set(roles):
        colours = [roles.index(colour) for colour in _COLOURS]
    else:
        colours = [0, 1, 2] if len(roles) >= 3 else [0, 0, 0]
    return colours + [band for band in range(len(roles)) if band not in colours]


def _gsd_cm(raster: DatasetReader) -> float | None:
    """The side of a square with the central pixel's area on the ground, in any units or projection."""
    if raster.crs is None or raster.transform.is_identity:
        return None
    from pyproj import CRS, Transformer

    crs = CRS.from_wkt(raster.crs.to_wkt())
    if crs.geodetic_crs is None or (ellipsoid := crs.get_geod()) is None:
        return None
    row, column = raster.height // 2, raster.width // 2
    xs, ys = raster.xy([row, row, row + 1], [column, column + 1, column])
    lon, lat = Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True).transform(xs, ys)
    across, down = (ellipsoid.inv(lon[0], lat[0], lon[end], lat[end])[2] for end in (1, 2))
    size = 100 * math.sqrt(across * down)
    return float(f"{size:.5g}") if 0 < size < math.inf else None


def _orientation(data: bytes) -> object:
    """GDAL ignores the orientation tag, which cameras set. They never write BigTIFF."""
    if b"*" not in data[2:4]:
        return None
    tags, file = ImageFileDirectory_v2(bytes(data[:8])), BytesIO(data)
    file.seek(tags.next)
    tags.load(file)
    return tags.get(ExifTags.Base.Orientation)
