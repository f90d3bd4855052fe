import copy
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from cropglass.errors import InvalidInput
from cropglass.runtime import (
    accelerate,
    choose_device,
    eager,
    graphed,
    measuring_ranges,
    quantised,
    split_ranges,
)
from cropglass.runtime.graphs import batch_sizes
from cropglass.weights import load_weights, save_weights

CPU = torch.device("cpu")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class Small(nn.Module):
    """Each kind of layer that runs in eight bits, with signed, unsigned and very uneven inputs."""

    def __init__(self):
        super().__init__()
        self.gain = 1.0
        self.maps = nn.Sequential(
            nn.Conv2d(3, 32, 3, padding=1),
            nn.BatchNorm2d(32),
            nn.ReLU(),
            nn.Conv2d(32, 32, 3, 2, padding=1, groups=32),
            nn.Conv2d(32, 32, 3, padding=1, groups=2),
        )
        self.rows = nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 8))
        with torch.no_grad():
            self.rows[0].weight[0] *= 50
            self.rows[1].weight[:, 0] /= 50

    def forward(self, pixels):
        maps = self.maps(pixels.to(self.rows[0].weight.dtype) / 64 - 2)
        return maps * self.gain, self.rows(maps.flatten(2).transpose(1, 2))


@pytest.fixture
def module():
    torch.manual_seed(0)
    return Small().eval()


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return choose_device(request.param)


def images(count, height=32, width=32):
    generator = torch.Generator().manual_seed(count)
    return torch.randint(256, (count, 3, height, width), dtype=torch.uint8, generator=generator)


def measure_ranges(module, batches):
    with measuring_ranges(module) as ranges:
        for batch in batches:
            module(batch)
    return ranges


def error(found, expected):
    assert [(a.shape, a.dtype) for a in found] == [(b.shape, b.dtype) for b in expected]
    return max(float((a.cpu() - b).norm() / b.norm()) for a, b in zip(found, expected, strict=True))


def test_the_tuned_path_gives_the_plain_paths_answers(module, device, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    forward = accelerate(module, images(1), device, cache_key="small", max_batch=4, any_size=True)
    interleaved = images(2).contiguous(memory_format=torch.channels_last)
    batches = [
        images(1),
        images(3),
        images(9),
        images(2, 64, 96),
        interleaved,
        images(2, 64, 64)[..., ::2, ::2],
    ]
    with ThreadPoolExecutor(3) as threads:
        answers = list(threads.map(forward, batches * 3))
    for batch, answer in zip(batches * 3, answers, strict=True):
        assert answer[0].device == device
        assert error(answer, eager(module, CPU)(batch)) < (5e-3 if device.type == "cuda" else 1e-5)


def test_callers_on_their_own_threads_each_get_their_own_answer(module):
    forward = accelerate(module, images(1), CPU, cache_key="small", max_batch=1, callers=2)
    batches = [*images(12).split(1), images(3), images(2)] * 3
    with ThreadPoolExecutor(4) as threads:
        for batch, answer in zip(batches, threads.map(forward, batches), strict=True):
            assert error(answer, eager(module, CPU)(batch)) < 1e-5


def test_eight_bits_stay_close_and_openvino_does_what_torch_simulates(module, tmp_path):
    save_weights(module.state_dict() | measure_ranges(module, images(32).split(8)), tmp_path / "weights")
    state, ranges = split_ranges(load_weights(tmp_path / "weights"))
    module.load_state_dict(state)
    assert len(ranges) == 5
    found = accelerate(module, images(1), CPU, cache_key="small", max_batch=1, ranges=ranges)(images(4))
    assert error(found, eager(module, CPU)(images(4))) < 0.03
    assert error(found, eager(quantised(module, ranges), CPU)(images(4))) < 0.005


def test_large_weights_on_large_inputs_do_not_saturate():
    class Sum(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(96, 16)
            nn.init.ones_(self.layer.weight)

        def forward(self, pixels):
            return (self.layer(pixels.float().permute(0, 2, 3, 1).flatten(2)),)

    module, white = Sum(), torch.full((1, 3, 32, 32), 255, dtype=torch.uint8)
    ranges = measure_ranges(module, [white, 0 * white])
    found = accelerate(module, white, CPU, cache_key="sum", max_batch=1, ranges=ranges)(white)
    assert error(found, eager(module, CPU)(white)) < 0.01


def test_the_cache_is_reused_until_the_module_changes(module, home):
    def entries_after(module):
        found = accelerate(module, images(1), CPU, cache_key="../small", max_batch=1)(images(2))
        assert error(found, eager(module, CPU)(images(2))) < 1e-5
        return len(list((home / "cache" / "openvino").iterdir()))

    assert entries_after(module) == entries_after(copy.deepcopy(module)) == 1
    next(home.rglob("*.xml")).write_text("damaged")
    assert entries_after(module) == 1
    nn.init.ones_(module.rows[3].bias)
    assert entries_after(module) == 2
    module.gain = 2.0
    assert entries_after(module) == 3


def test_a_home_that_cannot_be_written_only_costs_time(module, home):
    home.write_text("not a folder")
    found = accelerate(module, images(1), CPU, cache_key="small", max_batch=1)(images(1))
    assert error(found, eager(module, CPU)(images(1))) < 1e-5


def test_openvino_sends_nothing(tmp_path):
    # The hook stops any attempt before it leaves the process. Telemetry sends from a child or a thread.
    script = """
import os, sys, threading, torch

def forbid(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "urllib.Request", "os.fork"):
        print(event, flush=True)
        os._exit(1)

sys.addaudithook(forbid)
from cropglass.runtime import accelerate

class Double(torch.nn.Module):
    def forward(self, pixels):
        return (pixels.float() * 2,)

ones = torch.ones(1, 3, 2, 2, dtype=torch.uint8)
print(accelerate(Double(), ones, torch.device("cpu"), cache_key="double", max_batch=1)(ones)[0].sum().item())
print([name for name, module in sys.modules.items() if module and name.startswith("openvino_telemetry")])
"""
    user = tmp_path / "user"
    user.mkdir()
    # Telemetry keeps quiet in CI of its own accord, which would prove nothing.
    env = {name: value for name, value in os.environ.items() if name != "CI"} | {"HOME": str(user)}
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True).split() == [
        "24.0",
        "[]",
    ]
    assert not list(user.iterdir())


@given(st.integers(1, 300))
def test_batch_sizes_never_pad_by_half(max_batch):
    sizes = batch_sizes(max_batch)
    assert sizes[0] == 1 and sizes[-1] == max_batch
    assert all(min(size for size in sizes if size >= rows) < 2 * rows for rows in range(1, max_batch + 1))


def test_a_graphed_function_takes_any_number_of_rows(device):
    table = torch.arange(20.0, device=device)

    def look_up(index, weight):
        return (table[index] * weight.sum(1),)

    index, weight = torch.arange(11, device=device), torch.rand(11, 3, device=device)
    replay = graphed(look_up, [index, weight], max_batch=4)
    for rows in 11, 3, 1:
        torch.testing.assert_close(
            replay(index[-rows:], weight[-rows:]), look_up(index[-rows:], weight[-rows:])
        )


def test_choosing_a_device():
    assert choose_device("cpu") == CPU
    assert choose_device().type == ("cuda" if torch.cuda.is_available() else "cpu")
    with pytest.raises(InvalidInput, match="Choose one of: auto, cpu"):
        choose_device("cuda:99")
