import numpy as np
import pytest
import torch

from cropglass.counting.judging.calibration import FOREIGN, USUAL
from cropglass.counting.model.scenes import SceneJudge
from cropglass.counting.training.examples import load_examples
from cropglass.counting.training.familiarity import KNOWN_SCENES, learn_familiarity
from cropglass.images import read_picture
from cropglass.labels import read_dataset
from cropglass.weights import load_weights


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


@torch.no_grad()
def test_a_judge_of_two_sets_finds_a_third_on_like_soil_unfamiliar(data):
    own, _ = load_examples([*samples(data, "seedlings")[2:26], *samples(data, "trays")[:9]], 3, None)
    others = [scenes for name, scenes in load_weights(KNOWN_SCENES).items() if name in ("trees", "citrus")]
    torch.manual_seed(0)
    learn_familiarity(judge := SceneJudge(looks=2), own, (), others, 1, 1.8, batches=18)

    def novelty(sample):
        levels = read_picture(sample.image).pixels[None, :, :288, :640].float()
        return judge(levels, torch.ones(1, 9, 20, dtype=torch.bool)).median()

    assert max(map(novelty, samples(data, "seedlings")[:2])) < USUAL
    assert min(map(novelty, read_dataset(data / "maize").split("train")[:4])) > USUAL
