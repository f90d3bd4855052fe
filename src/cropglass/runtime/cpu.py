"""The CPU's forward pass, in OpenVINO."""

import threading
import warnings

import torch
from torch import Tensor, nn

from cropglass.runtime.openvino import ov


class CpuForward:
    """A module converted to OpenVINO."""

    def __init__(self, module: nn.Module, example: Tensor, *, cache_key: str, any_size: bool) -> None:
        example = example[:1].cpu()
        shape = [1, example.shape[1], -1, -1] if any_size else list(example.shape)
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            traced = torch.jit.trace(module.eval(), example, check_trace=False)
            model = ov.convert_model(traced, example_input=example, input=[(shape, ov.Type.u8)])
        config = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
        self._request = ov.Core().compile_model(model, "CPU", config).create_infer_request()
        self._lock = threading.Lock()
        self(example)

    def __call__(self, batch: Tensor) -> tuple[Tensor, ...]:
        with self._lock:
            rows = [self._request.infer(image[None].contiguous().numpy()).to_tuple() for image in batch]
        return tuple(
            torch.cat([torch.from_numpy(part) for part in parts]) for parts in zip(*rows, strict=True)
        )
