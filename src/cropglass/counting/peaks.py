"""Single plants from a map of scores, and how well they match labels."""

import itertools
import math

import numpy as np
import scipy  # Its parts load on first use, which spares most counts a third of a second.
from numpy.typing import NDArray

_FEWEST_FOR_GAP = 20
_MOST_FOR_GAP = 200
_DOWN, _ACROSS = np.divmod(np.arange(9), 3)


def find_peaks(scores: NDArray, threshold: float, cell: int) -> list[NDArray]:
    """Give each of [B, rows, columns] maps' local maxima as [N, 3]: x and y in pixels, and the score."""
    batch, rows, columns = scores.shape
    padded = np.zeros((batch, rows + 2, columns + 2), np.float32)
    padded[:, 1:-1, 1:-1] = scores
    flat, places = padded.ravel(), np.flatnonzero(padded >= max(threshold, 1e-30))
    # Of equal neighbours, the first in reading order wins. Most cells lose to those beside them.
    places = places[(flat[places] > flat[places - 1]) & (flat[places] >= flat[places + 1])]
    around = flat[places[:, None] + (_DOWN - 1) * (columns + 2) + _ACROSS - 1]
    kept = (around[:, 4] > around[:, :3].max(1)) & (around[:, 4] >= around[:, 6:].max(1))
    around, (image, row, column) = around[kept], np.unravel_index(places[kept], padded.shape)

    before, centre, after = around[:, [3, 1]], around[:, 4:5], around[:, [5, 7]]
    # A parabola through the logarithms has its vertex exactly at a Gaussian's centre.
    drop_before, drop_after = (np.log(centre / np.maximum(side, 1e-30)) for side in (before, after))
    shift = (drop_before - drop_after) / (2 * (drop_before + drop_after) + 1e-9)
    cells = np.stack([column, row], axis=1, dtype=np.float32)
    positions = (cells - 0.5 + shift * ((before > 0) & (after > 0))) * cell
    peaks = np.concatenate([positions, np.minimum(centre, 1)], axis=1)
    bounds = np.searchsorted(image, np.arange(batch + 1))
    return [peaks[start:stop] for start, stop in itertools.pairwise(bounds.tolist())]


def thin(peaks: NDArray, distance: float) -> NDArray:
    """Drop each peak that has a stronger one within `distance`. The rule is local, so windows agree on it."""
    if distance <= 1 or len(peaks) < 2:
        return peaks
    order = np.argsort(-peaks[:, 2], kind="stable")
    points = peaks[order, :2]
    # Only the best peak of each small square can survive, which bounds the pairs however large the distance.
    squares = (points // (distance / math.sqrt(2))).astype(np.int64)
    leaders = np.unique((squares[:, 0] << 32) + squares[:, 1], return_index=True)[1]
    pairs = scipy.spatial.KDTree(points[leaders]).sparse_distance_matrix(
        scipy.spatial.KDTree(points), distance, output_type="ndarray"
    )
    beaten = pairs["i"][pairs["j"] < leaders[pairs["i"]]]
    return peaks[np.sort(order[np.delete(leaders, beaten)])]


def balanced_threshold(scores: NDArray, plants: int) -> float:
    """The score that as many peaks reach as there are plants, or 0 if the peaks are too few."""
    ranked = np.sort(scores)[::-1]
    return float(ranked[max(plants - 1, 0) : plants + 1].mean()) if len(ranked) > plants else 0.0


def draw_density(peaks: NDArray, scores: NDArray, cell: int, sigma: float) -> NDArray:
    """Spread a mass of exactly 1 around each peak of a map of scores, on the cells that have a score."""
    reach = math.ceil(2.5 * sigma / cell)
    positions = peaks[:, 1::-1, None] / cell
    cells = positions.astype(int) + np.arange(-reach, reach + 1)
    inside = cells.clip(0, np.array(scores.shape)[:, None] - 1)
    bells = np.exp(-0.5 * ((cells + 0.5 - positions) * (cell / sigma)) ** 2) * (cells == inside)
    places = inside[:, 0, :, None] * scores.shape[1] + inside[:, 1, None]
    masses = bells[:, 0, :, None] * bells[:, 1, None] * (scores.ravel()[places] > 0)
    masses /= masses.sum((1, 2), keepdims=True)
    return np.bincount(places.ravel(), masses.ravel(), scores.size).reshape(scores.shape)


def typical_gap(points: NDArray) -> float:
    """The median distance from a point to its nearest neighbour; infinite if they are too few to tell."""
    if len(points) < _FEWEST_FOR_GAP:
        return math.inf
    sampled = points[:: math.ceil(len(points) / _MOST_FOR_GAP), :2]
    return float(np.median(scipy.spatial.KDTree(points[:, :2]).query(sampled, k=[2])[0]))


def count_matches(peaks: NDArray, labels: NDArray, radius: float) -> int:
    """The most pairs of one peak and one label that lie within `radius` of each other."""
    if not len(peaks) or not len(labels):
        return 0
    near = scipy.spatial.KDTree(peaks[:, :2]).sparse_distance_matrix(
        scipy.spatial.KDTree(labels), radius, output_type="ndarray"
    )
    graph = scipy.sparse.csr_array(
        (np.ones(len(near)), (near["i"], near["j"])), shape=(len(peaks), len(labels))
    )
    return int((scipy.sparse.csgraph.maximum_bipartite_matching(graph) >= 0).sum())
