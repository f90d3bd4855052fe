"""Decode JPEGs on a GPU, in batches."""

import logging
import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import torch
from torchvision.io import ImageReadMode, decode_jpeg

from cropglass.images.jpeg import END_OF_IMAGE, read_header
from cropglass.images.photo import open_photo, orientation_of
from cropglass.images.picture import Picture, Stored

log = logging.getLogger(__name__)
_nvjpeg_lock = threading.Lock()  # torchvision keeps one decoder for the process.

warnings.filterwarnings("ignore", "The given buffer is not writable", module=__name__)  # It is only read.


class _Jpeg(NamedTuple):
    data: bytes
    orientation: object


def decode_jpegs(bodies: Sequence[bytes], device: torch.device, max_pixels: int) -> dict[int, Picture]:
    """Decode those bodies that nvJPEG handles well, and return them by their index."""
    plain = {index: jpeg for index, body in enumerate(bodies) if (jpeg := _plain_jpeg(body, max_pixels))}
    return _on_gpu(plain, device)


def _plain_jpeg(data: bytes, max_pixels: int) -> _Jpeg | None:
    """Pick out a whole, baseline, YCbCr JPEG. All else goes to the CPU, which also words the errors."""
    header = read_header(data)
    if header is None or not header.baseline_ycbcr or not 0 < header.width * header.height <= max_pixels:
        return None
    if data.rfind(END_OF_IMAGE) < header.scan_start:  # nvJPEG makes up the rest of a truncated file.
        return None
    with suppress(Exception):
        return _Jpeg(data, orientation_of(open_photo(data, "JPEG")) if header.has_metadata else None)
    return None


def _on_gpu(jpegs: dict[int, _Jpeg], device: torch.device) -> dict[int, Picture]:
    """Decode what nvJPEG accepts. It fails a batch for one bad file, which halving then isolates."""
    if not jpegs:
        return {}
    encoded = [torch.frombuffer(jpeg.data, dtype=torch.uint8) for jpeg in jpegs.values()]
    try:
        with _nvjpeg_lock:
            # The decoder writes from a stream of its own, into memory that queued work may still read.
            torch.cuda.current_stream(device).synchronize()
            decoded = decode_jpeg(encoded, ImageReadMode.RGB, device=device)
    except RuntimeError as error:
        if len(jpegs) == 1:
            log.info("nvJPEG refused an image, so the CPU decodes it: %s", error)
            return {}
        items, half = list(jpegs.items()), len(jpegs) // 2
        return _on_gpu(dict(items[:half]), device) | _on_gpu(dict(items[half:]), device)
    return {
        index: Stored(pixels, pixels.shape[2], pixels.shape[1], jpeg.orientation).picture()
        for (index, jpeg), pixels in zip(jpegs.items(), decoded, strict=True)
    }
