"""Run a model's dense forward pass as fast as the device allows. All other logic is shared."""

from cropglass.runtime.backends import Forward, accelerate, eager
from cropglass.runtime.graphs import graphed
from cropglass.runtime.hardware import choose_device
from cropglass.runtime.int8 import Ranges, measuring_ranges, quantised, split_ranges

__all__ = [
    "Forward",
    "Ranges",
    "accelerate",
    "choose_device",
    "eager",
    "graphed",
    "measuring_ranges",
    "quantised",
    "split_ranges",
]
