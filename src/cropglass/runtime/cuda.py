"""The GPU's forward pass: fp16, compiled, and captured as one CUDA graph for each batch size."""

import copy
import logging
import threading
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

log = logging.getLogger(__name__)


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    outputs: tuple[Tensor, ...]


def batch_sizes(max_batch: int) -> list[int]:
    """Powers of two and, from 8 on, the sizes half way between: padding wastes a third at most."""
    steps = (size << power for power in range(max_batch.bit_length()) for size in (1, 12))
    return sorted({size for size in steps if size < max_batch} | {max_batch})


class CudaForward:
    """Replays the smallest graph that holds the batch.

    Images of another size than the example's run in fp16 with no graph, so nothing compiles after the start.
    """

    def __init__(self, module: nn.Module, example: Tensor, device: torch.device, *, max_batch: int) -> None:
        self._device = device
        self._module = copy.deepcopy(module).eval().requires_grad_(False).to(device)
        for parameter in self._module.parameters():  # Buffers, such as anchor boxes, keep their precision.
            parameter.data = parameter.data.half()
        for layer in self._module.modules():
            if isinstance(layer, nn.Conv2d):
                layer.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
            elif isinstance(layer, nn.BatchNorm2d):  # Small variances underflow in 16 bits.
                layer.float()
        self._input = example[:1].to(device).repeat(max_batch, 1, 1, 1)
        self._lock = threading.Lock()
        self._done = torch.cuda.Event()
        with torch.cuda.device(device), torch.no_grad():
            run, pool = self._compiled(), torch.cuda.graph_pool_handle()
            # Largest first, so that the smaller graphs fit in its memory.
            self._graphs = {size: self._capture(run, size, pool) for size in reversed(batch_sizes(max_batch))}

    def _compiled(self) -> Callable[[Tensor], tuple[Tensor, ...]]:
        """Compile once for all batch sizes. A single image is doubled, or it would need its own kernels."""
        if len(self._input) == 1:
            compiled = torch.compile(self._module, dynamic=False)
        else:
            compiled = torch.compile(self._module)

        def run(batch: Tensor) -> tuple[Tensor, ...]:
            if len(self._input) > 1:
                batch = self._input[: max(2, len(batch))].detach()
                torch._dynamo.maybe_mark_dynamic(batch, 0)
            return compiled(batch)

        try:
            run(self._input)
        except torch._dynamo.exc.TorchDynamoException as error:  # Triton needs a C compiler, for one.
            log.warning("The model could not be compiled and runs more slowly: %s", error)
            return self._module
        return run

    def _capture(
        self, run: Callable[[Tensor], tuple[Tensor, ...]], size: int, pool: tuple[int, int]
    ) -> _Captured:
        batch = self._input[:size]
        run(batch)  # Libraries choose algorithms and allocate on first use, which a graph cannot hold.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool, capture_error_mode="thread_local"):  # type: ignore[arg-type]
            outputs = tuple(output.float() if output.is_floating_point() else output for output in run(batch))
        graph.replay()
        return _Captured(graph, outputs)

    @torch.no_grad()
    def __call__(self, batch: Tensor) -> tuple[Tensor, ...]:
        with self._lock, torch.cuda.device(self._device):
            self._done.wait()  # The last caller may have used another stream.
            parts = [self._run(part) for part in batch.split(len(self._input))]
            self._done.record()
        return parts[0] if len(parts) == 1 else tuple(map(torch.cat, zip(*parts, strict=True)))

    def _run(self, batch: Tensor) -> tuple[Tensor, ...]:
        if batch.shape[1:] != self._input.shape[1:]:
            outputs = self._module(batch.to(self._device))
            return tuple(output.float() if output.is_floating_point() else output for output in outputs)
        graph, outputs = self._graphs[min(size for size in self._graphs if size >= len(batch))]
        self._input[: len(batch)].copy_(batch)
        graph.replay()
        return tuple(output[: len(batch)].clone() for output in outputs)  # The next replay overwrites them.
