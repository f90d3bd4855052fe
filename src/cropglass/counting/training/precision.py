"""Where a network learns faster in 16 bits."""

import torch
from torch import Tensor, nn

from cropglass.counting.design import Design
from cropglass.counting.model.interface import Output


def mixed_precision(network: nn.Module, images: Tensor, design: Design) -> Output:
    """Run a network in bf16 where the hardware has that and it pays, and otherwise as it is."""
    if images.is_cuda:
        pays = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        pays = design.architecture.compute_bound and torch.cpu.get_capabilities().get("avx512_bf16", False)
    with torch.autocast(images.device.type, torch.bfloat16, enabled=pays, cache_enabled=False):
        output: Output = network(images)
    return output
