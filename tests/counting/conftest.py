"""A drawn crop whose every plant is known, and a counter trained on it."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from cropglass.counting.counter import Counter
from cropglass.counting.training.recipe import Recipe
from cropglass.counting.training.train import train_counter
from cropglass.images import Picture
from cropglass.labels import Dataset, Sample


def _draw(seed, width=160, height=128):
    rng = np.random.default_rng(seed)
    soil = rng.normal((115, 90, 65), 5) + rng.normal(0, 9, (height, width, 1))
    image = Image.fromarray(soil.clip(0, 255).astype(np.uint8))
    grid = np.mgrid[12 : width - 6 : 22, 12 : height - 6 : 22].reshape(2, -1).T
    points = (grid + rng.uniform(-3, 3, grid.shape))[rng.random(len(grid)) < rng.uniform(0.3, 0.8)]
    for x, y in points:
        ImageDraw.Draw(image).circle((x - 0.5, y - 0.5), 4, fill=(50, 160, 50))
    return image, points


@pytest.fixture(scope="session")
def draw():
    """Gives an image and its [N, 2] plants for a seed and a size."""
    return _draw


@pytest.fixture(scope="session")
def drawn_dataset(tmp_path_factory):
    folder, samples = tmp_path_factory.mktemp("discs"), []
    for seed in range(44):
        image, points = _draw(seed)
        image.save(path := folder / f"{seed:02}.png")
        split = "train" if seed < 8 else "val" if seed < 24 else "test"
        samples.append(Sample(path, tuple(map(tuple, points.tolist())), split=split))
    return Dataset(samples)


@pytest.fixture(scope="session")
def discs(drawn_dataset, tmp_path_factory):
    recipe = Recipe(steps=250, batch=6, crop=64, scale=1.0, learning_rate=0.01)
    return train_counter(drawn_dataset, "discs", tmp_path_factory.mktemp("model"), recipe=recipe, gsd_cm=2.0)


@pytest.fixture(scope="session")
def counter(discs):
    return Counter(discs, torch.device("cpu"), tuned=False)


def _turned(path, degrees):
    image = Image.open(path).convert("RGB").rotate(degrees, Image.BICUBIC)
    side = int(min(image.size) / 2**0.5)
    left, top = ((length - side) // 2 for length in image.size)
    pixels = np.array(image.crop((left, top, left + side, top + side)))
    return Picture(torch.from_numpy(pixels).permute(2, 0, 1), side, side)


@pytest.fixture(scope="session")
def turned():
    """Gives the middle of an image file, turned by some degrees."""
    return _turned
