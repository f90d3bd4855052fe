"""Small GeoTIFFs cut from a mosaic, which keep its bands, its resolution and its mask."""

from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.io import DatasetReader
from rasterio.windows import Window

from cropglass.atomic import replacing


def write_chip(
    raster: DatasetReader, window: Window, path: Path, inside: NDArray[np.bool_] | None = None
) -> None:
    pixels = raster.read(window=window)
    valid = raster.dataset_mask(window=window) > 0
    profile = {
        "driver": "GTiff",
        "width": window.width,
        "height": window.height,
        "count": len(pixels),
        "dtype": pixels.dtype,
        "crs": raster.crs,
        "transform": raster.window_transform(window),
        "compress": "deflate",
        "zlevel": 1,
        "predictor": 2,
    }
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True),
        replacing(path) as draft,
        rasterio.open(draft, "w", **profile) as chip,
    ):
        chip.write(pixels)
        chip.write_mask(valid if inside is None else valid & inside)
