"""Choose how a network's maps become a count and points, and measure that on images that had no say."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cropglass.counting.design import Design
from cropglass.counting.judging.calibration import COVERAGE, ErrorModel
from cropglass.counting.peaks import balanced_threshold, count_matches, find_peaks, thin
from cropglass.counting.scanning import Maps
from cropglass.counting.training.examples import Example

LEAST_IMAGES = round(COVERAGE / (1 - COVERAGE))
"""The fewest that can calibrate an interval."""
_THRESHOLDS = np.geomspace(0.02, 0.7, 36).round(3)
_DISTANCES = 0, 1, 1.5, 2, 3
"""In widths of the density kernel."""
_FOLDS = 5
_NEARLY = 1.1
"""Points that are also the count are worth this many times the density's error."""
_LEAST_SHARED_ERROR = 0.005
_NORMAL_QUANTILE = 1.645
_USUAL_THRESHOLD, _USUAL_WORTH = 0.16, 150
"""Of a network that learnt from a few squares, and the held-out plants that tell as much. From validation."""
_BALANCED_THRESHOLDS = 0.08, 0.75
_BALANCED_DISTANCE = 1.5


class Rule(NamedTuple):
    """From maps to an answer. The fields are those of `Calibration`, and the net's gain."""

    peak_distance: float
    peak_threshold: float
    counts_peaks: bool
    gain: float


class Tally:
    """What every rule finds in labelled images. Counts are of each image's left and right half."""

    def __init__(self, maps: Sequence[Maps], examples: Sequence[Example], design: Design) -> None:
        self._distances = [round(design.sigma * widths, 1) for widths in _DISTANCES]
        self._peaks = np.zeros((len(maps), len(_DISTANCES), len(_THRESHOLDS), 2))
        self._matches = np.zeros(self._peaks.shape[:-1])
        self._mass, self._labelled, self._given = np.zeros((3, len(maps), 2))
        for row, (found, example) in enumerate(zip(maps, examples, strict=True)):
            middle = found.density.shape[2] // 2
            self._mass[row] = [half.sum() for half in np.split(found.density, [middle], axis=2)]
            self._labelled[row] = _by_half(example.points, middle * design.cell)
            self._given[row] = _by_half(example.points[: -example.filled or None], middle * design.cell)
            [peaks] = find_peaks(found.scores, _THRESHOLDS[0], design.cell)
            for way, distance in enumerate(self._distances):
                thinned = thin(peaks, distance)
                for level, threshold in enumerate(_THRESHOLDS):
                    kept = thinned[thinned[:, 2] >= threshold]
                    self._peaks[row, way, level] = _by_half(kept, middle * design.cell)
                    self._matches[row, way, level] = count_matches(kept, example.points, design.match_radius)

    def choose(self, rows: NDArray | slice = slice(None)) -> Rule:
        """The rule with the best F1 on these images, among those that find about as many as are labelled."""
        mass, labelled = self._mass[rows].sum(-1), self._labelled[rows].sum(-1)
        peaks = self._peaks[rows].sum(-1)
        totals, labels = peaks.sum(0), max(labelled.sum(), 1)
        merits = 2 * self._matches[rows].sum(0) / (labels + totals) - 0.1 * np.abs(totals / labels - 1)
        # Smoothed, to land in the middle of a plateau rather than on a lucky edge.
        merits = np.array([np.convolve(np.pad(row, 2, "edge"), np.ones(5) / 5, "valid") for row in merits])
        merits -= 0.001 * np.abs(np.log(_THRESHOLDS / 0.3))
        merits[1:] -= 0.002  # Thinning costs time, so it has to earn its place.
        way, level = np.unravel_index(merits.argmax(), merits.shape)
        gain = _gain(mass, labelled)
        by_peaks, by_mass = (np.abs(found - labelled).sum() for found in (peaks[:, way, level], gain * mass))
        # Labels with gaps teach the density to hedge, while the peaks still find each plant.
        counts_peaks = bool(by_peaks <= _NEARLY * by_mass or (self._labelled != self._given).any())
        return Rule(self._distances[way], float(_THRESHOLDS[level]), counts_peaks, gain)

    def _counts(self, rule: Rule) -> NDArray:
        if not rule.counts_peaks:
            return rule.gain * self._mass
        level = np.searchsorted(_THRESHOLDS, rule.peak_threshold)
        return self._peaks[:, self._distances.index(rule.peak_distance), level]

    def errors(self, rule: Rule | None = None) -> ErrorModel | None:
        """Against the labels as given. With no rule, each run of images is counted as the others choose."""
        rows = np.arange(len(self._given))
        counts = np.concatenate(
            [
                self._counts(rule or self.choose(np.delete(rows, fold)))[fold]
                for fold in np.array_split(rows, _FOLDS)
            ]
        )
        shortfall = float((self._labelled - self._given).sum() / max(self._labelled.sum(), 1))
        errors = fit_errors(counts * (1 - shortfall), self._given)
        return errors and errors.model_copy(update={"shortfall": shortfall})


