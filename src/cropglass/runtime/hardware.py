"""Which device computes."""

import torch

from cropglass.errors import InvalidInput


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
