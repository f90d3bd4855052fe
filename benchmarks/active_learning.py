"""The paper's Figure 8: error against labels spent, for each way of picking the next tiles.

    python -m benchmarks.active_learning run data/trees --seed 0 --out results/    (and seeds 1 and 2)
    python -m benchmarks.active_learning report results/

The training split is the unlabelled pool, and its labels play the reviewer. Every picker starts from the same
random tiles and the same counter; each round it adds tiles and trains on for the same number of steps.
"""

import json
import random
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer

from cropglass.counting.counter import Counter
from cropglass.counting.design import Design
from cropglass.counting.evaluation import evaluate_counter
from cropglass.counting.recipe import Recipe
from cropglass.counting.splitting import split_samples
from cropglass.counting.training import train_counter
from cropglass.errors import CropglassError
from cropglass.images import read_picture
from cropglass.labels import Dataset, Sample, read_dataset
from cropglass.review.pickers import PICKERS
from cropglass.runtime import choose_device
from cropglass.store import StoredModel
from cropglass_client.schemas import CountOptions

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

Row = dict[str, Any]


@dataclass(frozen=True)
class Arm:
    """The tiles that one picker has had labelled, and the counter that they gave."""

    labelled: tuple[int, ...]
    model: StoredModel


class Experiment:
    """One seed's runs on one data set."""

    def __init__(self, dataset: Dataset, recipe: Recipe, device: torch.device, scratch: Path) -> None:
        self.pool, self.validation = split_samples(dataset)
        self.test = dataset.split("test")
        self.pictures = [read_picture(sample.image) for sample in self.pool]
        self.recipe, self.device, self.scratch = recipe, device, scratch

    def rows(self, budgets: Sequence[int], pickers: Sequence[str]) -> Iterator[Row]:
        """Round by round, so that a run that is cut short still compares the pickers."""
        first = self._train(random.Random(self.recipe.seed).sample(range(len(self.pool)), budgets[0]), None)
        # The kernel and the scale stay as they are, so that only the choice of tiles differs.
        design = Design.of(first.model.card)
        self.recipe = replace(self.recipe, scale=design.scale, sigma=design.sigma)
        start = self._measure(first)
        yield from ({"picker": picker, **start} for picker in pickers)
        arms = dict.fromkeys(pickers, first)
        for budget in budgets[1:]:
            for picker, arm in arms.items():
                ranked = self._rank(arm, picker)
                arms[picker] = self._train([*arm.labelled, *ranked][:budget], arm.model)
                yield {"picker": picker, **self._measure(arms[picker])}

    def _train(self, labelled: Sequence[int], start: StoredModel | None) -> Arm:
        samples: list[Sample] = [*(self.pool[index] for index in labelled), *self.validation]
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        model = train_counter(
            Dataset(samples), "figure", folder, recipe=self.recipe, start_from=start, device=self.device
        )
        return Arm(tuple(labelled), model)

    def _rank(self, arm: Arm, picker: str) -> list[int]:
        left = [index for index in range(len(self.pool)) if index not in arm.labelled]
        options = [CountOptions(density=False, force=True)] * len(left)
        results = Counter(arm.model, self.device, tuned=False).count(
            [self.pictures[i] for i in left], options
        )
        scores = {}
        for index, result in zip(left, results, strict=True):
            if isinstance(result, CropglassError):
                raise result
            scores[index] = PICKERS[picker](result)
        return sorted(left, key=scores.__getitem__, reverse=True)

    def _measure(self, arm: Arm) -> Row:
        return {
            "seed": self.recipe.seed,
            "tiles": len(arm.labelled),
            "points": sum(len(self.pool[index].centres) for index in arm.labelled),
            "val": arm.model.card.metrics["val"],
            "test": evaluate_counter(Counter(arm.model, self.device, tuned=False), self.test),
        }


@app.command()
def run(
    data: Path,
    out: Annotated[Path, typer.Option(help="Folder for seed-N.jsonl.")],
    seed: int = 0,
    steps: Annotated[int, typer.Option(help="Training steps in each round.")] = 300,
    budgets: Annotated[str, typer.Option(help="Labelled tiles after each round.")] = "10,20,30,50,80",
    pickers: str = ",".join(PICKERS),
    device: str = "auto",
) -> None:
    """Run one seed, writing each result as it comes."""
    out.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as scratch,
        (out / f"seed-{seed}.jsonl").open("w", buffering=1) as file,
    ):
        experiment = Experiment(
            read_dataset(data), Recipe(steps=steps, seed=seed), choose_device(device), Path(scratch)
        )
        for row in experiment.rows([int(budget) for budget in budgets.split(",")], pickers.split(",")):
            print(json.dumps(row), file=file)
            print(
                f"{row['picker']:>9}, {row['tiles']:>3} tiles: validation MAE {row['val']['mae']:.2f}",
                flush=True,
            )


@app.command()
def report(results: Path) -> None:
    """Print the table and draw active-learning.png, from the rounds that every seed and picker finished."""
    rows = [
        json.loads(line)
        for file in sorted(results.glob("seed-*.jsonl"))
        for line in file.read_text().splitlines()
    ]
    rounds: dict[int, list[Row]] = defaultdict(list)
    for row in rows:
        rounds[row["tiles"]].append(row)
    budgets = sorted(tiles for tiles, found in rounds.items() if len(found) == len(rounds[min(rounds)]))
    pickers = list(dict.fromkeys(row["picker"] for row in rows))

    def table(picker: str, *keys: str) -> np.ndarray:
        """[seeds, budgets] of one figure."""
        values = [[row for row in rounds[tiles] if row["picker"] == picker] for tiles in budgets]
        for key in keys:
            values = [[value[key] for value in column] for column in values]
        return np.array(values).T

    print(f"Means over seeds and over the rounds at {budgets[1:]} tiles, with the range of the seeds.\n")
    print("| Picker | Validation MAE | Test MAE | Test F1 | Points labelled in all |\n|---|---|---|---|---|")
    for picker in pickers:
        cells = []
        for keys, digits in ((("val", "mae"), 2), (("test", "mae"), 2), (("test", "f1"), 3)):
            seeds = table(picker, *keys)[:, 1:].mean(axis=1)
            cells.append(f"{seeds.mean():.{digits}f} ({seeds.min():.{digits}f} to {seeds.max():.{digits}f})")
        print(f"| `{picker}` | {' | '.join(cells)} | {table(picker, 'points')[:, -1].mean():,.0f} |")

    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.4), layout="constrained")
    panels = [("val", "tiles"), ("test", "tiles"), ("test", "points")]
    for axes, (split, spent) in zip(figure.subplots(1, 3), panels, strict=True):
        for picker in pickers:
            x, errors = table(picker, spent).mean(axis=0), table(picker, split, "mae")
            axes.plot(x, errors.mean(axis=0), "o-", markersize=4, label=picker)
            axes.fill_between(x, errors.min(axis=0), errors.max(axis=0), alpha=0.12)
        axes.set(xlabel=f"{spent} labelled", ylabel=f"{'validation' if split == 'val' else split} MAE")
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False)
    figure.savefig(results / "active-learning.png", dpi=100)


if __name__ == "__main__":
    app()
