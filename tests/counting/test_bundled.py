"""The bundled counters, on a sample of real images and on simulated ones."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from PIL import Image

from cropglass.counting.bundled.transplanting import close_rows
from cropglass.counting.counter import Counter
from cropglass.counting.design import CORE
from cropglass.counting.evaluation import evaluate_counter
from cropglass.counting.judging.probing import probe_field
from cropglass.counting.peaks import count_matches
from cropglass.counting.resampling import resample, working_size
from cropglass.counting.training.examples import load_examples
from cropglass.errors import InvalidInput
from cropglass.images import Picture, read_picture
from cropglass.labels import read_dataset
from cropglass.runtime import choose_device
from cropglass.simulation.field import SimulatedField
from cropglass.store import BUNDLED, StoredModel
from cropglass_client.schemas import CountOptions


@cache
def bundled(name):
    return Counter(StoredModel.open(BUNDLED / name), torch.device("cpu"), tuned=False)


def count(name, picture, **options):
    return bundled(name).count([picture], [CountOptions(**options)])[0]


def whole(pixels):
    return Picture(pixels, pixels.shape[2], pixels.shape[1])


@pytest.fixture(scope="module")
def plot(data):
    return read_picture(data / "maize" / "test" / "500016.jpg").pixels[:, :, :1024]


@pytest.mark.parametrize(("name", "step", "mapd", "f1"), [("maize", 6, 5, 0.94), ("trees", 8, 25, 0.72)])
def test_accuracy_on_some_test_images(data, name, step, mapd, f1):
    metrics = evaluate_counter(bundled(name), read_dataset(data / name).split("test")[::step])
    assert metrics["mapd"] < mapd
    assert metrics["f1"] > f1
    assert metrics["refused"] == 0


@pytest.mark.parametrize("zoom", [0.5, 0.35])
def test_shrunken_maize_keeps_its_count_with_no_resolution_stated(data, zoom):
    picture = read_picture(data / "maize" / "train" / "500001.jpg")
    small = whole(
        resample(picture.pixels[None], None, working_size(picture.width, picture.height, zoom))[0][0]
    )
    result = count("maize", small)
    assert result.count == pytest.approx(82, rel=0.06)
    assert max(x for x, _, _ in result.peaks) == pytest.approx(small.width, rel=0.1)
    assert count("maize", small, peak_threshold=0.95).count == result.count


def test_simulated_flowers_are_counted_and_called_simulated():
    field = SimulatedField(12_000, seed=3)
    inside = ((field.points >= 600) & (field.points < 1112)).all(axis=1).sum()
    result = count("pineapple-sim", whole(torch.from_numpy(field.draw(600, 600, 512, 512)).permute(2, 0, 1)))
    assert inside > 100
    assert result.count == pytest.approx(inside, rel=0.015)
    assert "simulated" in result.warnings[-1]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_mosaics_tuned_windows_agree_with_one_plain_pass_over_it_all(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    plain = bundled("pineapple-sim")
    tuned = Counter(StoredModel.open(BUNDLED / "pineapple-sim"), choose_device(device), windows=2)
    pixels = torch.from_numpy(SimulatedField(12_000, seed=3).draw(300, 300, 1536, 1536)).permute(2, 0, 1)
    halo, corners = plain.design.halo, [128, 192, 256]

    def read(corner):
        span = slice(corner - halo, corner + CORE + halo)
        return tuned.read_window(pixels[:, span, span], core=(halo, halo, halo + CORE, halo + CORE))

    with ThreadPoolExecutor(3) as threads:
        readings = list(threads.map(read, corners))
    for corner, found in zip(corners, readings, strict=True):
        expected = plain.read_window(pixels, core=(corner, corner, corner + CORE, corner + CORE))
        assert found.count == pytest.approx(expected.count, rel=5e-3 if device == "cuda" else 3e-4)
        assert count_matches(found.peaks, expected.peaks[:, :2], 1) >= 0.998 * len(expected.peaks) > 1000


@pytest.mark.parametrize("zoom", [0.7, 1.4])
def test_palms_keep_their_count_at_another_stated_resolution(data, zoom):
    sample = max(read_dataset(data / "oil-palm").split("test"), key=lambda sample: len(sample.points))
    picture = read_picture(sample.image)
    original = replace(picture, valid=None)
    pixels, _ = resample(picture.pixels[None], None, working_size(picture.width, picture.height, zoom))
    rescaled = count("oil-palm", whole(pixels[0]), gsd_cm=picture.gsd_cm / zoom)
    assert rescaled.count == pytest.approx(count("oil-palm", original).count, rel=0.03)


@pytest.mark.parametrize("zoom", [0.5, 2])
def test_palms_keep_their_count_with_no_resolution_stated(data, zoom):
    pixels = read_picture(data / "crops" / "oil-palm-rgb" / "test" / "r3_316_632.webp").pixels
    plain = count("oil-palm", whole(pixels))
    result = count("oil-palm", whole(resample(pixels[None], None, working_size(416, 416, zoom))[0][0]))
    assert plain.count == len(plain.peaks) > 15
    assert result.count == pytest.approx(plain.count, rel=0.1)
    assert "states no resolution" in result.warnings[0]


def test_rows_that_run_close_together_are_all_counted(data):
    examples, _ = load_examples(read_dataset(data / "maize").split("test")[:4], 3, None)
    [stacked] = close_rows(examples, np.random.default_rng(0))
    assert stacked.pixels.shape[1] < 0.6 * sum(example.pixels.shape[1] for example in examples)
    assert count("maize", whole(stacked.pixels)).count == pytest.approx(len(stacked.points), rel=0.06)


def test_a_field_flown_higher_is_probed_for_its_scale(plot):
    def places(zoom):
        pixels = resample(plot[None], None, working_size(1024, plot.shape[1], zoom / 2))[0][0, :, :384, :384]
        yield bundled("maize").read_window(pixels), pixels.permute(1, 2, 0).numpy()

    assert probe_field(bundled("maize").card, places, 0.7, force=False).zoom == pytest.approx(2, rel=0.3)


def test_other_seedlings_are_refused_as_maize_and_counted_as_seedlings(data):
    sample = read_dataset(data / "crops" / "seedlings").split("test")[0]
    picture = read_picture(sample.image)
    assert "another crop" in count("maize", picture).detail
    assert count("seedlings", picture).count == pytest.approx(len(sample.centres), rel=0.2)


def test_bare_soil_counts_nothing(plot):
    middle = plot.shape[1] // 2
    assert count("maize", whole(plot[:, middle - 48 : middle + 48])).count < 0.5


@pytest.mark.parametrize("gains", [(1.2, 1, 0.8), (0.6, 0.6, 0.6)])
def test_another_camera_barely_moves_the_count(plot, gains):
    tinted = (plot * torch.tensor(gains).view(3, 1, 1)).clamp(0, 255).byte()
    assert count("maize", whole(tinted)).count == pytest.approx(count("maize", whole(plot)).count, rel=0.04)


def test_a_grey_image_is_refused_where_colour_finds_the_plants(plot):
    grey = whole(plot[1:2].expand(3, -1, -1))
    assert "grey" in count("maize", grey).detail
    assert count("maize", grey, force=True).interval is None


def test_photos_of_other_things_are_refused(data):
    paths = [*sorted((data / "not-plants").iterdir())[1::16], *sorted(data.glob("plantdoc/test/*.jpg"))[::60]]
    refused = [isinstance(count("maize", read_picture(path)), InvalidInput) for path in paths]
    assert sum(refused) >= 0.9 * len(paths)


@pytest.mark.parametrize("side", [96, 112, 144, 200, 240])
def test_small_crops_of_its_own_plots_are_familiar_whatever_their_size(plot, side):
    crops = [whole(plot[:, 20 : 20 + side, x : x + side]) for x in range(100, 800, 150)]
    results = bundled("maize").count(crops, [CountOptions()] * len(crops))
    assert [result.warnings for result in results] == [[]] * len(crops)


@pytest.mark.parametrize("progressive", [False, True])
def test_compression_gives_no_confident_wrong_count(data, tmp_path, progressive):
    sample = read_dataset(data / "crops" / "seedlings").split("train")[12]

    def counted(quality, **options):
        Image.open(sample.image).save(tmp_path / "a.jpg", quality=quality, progressive=progressive)
        return count("seedlings", read_picture(tmp_path / "a.jpg"), **options)

    assert counted(60).warnings == []
    poor = counted(25)
    assert poor.interval[0] < len(sample.centres) < poor.interval[1]
    assert "compressed" in " ".join(poor.warnings)
    assert "original file" in counted(8).remedy
    assert counted(8, force=True).interval is None


def test_a_thumbnail_of_a_plot_is_no_sure_count_of_none(plot):
    result = count("maize", whole(resample(plot[None], None, (26, 128))[0][0]))
    assert result.count < 5 and result.interval is None


def test_a_thumbnail_of_palms_is_enlarged_to_be_counted(data, tmp_path):
    sample = read_dataset(data / "crops" / "oil-palm-rgb").split("train")[0]
    Image.open(sample.image).resize((144, 144)).save(tmp_path / "small.png")
    low, high = count("oil-palm", read_picture(tmp_path / "small.png")).interval
    assert low < len(sample.centres) < high


def test_black_margins_do_not_make_a_plot_unfamiliar(plot):
    turned = Image.fromarray(plot.permute(1, 2, 0).numpy()).rotate(30, Image.BICUBIC, expand=True)
    result = count("maize", whole(torch.tensor(np.array(turned)).permute(2, 0, 1)))
    assert result.warnings == []
    assert result.count == pytest.approx(count("maize", whole(plot)).count, rel=0.08)


@pytest.mark.parametrize("degrees", [20, 45])
def test_trays_that_lie_at_an_angle_are_familiar(data, turned, degrees):
    for sample in read_dataset(data / "crops" / "trays").split("train")[::4]:
        assert count("seedlings", turned(sample.image, degrees)).warnings == []


def test_an_orchard_is_counted_with_an_interval_that_holds(data):
    metrics = evaluate_counter(bundled("trees"), read_dataset(data / "crops" / "citrus").split("test")[:1])
    assert (metrics["refused"], metrics["coverage"]) == (0, 1)
    assert metrics["f1"] > 0.75


def test_trees_in_finer_imagery_are_counted_with_an_interval_that_holds(data):
    samples = [replace(one, gsd_cm=10) for one in read_dataset(data / "crops" / "city-trees").split("test")]
    metrics = evaluate_counter(bundled("trees"), samples[:10])
    assert metrics["refused"] <= 1
    assert metrics["coverage"] >= 0.9


def test_an_assumed_resolution_widens_the_interval_to_hold_a_somewhat_coarser_tile(data):
    sample = max(read_dataset(data / "trees").split("test"), key=lambda one: len(one.centres))
    pixels = np.asarray(read_picture(sample.image).pixels[:3]).transpose(1, 2, 0)
    shrunk = torch.tensor(np.array(Image.fromarray(pixels).resize((192, 192), Image.LANCZOS)))
    assumed = count("trees", whole(shrunk.permute(2, 0, 1)))
    stated = count("trees", whole(shrunk.permute(2, 0, 1)), gsd_cm=60)
    assert assumed.interval[0] <= len(sample.centres) <= assumed.interval[1]
    assert stated.interval[1] < len(sample.centres)
    assert any("gsd_cm" in warning for warning in assumed.warnings)
    assert not any("gsd_cm" in warning for warning in stated.warnings)
