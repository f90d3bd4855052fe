"""Each network's one description: how it is scanned and how it learns. Needs no torch.

`model/networks.py` builds the layers. No other code asks for a network by name.
"""

from dataclasses import dataclass
from typing import Literal

NetworkName = Literal["swift", "rapid", "lean", "deep", "wide", "paper", "few-shot"]


@dataclass(frozen=True)
class Method:
    """How a network learns. A value of None is chosen from the labels or the device."""

    learning_rate: float
    annealed: bool = True
    """Whether the rate rises and falls, and the weights are averaged. If not, the best check's are kept."""
    weight_decay: float = 0.05
    decoupled: bool = True
    """AdamW's decay, of matrices alone, or else Adam's, of every parameter."""
    muon: bool = False
    """Whether the hidden convolutions learn by Muon, which pays where none starts from ImageNet."""
    warped_share: float = 0.5
    """Interpolation softens a crop. Served images are not softened, so the rest only turn by quarters."""
    most_zoom: float = 1.4
    mirrored_share: float = 0.5
    varies_camera: bool = True
    scale: float | None = None
    sigma: float | None = None
    batch: int | None = None
    crop: int | None = None


@dataclass(frozen=True)
class Architecture:
    """Lengths are in working pixels. Halos are multiples of `design.PATCH`."""

    method: Method
    cell: int = 4
    """The side of one value of the density map."""
    halo: int = 64
    """The context around a window's core. Pixels further off barely move the output."""
    tile_halo: int = 96
    """The same for small windows, whose many seams a far-seeing network would notice."""
    bulky: bool = False
    """Whether it takes so much memory that it runs on one small window at a time."""
    converted: bool = True
    """Whether it gets a device's fast path. Converting a transformer for each new version would not pay."""
    eight_bits: bool = False
    """Whether a CPU runs it faster in eight bits."""
    compute_bound: bool = False
    """Whether arithmetic, more than memory, sets its pace, so that a CPU trains it faster in bf16."""
    pretrained: bool = False
    """Whether its encoder starts from ImageNet."""


_HOBBS_2021 = Method(
    learning_rate=1e-3,
    annealed=False,
    weight_decay=1e-5,
    decoupled=False,
    warped_share=1.0,
    most_zoom=1.0,
    mirrored_share=0.0,
    varies_camera=False,
    scale=1.0,
    sigma=6.0,
    batch=20,
    crop=256,
)

ARCHITECTURES: dict[NetworkName, Architecture] = {
    "swift": Architecture(Method(1.2e-2), halo=32, tile_halo=32),
    "rapid": Architecture(Method(8e-3, muon=True), tile_halo=64, eight_bits=True),
    "lean": Architecture(Method(6e-3), tile_halo=64, eight_bits=True, pretrained=True),
    "deep": Architecture(Method(6e-3), eight_bits=True, pretrained=True),
    "wide": Architecture(Method(1e-3), eight_bits=True, compute_bound=True, pretrained=True),
    "paper": Architecture(_HOBBS_2021, cell=1, bulky=True, compute_bound=True),
    "few-shot": Architecture(Method(0.0), halo=32, tile_halo=32, bulky=True, converted=False),
}
