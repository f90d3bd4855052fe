"""An evaluation for the eye: every image's count, the paper's Figure 7, and the images counted worst."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from cropglass.counting.evaluation import Scored
from cropglass.images import decode_rgb

_WORST = 6
_INCHES = 12


def write_figures(scored: Sequence[Scored], out: Path) -> None:
    """Write counts.json, predicted-against-true.png and worst-1.png onwards."""
    out.mkdir(parents=True, exist_ok=True)
    rows = [
        {"image": str(one.sample.image), "labelled": one.labelled}
        | one.result.model_dump(include={"count", "interval", "count_diff", "warnings"})
        for one in scored
    ]
    (out / "counts.json").write_text(json.dumps(rows, indent=1), encoding="utf-8")
    _scatter(scored).savefig(out / "predicted-against-true.png", dpi=120)
    worst = sorted(scored, key=lambda one: -abs(one.result.count - one.labelled))[:_WORST]
    for rank, one in enumerate(worst, start=1):
        _marked(one).savefig(out / f"worst-{rank}.png", dpi=150, bbox_inches="tight")


def _scatter(scored: Sequence[Scored]) -> Figure:
    true, predicted = np.array([(one.labelled, one.result.count) for one in scored]).T
    low, high = np.array([one.result.interval or (one.result.count,) * 2 for one in scored]).T
    figure = Figure(figsize=(5.5, 5.5), layout="constrained")
    axes = figure.subplots()
    axes.axline((true.mean(), true.mean()), slope=1, color="black", linewidth=0.8)
    axes.errorbar(
        true, predicted, (predicted - low, high - predicted), fmt="o", markersize=4, ecolor="silver"
    )
    axes.set(xlabel="Labelled plants", ylabel="Count, with its 90% interval", title=scored[0].result.model)
    axes.set_aspect("equal", adjustable="datalim")
    return figure


def _marked(one: Scored) -> Figure:
    result = one.result
    longest = max(result.width, result.height)
    figure = Figure(figsize=(_INCHES * result.width / longest, _INCHES * result.height / longest + 1))
    axes = figure.subplots()
    axes.imshow(decode_rgb(one.sample.image.read_bytes()), extent=(0, result.width, result.height, 0))
    labels, peaks = np.reshape(one.sample.centres, (-1, 2)), np.reshape(result.peaks, (-1, 3))
    axes.scatter(
        labels[:, 0], labels[:, 1], s=45, facecolors="none", edgecolors="cyan", linewidths=0.8, label="label"
    )
    axes.scatter(peaks[:, 0], peaks[:, 1], s=6, color="yellow", label="peak")
    title = f"{one.sample.image.name}: counted {result.count:.1f}, labelled {one.labelled}"
    axes.set_title(title, loc="left", parse_math=False)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, facecolor="grey")
    axes.set_axis_off()
    return figure
