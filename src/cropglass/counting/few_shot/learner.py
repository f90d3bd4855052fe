"""From marked squares to a fit, with each piece also counted by a fit without it."""

import functools
import hashlib
import math
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from cropglass.counting.design import PATCH
from cropglass.counting.few_shot.adapting import adapt
from cropglass.counting.few_shot.practice import Practice
from cropglass.counting.few_shot.squares import VIEWS, Piece, cut_pieces, gaps, within
from cropglass.counting.judging.measures import weigh_peaks
from cropglass.counting.model import ridge
from cropglass.counting.model.few_shot import (
    CELL,
    PLANT,
    SCENES,
    SIGMA,
    TOKEN,
    WINDOW,
    Decoder,
    Features,
    Reader,
    Sketch,
)
from cropglass.counting.peaks import balanced_threshold, find_peaks, thin
from cropglass.counting.scanning import Span, plan_spans
from cropglass.counting.training.examples import Example
from cropglass.runtime import Device
from cropglass.weights import load_weights

PRIOR = Path(__file__).with_name("prior") / "weights.safetensors"
PEAK_DISTANCE = 15.0

_CACHED_TOKENS = 60_000
_FOLDS = 8
_LOWEST_PEAK = 0.05
_THRESHOLDS = 0.15, 0.75


class Found(NamedTuple):
    """What a fit sees in an image."""

    peaks: NDArray
    """[N, 3]: x, y and score of each local maximum, the weak ones included."""
    density: float
    """The sum of the decoder's density map."""
    novelty: float = 0.0
    """The mean distance of its patches from the marked ones."""


@dataclass(frozen=True)
class Fit:
    """What the clicks taught."""

    scale: float
    weights: list[Tensor]
    decoder: Decoder
    threshold: float
    clarity: float
    """Of its peaks, in sketches by fits that lacked their clicks."""
    scenes: Tensor
    usual_distance: float
    """From the patches of a piece to the nearest of the other pieces'."""
    pieces: list[Piece]
    held_out: list[Found]
    """Each piece as a fit without it sees it, through the prior: the adapted decoder has seen every click."""
    held_out_threshold: float

    @property
    def match_radius(self) -> float:
        """Half a plant, or half the way to the next where they overlap."""
        apart = gaps([piece.example for piece in self.pieces])
        return round(float(np.clip(np.median(apart) if len(apart) else PLANT, 0.6 * PLANT, PLANT)) / 2, 1)

    def plants(self, found: Found) -> NDArray:
        return found.peaks[found.peaks[:, 2] >= self.threshold]


