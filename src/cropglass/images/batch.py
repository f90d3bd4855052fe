"""Decode many images at once, each with its own outcome."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from typing import TYPE_CHECKING

from PIL import Image

from cropglass.errors import CropglassError
from cropglass.images.formats import decode
from cropglass.images.picture import MAX_PIXELS, Picture

if TYPE_CHECKING:
    import torch

_threads = ThreadPoolExecutor(4, "decode")  # The codecs release the GIL.


def decode_batch(
    bodies: Sequence[bytes],
    device: torch.device,
    *,
    max_pixels: int = MAX_PIXELS,
    at_least: int | None = None,
) -> list[Picture | CropglassError]:
    """Decode onto a device, in order. A bad image gives its error and leaves the others alone."""

    def on_cpu(index: int) -> Picture | CropglassError:
        try:
            return decode(bodies[index], max_pixels=max_pixels, at_least=at_least)
        except CropglassError as error:
            return error

    outcomes: dict[int, Picture | CropglassError] = {}
    if device.type == "cuda":
        from cropglass.images.nvjpeg import decode_jpegs

        outcomes.update(decode_jpegs(bodies, device, max_pixels, at_least))
    rest = [index for index in range(len(bodies)) if index not in outcomes]
    for index, outcome in zip(rest, (_threads.map if len(rest) > 1 else map)(on_cpu, rest), strict=True):
        outcomes[index] = outcome.to(device) if isinstance(outcome, Picture) else outcome
    return [outcomes[index] for index in range(len(bodies))]


def warm_decoder(device: torch.device) -> None:
    """Decode a batch of JPEGs, so that no request waits for nvJPEG to start and to allocate."""
    sample = BytesIO()
    Image.new("RGB", (512, 512)).save(sample, "JPEG")
    decode_batch([sample.getvalue()] * (32 if device.type == "cuda" else 1), device)
