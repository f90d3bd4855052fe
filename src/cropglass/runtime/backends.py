"""Choose how a module runs."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from cropglass.runtime.int8 import Ranges

Forward = Callable[[Tensor], tuple[Tensor, ...]]
"""uint8 [B, C, H, W] on any device in; tensors with B first, on the model's device, out. Thread-safe."""


def eager(module: nn.Module, device: torch.device) -> Forward:
    """The plain fp32 path, which the tuned paths are checked against."""
    module = module.eval().to(device)

    @torch.inference_mode()
    def forward(batch: Tensor) -> tuple[Tensor, ...]:
        return tuple(module(batch.to(device)))

    return forward


def accelerate(
    module: nn.Module,
    example: Tensor,
    device: torch.device,
    *,
    cache_key: str,
    max_batch: int,
    any_size: bool = False,
    ranges: Ranges | None = None,
    compiled: bool = True,
    callers: int = 1,
) -> Forward:
    """Prepare a module's tuned forward pass, and warm it. The module itself is left as it is.

    The module takes one uint8 [B, C, H, W] tensor, casts it to its own parameters' dtype, and returns a
    tuple of tensors with B first. Batches may have any length, and are run `max_batch` at a time.
    Images have the size of `example`, unless `any_size` is set. `cache_key` labels the converted model.
    With `ranges`, a CPU runs the layers that they cover in eight bits.
    With `compiled`, a GPU fuses its kernels before they are captured, which lengthens the first start.
    A CPU shares its threads out among `callers`, the threads that will each bring an image at once.
    """
    if device.type == "cuda":
        from cropglass.runtime.cuda import CudaForward

        return CudaForward(module, example, device, max_batch=max_batch, compiled=compiled)
    from cropglass.runtime.cpu import CpuForward

    return CpuForward(
        module,
        example,
        cache_key=cache_key,
        max_batch=max_batch,
        any_size=any_size,
        ranges=ranges or {},
        callers=callers,
    )
