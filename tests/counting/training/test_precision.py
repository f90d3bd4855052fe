"""Training in 16 bits on a CPU."""

import pytest
import torch

from cropglass.counting.design import Design
from cropglass.counting.model.networks import build_network
from cropglass.counting.training.precision import mixed_precision


@pytest.mark.parametrize(
    ("name", "has_bf16", "dtype"),
    [("wide", True, torch.bfloat16), ("wide", False, torch.float32), ("lean", True, torch.float32)],
)
def test_only_a_large_network_on_a_cpu_with_bf16_uses_it_and_its_maps_stay(
    monkeypatch, name, has_bf16, dtype
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_bf16})
    torch.manual_seed(0)
    design = Design(network=name, bands=3, scale=1, sigma=4, match_radius=8)
    network, images = build_network(design).eval(), torch.rand(1, 3, 64, 64) * 255
    plain, used = network(images), []
    first = next(layer for layer in network.modules() if isinstance(layer, torch.nn.Conv2d))
    first.register_forward_hook(lambda _, __, output: used.append(output.dtype))
    mixed = mixed_precision(network, images, design)
    assert used == [dtype]
    assert mixed.density.dtype == torch.float32
    assert mixed.density.sum().item() == pytest.approx(plain.density.sum().item(), rel=0.03)
