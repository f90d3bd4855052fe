"""A fast path for the commonest large mosaic, a GeoTIFF of JPEG tiles.

Rasterio's wheels decode JPEG without SIMD, and one thread at a time. OpenCV's libjpeg-turbo is three times as
fast, and needs no lock. The two spread colour over pixels a little differently.
"""

import io
import threading
from functools import lru_cache
from typing import BinaryIO

import cv2
import numpy as np
from PIL.JpegImagePlugin import JpegImageFile
from rasterio.io import DatasetReader

CACHE_BYTES = 96 << 20
LARGEST_TILE = 2048
_SCAN, _END = b"\xff\xda", b"\xff\xd9"
_SCAN_HEADER_BYTES = 14


class JpegTiles:
    """Reads what it can. GDAL is left the sparse and the damaged tiles, which it fills or reports."""

    def __init__(self, raster: DatasetReader, file: BinaryIO, lock: threading.Lock) -> None:
        self._raster, self._file, self._lock = raster, file, lock
        self._tall, self._wide = raster.block_shapes[0]
        self._tables = bytes.fromhex(raster.get_tag_item("JPEGTABLES", "TIFF", 1) or "")
        self._tile = lru_cache(CACHE_BYTES // (3 * self._tall * self._wide))(self._decode)

    @staticmethod
    def suit(raster: DatasetReader) -> bool:
        """Whether a raster is stored this way."""
        layout = raster.tags(ns="IMAGE_STRUCTURE")
        return (
            raster.driver == "GTiff"
            and raster.dtypes == ("uint8",) * 3
            and (layout.get("COMPRESSION"), layout.get("INTERLEAVE")) == ("YCbCr JPEG", "PIXEL")
            and max(raster.block_shapes[0]) <= LARGEST_TILE
        )

    def read(self, x0: int, y0: int, x1: int, y1: int, out: np.ndarray) -> bool:
        """Fill [H, W, 3] with a box, and say whether that was possible."""
        for top in range(y0 - y0 % self._tall, y1, self._tall):
            for left in range(x0 - x0 % self._wide, x1, self._wide):
                if (tile := self._tile(left // self._wide, top // self._tall)) is None:
                    return False
                part = tile[max(y0 - top, 0) : y1 - top, max(x0 - left, 0) : x1 - left]
                out[max(top - y0, 0) :, max(left - x0, 0) :][: len(part), : part.shape[1]] = part
        return True

    def close(self) -> None:
        """Drop the decoded tiles."""
        self._tile.cache_clear()

    def _decode(self, column: int, row: int) -> np.ndarray | None:
        with self._lock:
            offset, size = (
                int(self._raster.get_tag_item(f"BLOCK_{item}_{column}_{row}", "TIFF", 1) or 0)
                for item in ("OFFSET", "SIZE")
            )
            if not 0 < size < 6 * self._tall * self._wide or offset >= self._file.seek(0, io.SEEK_END):
                return None
            self._file.seek(offset)
            data = self._file.read(size)
        # The tables that all tiles share are a JPEG too: its end and the tile's start drop out.
        jpeg = self._tables[:-2] + data[2:] if self._tables else data
        header = jpeg[: jpeg.find(_SCAN) + _SCAN_HEADER_BYTES]
        if not jpeg.endswith(_END) or _stated_size(header) != (self._wide, self._tall):
            return None
        return cv2.imdecode(
            np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
        )


@lru_cache(1)  # A file's tiles all have the same header.
def _stated_size(header: bytes) -> tuple[int, int] | None:
    try:
        return JpegImageFile(io.BytesIO(header)).size
    except (OSError, SyntaxError):
        return None
