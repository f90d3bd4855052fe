"""A counter's fixed choices, and the scale that it works at. Needs no torch.

Working pixels are those that the network sees: an image's own, times the scale.
"""

import math

from pydantic import BaseModel, ConfigDict

from cropglass.counting.architectures import ARCHITECTURES, Architecture, NetworkName
from cropglass.errors import InvalidInput
from cropglass_client.schemas import Card

PATCH = 32
"""Working pixels on a side of the squares in which image quality is measured."""
CORE = 1152
"""Working pixels on a side of a window's core. Larger ones spend less on halos, but fall out of the cache."""
COARSE = 1.5
"""Imagery this many times coarser than the training set's gets a warning."""
_COARSEST = 3.0
_FINEST = 1 / 30
_SAME_RESOLUTION = 0.02


class Design(BaseModel):
    """What it takes to rebuild a counter around its weights."""

    model_config = ConfigDict(frozen=True)

    network: NetworkName
    bands: int
    scale: float
    """Working pixels per pixel of the training imagery."""
    sigma: float
    """The density kernel's standard deviation, in working pixels."""
    match_radius: float
    """How near a label a peak must be to count as found, in working pixels."""
    scenes: bool = False
    """Whether a judge of scenes, which has learnt what other crops look like, runs beside the network."""
    looks: int = 1
    """How many unlike sets that judge knows, each on its own."""
    tightest_spacing: float = 0.0
    """Of a counter without one: the gap between plants in its most crowded training image."""

    @classmethod
    def of(cls, card: Card) -> "Design":
        """Read a counter's design from its card."""
        if card.kind != "counter":
            raise InvalidInput(f"{card.name} is a {card.kind}, not a counter.", "Name a counter.")
        return cls.model_validate(card.config["design"])

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.network]

    @property
    def cell(self) -> int:
        """Working pixels on a side of one value of the density map."""
        return self.architecture.cell

    @property
    def halo(self) -> int:
        """Working pixels of context around a window's core. Pixels further off barely move the output."""
        return self.architecture.halo

    @property
    def kernel_peak(self) -> float:
        """The density at the centre of a lone plant, in plants per cell."""
        return self.cell**2 / (2 * math.pi * self.sigma**2)


def coarseness(model_gsd_cm: float | None, gsd_cm: float | None) -> float:
    """How many times larger an image's pixels are than the training set's; 1 if either is unknown."""
    ratio = gsd_cm / model_gsd_cm if gsd_cm and model_gsd_cm else 1.0
    return 1.0 if abs(ratio - 1) < _SAME_RESOLUTION else ratio


def working_scale(card: Card, gsd_cm: float | None, *, force: bool = False) -> float:
    """Working pixels per pixel of an image at this resolution, which must be one that the model can use."""
    ratio = coarseness(card.gsd_cm, gsd_cm)
    if card.gsd_cm and not force and not _FINEST <= ratio <= _COARSEST:
        raise InvalidInput(
            f"The image has {gsd_cm:.3g} cm pixels, but {card.name} learnt from {card.gsd_cm:.3g} cm pixels "
            f"and works from {card.gsd_cm * _FINEST:.3g} to {card.gsd_cm * _COARSEST:.3g} cm.",
            "Check the resolution and the model's name, or use `force` to count anyway.",
        )
    return float(card.config["design"]["scale"]) * ratio
