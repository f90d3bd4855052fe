"""The CPU's forward pass, in OpenVINO."""

import platform
import threading
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from cropglass.runtime.conversion import converted
from cropglass.runtime.int8 import Ranges
from cropglass.runtime.openvino import ov

_INTEGERS_ARE_FASTER = platform.machine().lower() in ("x86_64", "amd64")


class CpuForward:
    """Runs one image at a time, which keeps its activations in the cache, on as many threads as torch has."""

    def __init__(
        self, module: nn.Module, example: Tensor, *, cache_key: str, any_size: bool, ranges: Ranges
    ) -> None:
        image = example[:1].cpu().permute(0, 2, 3, 1).contiguous()
        ranges = ranges if _INTEGERS_ARE_FASTER else {}
        model = converted(module, image, ranges, label=cache_key, any_size=any_size)
        self._shape = image.shape
        self._flexible = _request(model) if any_size else None
        model.reshape(list(image.shape))  # Kernels for a known size are faster.
        self._fixed = _request(model)
        self._lock = threading.Lock()
        for request in filter(None, (self._flexible, self._fixed)):
            request.infer(image.numpy())

    def __call__(self, batch: Tensor) -> tuple[Tensor, ...]:
        images = batch.cpu().permute(0, 2, 3, 1).numpy()
        request = self._fixed if images.shape[1:] == self._shape[1:] else self._flexible
        if request is None:
            raise ValueError(f"Prepared for images of {tuple(self._shape[1:])}, not {images.shape[1:]}.")
        with self._lock:
            rows = [_infer(request, image) for image in images]
        return tuple(torch.from_numpy(np.concatenate(parts)) for parts in zip(*rows, strict=True))


def _request(model: Any) -> Any:
    config = {
        # Left alone, some CPUs would use bf16, whose 8 significant bits cannot hold a coordinate.
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "ENABLE_CPU_PINNING": False,  # Every worker would pin itself to the same cores.
    }
    return ov.Core().compile_model(model, "CPU", config).create_infer_request()


def _infer(request: Any, image: NDArray[np.uint8]) -> tuple[NDArray, ...]:
    return request.infer(np.ascontiguousarray(image[None]), share_inputs=True).to_tuple()
