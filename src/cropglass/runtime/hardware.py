"""What this machine offers."""

import math
import os
from contextlib import suppress
from pathlib import Path

import torch

from cropglass.errors import InvalidInput

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def choose_device(name: str = "auto") -> torch.device:
    """Resolve `auto`, `cpu`, `cuda` or `cuda:N`. `auto` takes a GPU if there is one."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    gpus = {f"cuda:{index}": torch.device("cuda", index) for index in range(torch.cuda.device_count())}
    device = gpus.get("cuda:0" if name in ("auto", "cuda") else name)
    if device is None:
        choices = ", ".join(["auto", "cpu", *gpus])
        raise InvalidInput(f"This machine has no device {name!r}.", f"Choose one of: {choices}.")
    return device


def usable_cores() -> int:
    """The cores that this process may use, which in a container is fewer than it sees."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # No cgroup, or the quota is "max".
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores
