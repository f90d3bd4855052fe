import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cropglass.counting.peaks import count_matches, find_peaks, thin


@given(st.floats(8, 56), st.floats(8, 40))
def test_a_peak_is_placed_within_its_cell(x, y):
    rows, columns = (torch.arange(n) * 4 + 2.0 for n in (12, 16))
    bump = torch.exp(-((columns - x) ** 2 + (rows[:, None] - y) ** 2) / 32)
    nothing, [peak] = find_peaks(torch.stack([bump * 0.1, bump]), 0.3, 4)
    assert len(nothing) == 0
    assert peak[:2] == pytest.approx([x, y], abs=0.01)


def test_a_plateau_gives_one_peak_and_a_corner_can_be_one():
    scores = torch.zeros(1, 8, 8)
    scores[0, 4:6, 4:6], scores[0, 0, 0] = 1, 0.5
    assert find_peaks(scores, 0.3, 4)[0].tolist() == [[2, 2, 0.5], [18, 18, 1]]


@given(st.integers(0, 1000), st.floats(1.5, 200))
def test_thinning_drops_exactly_the_peaks_with_a_stronger_neighbour(seed, distance):
    peaks = np.random.default_rng(seed).uniform(0, (100, 100, 1), (80, 3))
    near = np.linalg.norm(peaks[:, None, :2] - peaks[:, :2], axis=-1) <= distance
    beaten = (near & (peaks[:, 2] > peaks[:, None, 2])).any(axis=1)
    assert thin(peaks, distance).tolist() == peaks[~beaten].tolist()


def test_matching_is_one_to_one_and_not_greedy():
    labels = np.array([(0, 0), (6, 0)])
    assert count_matches(np.array([(2, 0, 1), (-4, 0, 1)]), labels, 5) == 2
    assert count_matches(np.array([(0, 0, 1), (0, 1, 1)]), labels, 5) == 1
    assert count_matches(np.array([(50, 0, 1)]), labels, 5) == 0
