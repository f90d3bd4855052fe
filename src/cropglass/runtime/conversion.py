"""Convert a module to an OpenVINO model, and keep the result so that the next start is quicker."""

import hashlib
import inspect
import logging
import re
import shutil
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from cropglass.runtime.int8 import Ranges, quantised
from cropglass.runtime.openvino import ov
from cropglass.settings import Settings

_MODEL = "model.xml"
_KEPT = 12

log = logging.getLogger(__name__)


class _Interleaved(nn.Module):
    """Takes [B, H, W, C], which is how decoders lay pixels out, so that they need no copy."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.inner(pixels.permute(0, 3, 1, 2)))


def converted(module: nn.Module, example: Tensor, ranges: Ranges, *, label: str, any_size: bool) -> Any:
    """Give the OpenVINO model for one uint8 [1, H, W, C] image, from the cache if it is there."""
    shape = [1, -1, -1, example.shape[3]] if any_size else list(example.shape)
    name = re.sub(r"\W+", "-", label)[-60:].strip("-")
    folder = Settings().home / "cache" / "openvino" / f"{name}-{_fingerprint(module.eval(), ranges, shape)}"
    if folder.is_dir():
        try:
            return ov.Core().read_model(folder / _MODEL)
        except RuntimeError:
            shutil.rmtree(folder, ignore_errors=True)
    with torch.inference_mode(False), torch.no_grad(), warnings.catch_warnings(action="ignore"):
        source = _Interleaved(quantised(module, ranges) if ranges else module).eval()
        example = example.clone()
        traced = torch.jit.trace(source, example, check_trace=False)
        model = ov.convert_model(
            traced, example_input=example, input=[(shape, ov.Type.u8)], share_weights=False
        )
    try:
        _keep(model, folder)
    except (OSError, RuntimeError) as error:  # A full or read-only home, or another worker came first.
        log.info("The converted model was not cached: %s", error)
    return model


def _fingerprint(module: nn.Module, ranges: Ranges, shape: list[int]) -> str:
    """Digest all that the conversion depends on: weights, the layers' settings, and the code."""
    layers = list(module.modules())
    settings = [
        (
            type(layer).__name__,
            [item for item in vars(layer).items() if isinstance(item[1], int | float | str | tuple)],
        )
        for layer in layers
    ]
    folders = {Path(__file__).parent}
    for kind in {type(layer) for layer in layers}:
        with suppress(OSError, TypeError):  # Defined at a prompt.
            folders.add(Path(inspect.getfile(kind)).parent)
    code = sorted((str(path), path.stat().st_mtime_ns) for folder in folders for path in folder.glob("*.py"))
    digest = hashlib.sha256(repr((ov.__version__, shape, settings, code, list(ranges))).encode())
    for tensor in (*module.parameters(), *module.buffers(), *ranges.values()):
        digest.update(tensor.detach().contiguous().numpy().data)
    return digest.hexdigest()[:24]


def _keep(model: Any, folder: Path) -> None:
    """Store a model whole or not at all, and drop the oldest beyond the cache's size."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        ov.save_model(model, draft / _MODEL, compress_to_fp16=False)
        draft.rename(folder)
    for stale in sorted(folder.parent.iterdir(), key=lambda entry: entry.stat().st_mtime)[:-_KEPT]:
        shutil.rmtree(stale, ignore_errors=True)
