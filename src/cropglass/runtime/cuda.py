"""The GPU's forward pass: fp16, compiled, and replayed as CUDA graphs."""

import copy
import logging
import os
from contextlib import suppress

import torch
from torch import Tensor, nn
from torch._dynamo.exc import TorchDynamoException
from torch._inductor.async_compile import shutdown_compile_workers

from cropglass.runtime.graphs import Batched, graphed
from cropglass.settings import Settings

log = logging.getLogger(__name__)


class CudaForward:
    """Images of another size than the example's run in plain fp16, so nothing compiles after the start."""

    def __init__(
        self,
        module: nn.Module,
        example: Tensor,
        device: torch.device,
        *,
        max_batch: int,
        compiled: bool,
    ) -> None:
        example = example[:1].to(device).contiguous()
        self._device, self._shape = device, example.shape[1:]
        self._half = _Half(module).to(device)
        with torch.cuda.device(device):
            run = _compiled(self._half, example, max_batch) if compiled else self._half
        self._graphs = graphed(run, [example], max_batch=max_batch)

    @torch.inference_mode()
    def __call__(self, batch: Tensor) -> tuple[Tensor, ...]:
        run = self._graphs if batch.shape[1:] == self._shape else self._half
        return run(batch.to(self._device))


class _Half(nn.Module):
    """A copy of a module with fp16 parameters, that answers in fp32. Buffers keep their precision."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.inner = copy.deepcopy(module).eval().requires_grad_(False)
        for layer in self.inner.modules():
            if isinstance(layer, nn.BatchNorm2d):  # Its parameters must match its statistics.
                continue
            for parameter in layer.parameters(recurse=False):
                layout = torch.channels_last if parameter.ndim == 4 else torch.preserve_format
                parameter.data = parameter.data.to(torch.float16, memory_format=layout)

    def forward(self, batch: Tensor) -> tuple[Tensor, ...]:
        return tuple(output.float() if output.is_floating_point() else output for output in self.inner(batch))


def _compiled(module: nn.Module, example: Tensor, max_batch: int) -> Batched:
    """Compile once for every batch size."""
    cache = Settings().home / "cache" / "inductor"
    with suppress(OSError):  # The default is the temporary folder, which a new container empties.
        cache.mkdir(parents=True, exist_ok=True)
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache)
    compiled = torch.compile(module, dynamic=False)

    @torch.inference_mode()
    def run(batch: Tensor) -> tuple[Tensor, ...]:
        # A lone image is doubled, since a batch of one would be compiled again.
        batch = torch.cat([batch] * (2 if len(batch) == 1 else 1))
        torch._dynamo.maybe_mark_dynamic(batch, 0)
        return compiled(batch)

    try:
        run(torch.cat([example] * max_batch))
    except (TorchDynamoException, OSError) as error:  # It needs a C compiler and a writable cache.
        log.warning("The model could not be compiled, and runs more slowly: %s", error)
        return module
    finally:
        shutdown_compile_workers()  # Left alone, a process for each core would stay in memory.
    return run