class Learner:
    """Remembers the features of what it has read, so a refit costs little more than its new squares."""

    def __init__(self, device: Device = "cpu", prior: Path = PRIOR) -> None:
        self._device = torch.device(device)
        self.reader, self._prior = Reader().to(self._device), Decoder().to(self._device)
        self._prior.load_state_dict(load_weights(prior))
        self._cache: OrderedDict[bytes, Features] = OrderedDict()

    @torch.no_grad()
    def fit(
        self,
        examples: Sequence[Example],
        scale: float,
        most_tokens: int,
        *,
        most_views: int = len(VIEWS),
        adapts: bool = True,
        deadline: float = math.inf,
        progress: Callable[[float], None] = lambda _: None,
    ) -> Fit:
        """Fit as many views of the examples as `most_tokens` allows, and begin none after the `deadline`."""
        pieces, tokens = cut_pieces(examples, scale, most_tokens)
        views = VIEWS[: max(1, min(most_views, most_tokens // tokens))]
        # Dealt out from the fullest, so that no fold holds all the plants.
        ranks = np.argsort([-len(piece.clicks) for piece in pieces], kind="stable").argsort()
        folds = (ranks % _FOLDS).tolist()
        seen, sums = [], dict[int, list[ridge.Sums]]()
        for view in views:
            for piece, fold in zip(pieces, folds, strict=True):
                example = view.of(piece.example)
                seen.append((example, features := self._read(example), fold))
                own = features.sums(*self._clicks(example))
                sums[fold] = _added(sums[fold], own) if fold in sums else own
                progress(len(seen) / (len(views) * len(pieces)))
            if time.monotonic() > deadline:
                views = views[: len(seen) // len(pieces)]
                break
        total = functools.reduce(_added, sums.values())
        without = {fold: list(map(ridge.solve, _added(total, own, -1))) for fold, own in sums.items()}
        sketched = [(example, features.sketch(without[fold])) for example, features, fold in seen]
        decoder = self._prior
        found = held_out = [self._find(decoder, *one) for one in sketched]
        if adapts:
            decoder = adapt(decoder, [Practice(sketch, *self._clicks(one)) for one, sketch in sketched])
            found = [self._find(decoder, *one) for one in sketched]
        clicks = len(views) * sum(len(piece.clicks) for piece in pieces)
        patches = [(self._patches(example, features), fold) for example, features, fold in seen]
        scenes = _spread([own for own, _ in patches])
        apart = [
            _distances(own, _spread(others))
            for own, fold in patches[: len(pieces)]
            if (others := [theirs for theirs, other in patches if other != fold and len(theirs)])
        ]
        return Fit(
            scale=scale,
            weights=list(map(ridge.solve, total)),
            decoder=decoder,
            threshold=_threshold(found, clicks),
            clarity=weigh_peaks(np.concatenate([one.peaks[:, 2] for one in found]))[1],
            scenes=scenes,
            usual_distance=float(torch.cat(apart).median()) if apart else 1.0,
            pieces=pieces,
            held_out=held_out[: len(pieces)],
            held_out_threshold=_threshold(held_out, clicks),
        )

    @torch.no_grad()
    def find(self, fit: Fit, example: Example) -> Found:
        """Look for plants in an image. Positions are in its own pixels."""
        scaled = example.scaled(fit.scale)
        features = self._read(scaled)
        found = self._find(fit.decoder, scaled, features.sketch(fit.weights))
        novelty = _distances(self._patches(scaled, features), fit.scenes).mean()
        return Found(found.peaks / (fit.scale, fit.scale, 1), found.density, float(novelty))

    def _read(self, example: Example) -> Features:
        pixels = _padded(example.pixels[:3])
        key = hashlib.sha1(pixels.contiguous().numpy().data).digest() + bytes(str(pixels.shape), "ascii")
        if key not in self._cache:
            images = pixels[None].to(self._device) / 255
            self._cache[key] = self.reader(images, self._tokens(images))
        self._cache.move_to_end(key)
        while sum(features.coarse[0, 0, 0].numel() for features in self._cache.values()) > _CACHED_TOKENS:
            self._cache.popitem(last=False)
        return self._cache[key]

    def _tokens(self, images: Tensor) -> Tensor:
        """Attention costs the square of a window's area, so a large image is read in overlapping ones."""

        def core(y: Span, x: Span) -> Tensor:
            tokens = self.reader.tokens(images[..., y.start : y.stop, x.start : x.stop])
            rows, columns = (
                slice((s.core_start - s.start) // TOKEN, (s.core_stop - s.start) // TOKEN) for s in (y, x)
            )
            return tokens[..., rows, columns]

        down, across = (plan_spans(side, WINDOW, PATCH, fixed=False) for side in images.shape[2:])
        return torch.cat([torch.cat([core(y, x) for x in across], dim=-1) for y in down], dim=-2)

    def _marked(self, example: Example) -> Tensor:
        valid = torch.ones_like(example.pixels[0]) if example.valid is None else example.valid
        return _padded(valid[None].float()).to(self._device)

    def _clicks(self, example: Example) -> tuple[Tensor, Tensor]:
        points = torch.tensor(example.points, dtype=torch.float32, device=self._device)
        return points[None], self._marked(example)

    def _patches(self, example: Example, features: Features) -> Tensor:
        return features.scenery()[0, :, F.max_pool2d(self._marked(example), PATCH)[0] > 0].T

    def _find(self, decoder: Decoder, example: Example, sketch: Sketch) -> Found:
        density, centres = decoder(sketch)
        marked = F.avg_pool2d(self._marked(example), CELL)
        [peaks] = find_peaks(centres.sigmoid().cpu().numpy(), _LOWEST_PEAK, CELL)
        peaks = within(example, thin(peaks, PEAK_DISTANCE))
        return Found(peaks, float((density * marked).sum()) / (2 * math.pi * (SIGMA / CELL) ** 2))


def _spread(patches: list[Tensor]) -> Tensor:
    joined = torch.cat(patches)
    return joined[torch.linspace(0, len(joined) - 1, SCENES).long()]


def _distances(patches: Tensor, scenes: Tensor) -> Tensor:
    return 1 - (patches @ scenes.T).amax(1)


def _padded(planes: Tensor) -> Tensor:
    return F.pad(planes, (0, -planes.shape[2] % PATCH, 0, -planes.shape[1] % PATCH))


def _added(sums: list[ridge.Sums], others: list[ridge.Sums], sign: int = 1) -> list[ridge.Sums]:
    return [ours.plus(theirs, sign) for ours, theirs in zip(sums, others, strict=True)]


def _threshold(found: Sequence[Found], clicks: int) -> float:
    """The score at which held-out squares have as many peaks as clicks."""
    balanced = balanced_threshold(np.concatenate([one.peaks[:, 2] for one in found]), clicks)
    return round(float(np.clip(balanced, *_THRESHOLDS)), 3)
