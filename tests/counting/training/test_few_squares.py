"""How a network with few labels gets its crops and its threshold."""

import numpy as np
import pytest
import torch

from cropglass.counting.design import Design
from cropglass.counting.scanning import Maps
from cropglass.counting.training.distillation import join_taught
from cropglass.counting.training.examples import Example
from cropglass.counting.training.patches import shares_of
from cropglass.counting.training.tally import balanced_rule

DESIGN = Design(network="lean", bands=3, scale=1, sigma=4, match_radius=8)


def example(side, plants=1, field=""):
    pixels = torch.zeros(3, side, side, dtype=torch.uint8)
    return Example(pixels, None, np.ones((plants, 2)), np.empty(0), field=field)


def threshold(plants, balance):
    """For an image with twice as many peaks as plants, half of them on each side of `balance`."""
    scores = np.zeros((1, 3, 8 * plants), np.float32)
    scores[0, 1, ::4] = np.linspace(0.9, 1.1, 2 * plants) * balance
    return balanced_rule([Maps(scores, scores, None)], [example(8, plants)], DESIGN).peak_threshold


@pytest.mark.parametrize("balance", [0.09, 0.5])
def test_the_threshold_leaves_the_usual_one_as_held_out_plants_grow(balance):
    found = [threshold(plants, balance) for plants in (2, 50, 400, 8000)]
    assert found == sorted(found, reverse=balance < 0.16)
    assert (found[0], found[-1]) == pytest.approx((0.16, balance), rel=0.03)


@pytest.mark.parametrize("tiles", [10, 400])
def test_clicks_keep_their_share_of_crops_however_much_a_teacher_marked(tiles):
    clicks, taught = [example(16)] * 4, [example(64, field="tiles") for _ in range(tiles)]
    seen, unseen = join_taught(clicks, taught)
    assert float(shares_of(seen)[:4].sum()) == pytest.approx(3 / 8)
    assert len(unseen) == tiles // 5 and not set(seen) & set(unseen)
    assert len(seen) + len(unseen) == 4 + tiles
