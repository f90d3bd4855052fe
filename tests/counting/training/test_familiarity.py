import numpy as np
import pytest
import torch

from cropglass.counting.judging.calibration import FOREIGN
from cropglass.counting.model.scenes import SceneJudge
from cropglass.counting.training.examples import load_examples
from cropglass.counting.training.familiarity import learn_familiarity
from cropglass.labels import read_dataset


def samples(data, name):
    return read_dataset(data / "crops" / name).split("train")


@pytest.fixture(scope="module")
def judge(data):
    """Of a town whose streets run along the edges of its training images."""
    examples, _ = load_examples(samples(data, "city-trees")[8:32], 3, None)
    torch.manual_seed(0)
    with torch.no_grad():
        learn_familiarity(judge := SceneJudge(), examples, (), None, 0.5, 1.4, batches=24)
    return judge


@torch.no_grad()
def foreign(judge, pictures):
    levels = torch.stack([picture.pixels.float() for picture in pictures])
    levels = torch.nn.functional.interpolate(levels, 160, mode="area")
    novelty = judge(levels, torch.ones(len(levels), 5, 5, dtype=torch.bool))
    return np.median(novelty.flatten(1), axis=1) > FOREIGN


@pytest.mark.parametrize("degrees", [0, 20, 45])
def test_a_judge_knows_its_own_imagery_at_any_angle_and_no_other(data, judge, turned, degrees):
    def seen(name):
        return [turned(sample.image, degrees) for sample in samples(data, name)[:8]]

    assert foreign(judge, seen("city-trees")).sum() <= 1
    assert foreign(judge, seen("sorghum")).sum() >= 7
