"""The CPU's forward pass, in OpenVINO."""

import platform
import threading
from queue import SimpleQueue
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
    """Runs on as many threads as torch has, an image at a time so that activations stay in the cache.

    A lone image takes every thread. In a batch, two images take half each, and spend less time waiting for
    each other at the end of every layer. Several `callers` share the threads out in the same way.
    """

    def __init__(
        self,
        module: nn.Module,
        example: Tensor,
        *,
        cache_key: str,
        max_batch: int,
        any_size: bool,
        ranges: Ranges,
        callers: int,
    ) -> None:
        image = example[:1].cpu().permute(0, 2, 3, 1).contiguous()
        ranges = ranges if _INTEGERS_ARE_FASTER else {}
        model = converted(module, image, ranges, label=cache_key, any_size=any_size)
        self._shape = image.shape[1:]
        self._flexible = _Streams(model, 1, image) if any_size else None
        model.reshape(list(image.shape))  # Kernels for a known size are faster.
        self._single = _Streams(model, callers, image)
        self._pair = _Streams(model, 2, image) if min(max_batch, torch.get_num_threads()) > 1 else None

    def __call__(self, batch: Tensor) -> tuple[Tensor, ...]:
        images = batch.cpu().permute(0, 2, 3, 1).numpy()
        if images.shape[1:] == self._shape:
            paired = len(images) // 2 * 2 if self._pair else 0
            rows = (self._pair or self._single).run(images[:paired]) + self._single.run(images[paired:])
        elif self._flexible:
            rows = self._flexible.run(images)
        else:
            raise ValueError(f"Prepared for images of {tuple(self._shape)}, not {images.shape[1:]}.")
        return tuple(torch.from_numpy(np.concatenate(parts)) for parts in zip(*rows, strict=True))


class _Streams:
    """A compiled model, warm, whose threads are shared out among a number of images."""

    def __init__(self, model: Any, streams: int, example: Tensor) -> None:
        config = {
            # Left alone, some CPUs would use bf16, whose 8 significant bits cannot hold a coordinate.
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "NUM_STREAMS": streams,
            "ENABLE_CPU_PINNING": False,  # Every worker would pin itself to the same cores.
        }
        compiled = ov.Core().compile_model(model, "CPU", config)
        self._streams = streams
        self._idle: SimpleQueue[Any] = SimpleQueue()
        for _ in range(streams):
            self._idle.put(compiled.create_infer_request())
        self._taking = threading.Lock()  # Or two threads could each hold a stream that the other waits for.
        self.run(example.numpy().repeat(streams, 0))

    def run(self, images: NDArray[np.uint8]) -> list[tuple[NDArray, ...]]:
        """Give each image's outputs."""
        rows = []
        for start in range(0, len(images), self._streams):
            chunk = images[start : start + self._streams]
            with self._taking:
                requests = [self._idle.get() for _ in chunk]
            try:
                for image, request in zip(chunk, requests, strict=True):
                    request.start_async(np.ascontiguousarray(image[None]), share_inputs=True)
                for request in requests:
                    request.wait()
                    rows.append(tuple(output.data.copy() for output in request.output_tensors))
            finally:
                for request in requests:
                    self._idle.put(request)
        return rows
