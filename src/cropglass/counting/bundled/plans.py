"""What each bundled counter learns from, and how."""

from dataclasses import dataclass
from typing import Literal

from cropglass.counting.architectures import NetworkName
from cropglass.counting.design import Design
from cropglass.counting.training.recipe import Recipe


@dataclass(frozen=True)
class Part:
    """One labelled set, by its manifest's name."""

    manifest: str
    gaps: bool = False
    """Whether its labels miss plants, which an earlier counter then marks."""
    use: Literal["learnt", "rehearsed", "familiar"] = "learnt"
    """The earlier counter knows a rehearsed set, and is its teacher. A familiar one is only for the judge."""
    weight: float = 1.0
    """How many times the share that its area would give it."""
    crowded: int = 0
    """How many copies are also learnt with seedlings added beside others, and rows brought together."""


@dataclass(frozen=True)
class Plan:
    summary: str
    release: int
    """Counts the plan's changes. The counter's version is this many thousands."""
    parts: tuple[Part, ...]
    design: Design
    recipe: Recipe
    """For a CPU, and a start from the last version or its teaching."""
    gsd_cm: float | None = None
    unfamiliar_factor: float = 1.0
    """As in `Calibration`. It comes from the validation images of each part, learnt `--without` in turn."""


def _design(network: NetworkName, scale: float, sigma: float, match_radius: float, looks: int = 1) -> Design:
    return Design(
        network=network,
        bands=3,
        scale=scale,
        sigma=sigma,
        match_radius=match_radius,
        scenes=True,
        looks=looks,
    )


PLANS = {
    "maize": Plan(
        "Maize seedlings on bare soil, in RGB drone images.",
        3,
        (Part("maize", crowded=4),),
        _design("rapid", 1, 7.1, 18),
        Recipe(steps=40_000, batch=8, crop=128, most_zoom=1.3),
    ),
    "seedlings": Plan(
        "Seedlings from above: maize, a broadleaf crop in residue, and nursery trays.",
        3,
        (Part("crops/seedlings"), Part("maize", crowded=1), Part("crops/trays")),
        _design("deep", 1.25, 4.5, 12, looks=3),
        Recipe(steps=5000, batch=8, crop=128, learning_rate=3e-3, most_zoom=1.8),
        unfamiliar_factor=3.0,
    ),
    "oil-palm": Plan(
        "Mature oil palms, in true-colour or false-colour drone imagery.",
        2,
        (Part("oil-palm", gaps=True), Part("crops/oil-palm-rgb")),
        _design("lean", 0.5, 5, 12),
        Recipe(steps=822, batch=8, crop=128, learning_rate=3e-3, most_zoom=1.6),
        gsd_cm=17.232,
    ),
    "trees": Plan(
        "Trees in towns and orchards, in RGB imagery from 10 to 60 cm.",
        3,
        (
            Part("trees", use="rehearsed"),
            Part("crops/city-trees", use="familiar"),
            Part("crops/citrus", weight=3),
        ),
        _design("wide", 2, 5.2, 20),
        Recipe(steps=2400, batch=5, crop=160, learning_rate=6e-5, keeps_statistics=True),
        gsd_cm=60.021,
    ),
}
