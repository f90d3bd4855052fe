"""`train counter` on a few squares of a drawn crop, with the bundled prior."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw
from typer.testing import CliRunner

from cropglass.cli import app
from cropglass.counting.counter import Counter
from cropglass.counting.few_shot.choice import learn_from_clicks
from cropglass.counting.training.recipe import Recipe
from cropglass.errors import InvalidInput
from cropglass.images import read_picture
from cropglass.labels import Dataset, Sample, read_dataset
from cropglass.store import ModelStore
from cropglass_client.schemas import CountOptions


def fruit(file, seed, side=128, size=28):
    """Orange fruit, to count, among blue stones of their size."""
    rng = np.random.default_rng(seed)
    image = Image.fromarray((rng.normal(0, 9, (side, side, 1)) + np.array([70, 110, 60])).astype(np.uint8))
    step, points = 1.5 * size, []
    for cell in np.ndindex(int(side // step), int(side // step)):
        centre = (np.add(cell, 0.5) + rng.uniform(-0.1, 0.1, 2)) * step
        if ripe := rng.random() < 0.7:
            points.append(tuple(centre))
        ImageDraw.Draw(image).circle(tuple(centre), size / 2, "orange" if ripe else "steelblue")
    image.save(file)
    return Sample(file, tuple(points))


def write(folder, samples):
    rows = [f"{sample.image.name},{x},{y}" for sample in samples for x, y in sample.points]
    (folder / "points.csv").write_text("\n".join(["image,x,y", *rows]))


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)))


def count(model, file):
    return Counter(model, "cpu").count([read_picture(file)], [CountOptions()])[0]


@pytest.fixture
def squares(tmp_path):
    (folder := tmp_path / "squares").mkdir()
    return folder


@pytest.mark.parametrize(("size", "images", "side"), [(14, 4, 64), (80, 1, 600)])
def test_a_few_clicks_count_the_crop_at_its_own_scale(size, images, side, squares, tmp_path, home):
    write(squares, [fruit(squares / f"{seed}.png", seed, side, size) for seed in range(images)])
    assert "now served" in run("train", "counter", squares, "--name", "fruit", "--minutes", 0.01).stdout
    model, unseen = ModelStore(home).get("fruit"), fruit(tmp_path / "unseen.png", 99, 9 * size, size)
    assert 22 < size * model.card.config["design"]["scale"] < 50
    result = count(model, unseen.image)
    assert result.count == len(result.peaks) == pytest.approx(len(unseen.points), abs=1)
    assert result.interval[0] <= len(unseen.points) <= result.interval[1]
    assert "same as a training image" in run("evaluate", "fruit", squares).stderr

    # Far smaller fruit gives only faint peaks, which must not pass for a sure count of none.
    small = fruit(tmp_path / "small.png", 7, 7 * size, size / 4)
    result = count(model, small.image)
    assert isinstance(result, InvalidInput) or result.interval[0] <= len(small.points) <= result.interval[1]


def test_fruit_seen_from_twice_as_far_is_enlarged_and_counted(tmp_path):
    marked = [fruit(tmp_path / f"{seed}.png", seed) for seed in range(4)]
    model = learn_from_clicks(Dataset(marked), "fruit", tmp_path, recipe=Recipe(minutes=0.01, scale=1)).model
    far = fruit(tmp_path / "far.png", 9, 128, 14)
    result = count(model, far.image)
    assert result.count == pytest.approx(len(far.points), abs=1)
    assert "resized" in result.warnings[0]


def test_a_few_click_counter_refuses_what_is_not_its_crop(data, tmp_path):
    marked = [fruit(tmp_path / f"{seed}.png", seed) for seed in range(3)]
    model = learn_from_clicks(
        Dataset(marked), "fruit", tmp_path, recipe=Recipe(minutes=0.01, scale=0.75)
    ).model
    assert isinstance(count(model, data / "not-plants" / "tractor.jpg"), InvalidInput)


def test_heads_of_another_size_are_refused_and_not_counted_as_none(data, tmp_path):
    samples = {sample.image.stem: sample for sample in read_dataset(data / "crops" / "sorghum").samples}
    marked = [replace(samples[f"test_{n:03}"], split=None) for n in (0, 1, 3, 4)]
    recipe = Recipe(minutes=0.01, scale=0.5)
    model = learn_from_clicks(Dataset(marked), "sorghum", tmp_path, recipe=recipe).model
    assert "another size" in count(model, samples["test_038"].image).detail
    assert count(model, samples["test_010"].image).count == pytest.approx(19, abs=6)


def test_clicks_that_mark_nothing_are_stored_but_not_served(squares, home):
    anywhere = np.random.default_rng(0).uniform(0, 128, (4, 3, 2))
    write(squares, [Sample(fruit(squares / f"{n}.png", n).image, anywhere[n]) for n in range(4)])
    trained = run("train", "counter", squares, "--name", "noise", "--minutes", 0.01, "--scale", 1, "--json")
    assert "stored, but not served" in trained.stderr
    assert (json.loads(trained.stdout)["version"], ModelStore(home).promoted("noise")) == (1, None)


def test_too_few_clicks_say_how_many_to_make(squares):
    write(squares, [Sample(fruit(squares / "0.png", 0).image, ((20, 20), (60, 60)))])
    assert "about fifty" in run("train", "counter", squares, "--name", "few").stderr


@pytest.mark.parametrize(("steps", "network"), [(1, "few-shot"), (60, "lean")])
def test_the_fast_network_is_kept_only_if_it_holds_on_the_clicks(steps, network, tmp_path):
    marked = [fruit(tmp_path / f"{seed}.png", seed) for seed in range(4)]
    field = [Sample(fruit(tmp_path / f"{seed}.png", seed, 256).image) for seed in (10, 11)]
    recipe = Recipe(minutes=0.01, steps=steps, crop=64, scale=0.75)
    card = learn_from_clicks(Dataset(marked), "fruit", tmp_path, recipe=recipe, unlabelled=field).model.card
    assert card.config["design"]["network"] == network
    assert "was kept" in card.config["choice"] and card.config["calibration"]["errors"]


def test_a_distilled_network_counts_its_points_even_from_one_marked_image(tmp_path):
    marked = [fruit(tmp_path / "marked.png", 0, 256)]
    field = [Sample(fruit(tmp_path / f"{seed}.png", seed, 256).image) for seed in (10, 11, 12)]
    recipe = Recipe(minutes=0.01, steps=100, crop=64, scale=0.75)
    model = learn_from_clicks(Dataset(marked), "fruit", tmp_path, recipe=recipe, unlabelled=field).model
    unseen = fruit(tmp_path / "unseen.png", 99, 384)
    result = count(model, unseen.image)
    assert model.card.config["design"]["network"] == "lean"
    assert model.card.metrics["val"]["plants"] == len(marked[0].points)
    assert result.count == len(result.peaks) == pytest.approx(len(unseen.points), abs=2)
