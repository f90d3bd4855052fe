"""Find the scale of imagery that does not state one: the zoom at which a counter is surest of its plants."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cropglass.counting.design import Design
from cropglass.counting.judging.calibration import USUAL, Calibration
from cropglass.counting.judging.measures import Measures
from cropglass.counting.peaks import typical_gap

PROBE = 384
"""Working pixels on a side of the square that is looked at."""
_OCTAVES = np.arange(-3, 2.5, 0.5)
"""From an eighth to four times the size."""
_NEAREST_OCTAVES = np.arange(-1, 1.5, 0.5)
_NOVELTY_WEIGHT = 0.1
_WORTH_A_ZOOM = 0.03
"""Some zoom always does a little better by chance."""
_CLOSER = 1.5
_CLOSEST = 4
_COUNT_ERROR = 1.08
"""A scale that was found from the plants is a little off, and so is the count at it."""


class Rescaled(NamedTuple):
    """How a search has resized an image, and what was seen in it before."""

    zoom: float
    before: Measures

    def interval(self, calibration: Calibration, measured: Measures) -> tuple[float, float] | None:
        """If only faint peaks prompted the search, their doubt remains: compression causes them too."""
        doubts = [measured.doubt(calibration)]
        if self.before.novelty <= calibration.unfamiliar_above:
            doubts.append(self.before.doubt(calibration))
        interval = calibration.interval(measured.plants, max(doubts), measured.sharpness)
        return interval and (interval[0] / _COUNT_ERROR, interval[1] * _COUNT_ERROR)


def in_doubt(calibration: Calibration, measured: Measures, *, shrunk: bool = False) -> bool:
    """Whether another scale might suit an image better, and the counter can tell.

    A `shrunk` image is too small to judge, but only at the working scale.
    """
    if not calibration.zooms:
        return measured.is_fainter_than(calibration.resizes_below)
    # Plants far too small to find leave what looks like a set's odder ground, such as a road or a clearing.
    oddly_bare = measured.novelty > USUAL and not measured.shows_plants(calibration)
    doubtful = oddly_bare or calibration.is_unfamiliar(measured.novelty) or measured.hedges(calibration)
    return (shrunk or doubtful) and calibration.finds_scale


def find_zoom(look: Callable[[float], Measures | None], calibration: Calibration) -> float | None:
    """The factor to resize by, if any makes the image countable. `look` gives None for one it cannot try."""
    octaves = _OCTAVES if calibration.zooms else _NEAREST_OCTAVES
    merits = np.array([_merit(look(float(2**octave)), calibration) for octave in octaves])
    best = int(merits.argmax())
    if merits[best] == -math.inf:
        return None
    if merits[best] - merits[octaves == 0].item() < _WORTH_A_ZOOM:
        return 1.0
    # The best may lie between two tries.
    near = slice(max(0, best - 1), best + 2)
    weights = np.exp((merits[near] - merits[best]) / (2 * _WORTH_A_ZOOM))
    return float(2 ** np.average(octaves[near], weights=weights))


def _merit(measured: Measures | None, calibration: Calibration) -> float:
    if measured is None or not measured.novelty >= 0 or calibration.is_foreign(measured.novelty):
        return -math.inf
    astray = calibration.unfamiliar_factor > 1 and calibration.is_unfamiliar(measured.novelty)
    if astray or not measured.shows_plants(calibration):
        return -math.inf
    return measured.sureness - _NOVELTY_WEIGHT * measured.novelty


def closer_look(design: Design, scale: float, peaks: NDArray) -> float | None:
    """For a counter whose card has a `tightest_spacing`: a zoom, if its plants stand closer than that."""
    if not design.tightest_spacing or scale * _CLOSER > _CLOSEST * design.scale:
        return None
    return _CLOSER if typical_gap(peaks) < 0.9 * design.tightest_spacing else None
