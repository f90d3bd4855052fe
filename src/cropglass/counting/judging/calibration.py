"""What validation images say about a counter's errors, and the verdicts that follow. Needs no torch."""

import math

import numpy as np
from pydantic import BaseModel, ConfigDict

from cropglass_client.schemas import Card

COVERAGE = 0.9
USUAL = 1.3
"""Up to here, novelty is that of any set's own imagery. A varied set stays familiar beyond it."""
FOREIGN = 3.0
"""Up to here, novelty is a distance from the training set. Beyond, the imagery is of something else."""
_UNFAMILIAR_FACTORS = 1.25, 2.5
"""How many times too high or low a count may be, where imagery first looks unfamiliar and where foreign."""
_UNCALIBRATED_GAP = 0.15, 3
"""Without an interval, a count and its points disagree past this share plus this many plants."""


class ErrorModel(BaseModel):
    """A count's error has a part that averages out over plants, and a part that a whole field shares."""

    model_config = ConfigDict(frozen=True)

    variance_per_plant: float
    shared: float
    """The relative error that does not shrink with area."""
    quantile: float = 1.0
    """The conformal multiple of `deviation` that covers 90% of images."""
    shortfall: float = 0.0
    """The share of counted plants that the labels lack, where they are known to have gaps."""

    def deviation(self, count: float) -> float:
        return math.sqrt(self.variance_per_plant * (count + 1) + (self.shared * count) ** 2)


class Calibration(BaseModel):
    """Novelty and sharpness are near 1 for imagery like the training set's."""

    model_config = ConfigDict(frozen=True)

    floor: float = 0.004
    """Density below this share of a plant's peak is dropped: over a whole bare frame it would add up."""
    peak_threshold: float = 0.3
    peak_distance: float = 0.0
    """In working pixels. At 0, every local maximum is a peak."""
    counts_peaks: bool = False
    """Whether peaks count as well as the network's density does. The density is then drawn from them."""
    errors: ErrorModel | None = None
    """None where too few validation images exist."""
    needs_colour: bool = False
    """Whether turning images grey spoilt their counts."""
    unfamiliar_above: float = FOREIGN
    unfamiliar_factor: float = 1.0
    """How many times too high or low its counts were on sources that it had not learnt, where measured."""
    clear_above: float = 0.0
    """The clarity of peaks below which the counter is guessing. At 0, it is not judged."""
    zooms: bool = True
    """Whether clarity is trusted to find another scale too."""
    resizes_below: float = 0.0
    """Of a counter that does not trust it so far: the clarity below which it tries the nearest scales."""
    blurred_below: float = 0.0
    blur_errors: list[tuple[float, float]] = [(1.0, 0.0)]
    """Sharpness, rising, and the relative change in the count that blurring to it caused."""
    compression: float = 0.0
    """That of its training images, as in a JPEG's `Header`."""
    crisp_above: float | None = None
    """The sharpness of imagery that was shrunk from a much finer resolution, if its error was measured."""
    crisp_shortfall: float = 0.0
    """Relative to the count. At that resolution, labels mark plants too small for the counter to see."""
    scale_errors: tuple[float, float] = (1.0, 1.0)
    """How many times too high and too low a count may be, at another scale that goes unnoticed."""

    @classmethod
    def of(cls, card: Card) -> "Calibration":
        """Read a counter's calibration from its card."""
        return cls.model_validate(card.config["calibration"])

    @property
    def finds_scale(self) -> bool:
        """Whether the counter looks for the scale of imagery that it doubts."""
        return self.zooms and self.clear_above > 0

    def is_foreign(self, novelty: float) -> bool:
        """Whether imagery is plainly not what the model counts."""
        return novelty > FOREIGN

    def is_unfamiliar(self, novelty: float) -> bool:
        """Whether imagery is unlike any that the model was validated on."""
        return novelty > self.unfamiliar_above

    def is_blurred(self, sharpness: float) -> bool:
        return sharpness < self.blurred_below

    def is_crisp(self, sharpness: float) -> bool:
        return self.crisp_above is not None and sharpness > self.crisp_above

    def interval(
        self, count: float, novelty: float = 0.0, sharpness: float = 1.0, points: float | None = None
    ) -> tuple[float, float] | None:
        """A 90% interval for the plants in an image, a block or a field. It also covers their `points`."""
        if self.errors is None:
            return None
        half = self.errors.quantile * self.errors.deviation(count)
        if self.is_blurred(sharpness):
            levels, errors = zip(*self.blur_errors, strict=True)
            half += float(np.interp(sharpness, levels, errors)) * (count + 1)
        as_labelled = count * (1 - self.errors.shortfall)
        low, high = max(0.0, as_labelled - half), max(count, as_labelled + half)
        if self.is_crisp(sharpness):
            high = max(high, count + self.crisp_shortfall * (count + 1))
        if self.is_unfamiliar(novelty):
            factor = float(np.interp(novelty, (self.unfamiliar_above, FOREIGN), _UNFAMILIAR_FACTORS))
            factor = max(factor, self.unfamiliar_factor)
            low, high = low / factor, high * factor
        return (low, high) if points is None else (min(low, points), max(high, points))

    def at_any_scale(self, interval: tuple[float, float] | None) -> tuple[float, float] | None:
        """Widen the interval of an image whose resolution had to be assumed."""
        return interval and (interval[0] / self.scale_errors[0], interval[1] * self.scale_errors[1])

    def disagreement(self, count: float, points: float) -> str | None:
        """Why a count and the number of its points differ, if that is by more than the count's own error."""
        share, plants = _UNCALIBRATED_GAP
        allowed = (
            self.errors.quantile * self.errors.deviation(count) if self.errors else share * count + plants
        )
        if abs(count - points) <= max(allowed, 1):
            return None
        cause = (
            "the counter is unsure of many, as when its labels missed some or its training was short"
            if points > count
            else "plants that touch share a point, and faint ones get none"
        )
        covered = " The interval covers both." if self.errors else ""
        return f"The count is {count:,.0f} but {points:,.0f} plants are marked: {cause}.{covered}"
