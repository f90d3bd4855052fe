"""Run a model's dense forward pass as fast as the device allows. All other logic is shared."""

from cropglass.runtime.backends import Forward, accelerate, eager
from cropglass.runtime.hardware import choose_device, usable_cores

__all__ = ["Forward", "accelerate", "choose_device", "eager", "usable_cores"]
