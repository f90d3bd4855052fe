"""Measure a trained network on labelled images, to set its gain, thresholds, intervals and refusals."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

import numpy as np
import torch
from numpy.typing import NDArray

from cropglass.counting.design import Design
from cropglass.counting.judging.calibration import COVERAGE, USUAL, Calibration
from cropglass.counting.judging.measures import FAINT, Measures, allow_for_edges, weigh_peaks
from cropglass.counting.judging.zoom import in_doubt
from cropglass.counting.model.calibrated import CalibratedNet
from cropglass.counting.model.interface import Network
from cropglass.counting.peaks import find_peaks
from cropglass.counting.scanning import Maps, Scanner
from cropglass.counting.training.examples import Example
from cropglass.counting.training.familiarity import learn_familiarity
from cropglass.counting.training.photometry import blur
from cropglass.counting.training.recipe import Recipe
from cropglass.counting.training.tally import LEAST_IMAGES, Tally, balanced_rule

_FLOORS = (0.004, 0.01, 0.02, 0.04)
_MOST_BELOW_FLOOR = 0.025
_BLUR_SIGMAS = (1.0, 1.5, 2.5, 4.0)
_SPOILT = 0.1
_OTHER_SCALES = (0.5, 0.7, 1.4)
_SURELY_UNFAMILIAR = 2.0
_LEAST_ZOOM = 1.2
_CLARITY_MARGIN = 0.85
_QUALITY_IMAGES = 12
_FINE = 1 / 3
_FINE_IMAGES = 40


@torch.no_grad()
def calibrate(
    network: Network,
    design: Design,
    train: Sequence[Example],
    validation: Sequence[Example],
    foreign: Sequence[Example],
    device: torch.device,
    steps: int,
    recipe: Recipe,
    known: Sequence[torch.Tensor] | None = None,
) -> tuple[CalibratedNet, Calibration]:
    """Wrap a network for serving, with an effort in keeping with the `steps` that it was trained for.

    With too few validation images for an interval, training images help to set the gain and thresholds,
    unless they are a few squares, which the network knows by heart.
    """
    net = CalibratedNet(network, design).to(device).eval()
    fit_judge(net, design, train, foreign, steps, recipe, known)
    scanner = Scanner.plain(net, design, device)
    enough = len(validation) >= LEAST_IMAGES
    examples = [e.scaled(design.scale) for e in (validation if enough else [*validation, *_spread(train)])]
    maps = [_scan(scanner, example, device) for example in examples]

    net.floor = _highest_floor(maps, design)
    least = net.floor * design.kernel_peak
    maps = [found._replace(density=found.density * (found.density > least)) for found in maps]
    if recipe.few_squares:
        rule, errors = balanced_rule(maps[: len(validation)], validation, design), None
    else:
        tally = Tally(maps, examples, design)
        rule, errors = tally.choose(), tally.errors() if enough else None
    if errors:
        # Validation may cover one area, and so miss how areas differ. The training images bound that below.
        areas = [example.scaled(design.scale) for example in _spread(train, min(9 + steps // 20, 60))]
        across = Tally([_scan(scanner, example, device) for example in areas], areas, design).errors(rule)
        errors = errors.model_copy(update={"shared": max(errors.shared, across.shared if across else 0)})
    net.gain.fill_(rule.gain)

    maps += [_scan(scanner, example.scaled(design.scale), device) for example in _spread(train)]
    sharpness = np.nan_to_num([_sharpness(one) for one in maps], nan=1.0)
    net.usual_sharpness.fill_(np.median(sharpness))
    blurred_below = 0.9 * float(np.percentile(sharpness, 2) / np.median(sharpness))
    some = _spread(examples)
    counts = _counts([_scan(scanner, example, device) for example in some])
    grey_counts = _counts([_scan(scanner, _grey(example), device) for example in some])
    fine = [example for example in train if example.coarseness < _FINE]
    crisp_above, crisp_shortfall = _crisp_errors(scanner, fine, design, device)
    calibration = Calibration(
        floor=net.floor,
        needs_colour=bool(np.abs(grey_counts - counts).sum() > _SPOILT * counts.sum()),
        peak_threshold=rule.peak_threshold,
        peak_distance=rule.peak_distance,
        counts_peaks=rule.counts_peaks,
        errors=errors,
        unfamiliar_above=_novelty_limit(maps, design),
        clear_above=_least_clarity(maps, design),
        blurred_below=blurred_below,
        blur_errors=_blur_errors(scanner, some, counts, device, blurred_below),
        compression=median(example.compression for example in train),
        crisp_above=crisp_above,
        crisp_shortfall=crisp_shortfall,
    )
    errors_by_scale = scale_errors(scanner, some, design, calibration, device)
    return net, calibration.model_copy(update={"scale_errors": errors_by_scale})


def fit_judge(
    net: CalibratedNet,
    design: Design,
    train: Sequence[Example],
    foreign: Sequence[Example],
    steps: int,
    recipe: Recipe,
    known: Sequence[torch.Tensor] | None,
) -> None:
    """Teach a net's judge of scenes the sizes that its network has learnt."""
    torch.manual_seed(0)
    assert net.scenes
    most_zoom = max(recipe.most_zoom or design.architecture.method.most_zoom, _LEAST_ZOOM)
    learn_familiarity(net.scenes, train, foreign, known, design.scale, most_zoom, min(6 + steps // 15, 150))


def novelty_limit(
    net: CalibratedNet, design: Design, train: Sequence[Example], validation: Sequence[Example]
) -> float:
    """Measure `Calibration.unfamiliar_above` alone."""
    scanner = Scanner.plain(net, design, device := net.gain.device)
    examples = (example.scaled(design.scale) for example in [*validation, *_spread(train)])
    return _novelty_limit([_scan(scanner, example, device) for example in examples], design)


def _novelty_limit(maps: Sequence[Maps], design: Design) -> float:
    novelty = np.nan_to_num([_novelty(one, design) for one in maps], nan=1.0)
    return float(np.clip(1.15 * np.percentile(novelty, 90), USUAL, _SURELY_UNFAMILIAR))


def _spread(examples: Sequence[Example], most: int = _QUALITY_IMAGES) -> Sequence[Example]:
    return examples[:: math.ceil(len(examples) / most)]


def _scan(scanner: Scanner, example: Example, device: torch.device, sigma: float = 0.0) -> Maps:
    pixels = example.pixels[None].to(device)
    if sigma:
        width = torch.tensor([sigma], device=device)
        pixels = blur(pixels.float(), width, math.ceil(2.5 * sigma)).round().to(torch.uint8)
    return scanner.scan(pixels, None if example.valid is None else example.valid[None].to(device))


def _grey(example: Example) -> Example:
    pixels = example.pixels.clone()
    pixels[:3] = pixels[:3].float().mean(0).round()
    return replace(example, pixels=pixels)


def _counts(maps: Sequence[Maps]) -> NDArray:
    return np.array([float(found.density.sum()) for found in maps])


def _novelty(maps: Maps, design: Design) -> float:
    height, width = (side * design.cell for side in maps.density.shape[1:])
    return float(allow_for_edges(maps.median_quality()[:, 0], height, width).item())


def _sharpness(maps: Maps) -> float:
    return float(maps.median_quality()[0, 1])


def _least_clarity(maps: Sequence[Maps], design: Design) -> float:
    weighed = [weigh_peaks(find_peaks(one.scores, FAINT, design.cell)[0][:, 2]) for one in maps]
    clarities = [clarity for evidence, clarity in weighed if evidence >= 1]
    return round(_CLARITY_MARGIN * float(np.percentile(clarities, 10)), 3) if clarities else 0.0


def _highest_floor(maps: Sequence[Maps], design: Design) -> float:
    """A higher floor keeps bare ground cleaner, but a counter that hedges has real plants below it."""

    def above(floor: float) -> float:
        return sum(float(one.density[one.density > floor * design.kernel_peak].sum()) for one in maps)

    enough = (1 - _MOST_BELOW_FLOOR) * above(0)
    return max((floor for floor in _FLOORS if above(floor) >= enough), default=_FLOORS[0])


def _blur_errors(
    scanner: Scanner, examples: Sequence[Example], sharp: NDArray, device: torch.device, blurred_below: float
) -> list[tuple[float, float]]:
    """Blur images by steps, and record how far that moves their counts, relative to what is left."""
    table = [(blurred_below, 0.0)]
    for sigma in _BLUR_SIGMAS:
        maps = [_scan(scanner, example, device, sigma) for example in examples]
        counts = _counts(maps)
        sharpness = float(np.median(np.nan_to_num([_sharpness(found) for found in maps])))
        error = float(np.quantile(np.abs(sharp - counts) / (counts + 1), COVERAGE))
        if sharpness < table[-1][0]:
            table.append((sharpness, max(error, table[-1][1])))
    return table[::-1]


def scale_errors(
    scanner: Scanner,
    examples: Sequence[Example],
    design: Design,
    calibration: Calibration,
    device: torch.device,
) -> tuple[float, float]:
    """Resize images, and record how far that moves the counts of those that still raise no doubt."""

    def look(example: Example) -> Measures:
        maps = _scan(scanner, example, device)
        scores = find_peaks(maps.scores, FAINT, design.cell)[0][:, 2]
        plants = (scores >= calibration.peak_threshold) if calibration.counts_peaks else maps.density
        return Measures(float(plants.sum()), _novelty(maps, design), 1, 0, *weigh_peaks(scores))

    ratios = []
    for example in examples:
        usual = look(example).plants
        for seen in (look(example.scaled(scale)) for scale in _OTHER_SCALES):
            ratios.append(1 if in_doubt(calibration, seen) else (usual + 1) / (seen.plants + 1))
    least, most = np.quantile(ratios, [1 - COVERAGE, COVERAGE]).tolist()
    over, under = (round(factor, 2) if factor > 1 + _SPOILT else 1.0 for factor in (1 / least, most))
    return over, under


def _crisp_errors(
    scanner: Scanner, fine: Sequence[Example], design: Design, device: torch.device
) -> tuple[float | None, float]:
    """The sharpness that marks out much finer imagery, and how far counts fall short there."""
    if len(fine) < LEAST_IMAGES:
        return None, 0.0
    fine = _spread(fine, _FINE_IMAGES)
    maps = [_scan(scanner, example.scaled(design.scale), device) for example in fine]
    counts, labelled = _counts(maps), np.array([len(example.points) for example in fine])
    least = _CLARITY_MARGIN * float(np.nanpercentile([_sharpness(found) for found in maps], 10))
    return least, float(np.quantile((labelled - counts) / (counts + 1), COVERAGE))