def balanced_rule(maps: Sequence[Maps], examples: Sequence[Example], design: Design) -> Rule:
    """Count by peaks, as many as these unseen images hold plants: the rule for a network with few labels.

    It knows its own squares by heart and is less sure of other plants, so its density falls short of them.
    """
    distance, plants = round(design.sigma * _BALANCED_DISTANCE, 1), sum(len(one.points) for one in examples)
    peaks = [thin(find_peaks(one.scores, _THRESHOLDS[0], design.cell)[0], distance) for one in maps]
    balanced = np.clip(balanced_threshold(np.concatenate(peaks)[:, 2], plants), *_BALANCED_THRESHOLDS)
    threshold = _USUAL_THRESHOLD * (balanced / _USUAL_THRESHOLD) ** (plants / (plants + _USUAL_WORTH))
    return Rule(distance, round(float(threshold), 3), counts_peaks=True, gain=1.0)


def fit_errors(predicted: NDArray, labelled: NDArray) -> ErrorModel | None:
    """Calibrate intervals by conformal prediction, from the [N, 2] counts in each half of N images.

    The two halves' errors agree only in what they share, so their covariance measures that part.
    """
    rank = math.ceil(round(COVERAGE * (len(predicted) + 1), 9))
    if rank > len(predicted):
        return None
    counts, halves = predicted.sum(1), predicted - labelled
    errors = halves.sum(1)
    between_images = max(0.0, halves.prod(1).sum() / max(predicted.prod(1).sum(), 1))
    unknown_bias = (errors**2).sum() / max(counts.sum(), 1) ** 2
    shared = max(math.sqrt(between_images + unknown_bias), _LEAST_SHARED_ERROR)
    # What remains of a half's error after its share of the whole's is the part that averages out.
    left = (predicted[:, 0] + 0.5) / (counts + 1)
    variance = float(((halves[:, 0] - left * errors) ** 2).sum() / (left * (1 - left) * (counts + 1)).sum())
    # To see no mistake among so many plants shows only that mistakes are about that rare.
    model = ErrorModel(variance_per_plant=max(variance, 1 / (counts.sum() + 1)), shared=shared)
    scores = sorted(abs(error) / model.deviation(count) for error, count in zip(errors, counts, strict=True))
    # One rank among a few images is noisy, and an interval that is too narrow does the more harm.
    return model.model_copy(update={"quantile": max(float(scores[rank - 1]), _NORMAL_QUANTILE)})


def _by_half(points: NDArray, middle: float) -> tuple[int, int]:
    left = int((points[:, 0] < middle).sum())
    return left, len(points) - left


def _gain(predicted: NDArray, labelled: NDArray) -> float:
    """Correct the total by as much of its bias as stands out from the noise (James-Stein shrinkage)."""
    if len(predicted) < 2 or min(predicted.sum(), labelled.sum()) < 1:
        return 1.0
    bias = labelled.sum() / predicted.sum() - 1
    noise = (labelled - (1 + bias) * predicted).var(ddof=1) * len(predicted) / predicted.sum() ** 2
    return float(np.clip(1 + bias * max(0.0, 1 - noise / (bias**2 + 1e-12)), 0.5, 2))
