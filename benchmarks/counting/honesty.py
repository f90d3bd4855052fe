"""Every counter with every labelled set: how often a count is refused, and how often confidently wrong.

A count is confidently wrong if it is over 20% off and the truth lies outside its interval.
Run it from the repository's root, with DATA naming the sets' folder.
"""

import json
import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer

from cropglass.counting.bundled.plans import PLANS
from cropglass.counting.bundled.rejudging import rejudge
from cropglass.counting.counter import Counter
from cropglass.counting.few_shot.prior.crops import FOLDS
from cropglass.counting.training.splitting import split_samples
from cropglass.images import read_picture
from cropglass.labels import Sample, read_dataset
from cropglass.runtime import device_name
from cropglass.store import BUNDLED, StoredModel
from cropglass_client.schemas import CountOptions, CountResult

COUNTERS = ["maize", "seedlings", "oil-palm", "trees", "pineapple-sim"]
_MANIFESTS = Path("datasets")
_FAR_OFF = 0.2
_JUDGE_EFFORT = 510
Sets = dict[str, list[Sample]]


def pairing(counter: Counter, samples: Sequence[Sample], *, stated: bool) -> dict[str, float]:
    """Errors are of the images that were not refused."""
    counted: list[tuple[CountResult, int]] = []
    for sample in samples:
        options = CountOptions(density=False, gsd_cm=sample.gsd_cm if stated else None)
        [result] = counter.count([read_picture(sample.image)], [options])
        if isinstance(result, CountResult):
            counted.append((result, len(sample.centres)))
    covered = [bool(one.interval and one.interval[0] <= true <= one.interval[1]) for one, true in counted]
    far_off = [abs(one.count - true) > _FAR_OFF * true for one, true in counted]
    plants = max(1, sum(true for _, true in counted))
    return {
        "images": len(samples),
        "refused": len(samples) - len(counted),
        "confidently_wrong": sum(off and not inside for off, inside in zip(far_off, covered, strict=True)),
        "covered": sum(covered),
        "warned": sum(bool(one.warnings) for one, _ in counted),
        "mapd": round(100 * sum(abs(one.count - true) for one, true in counted) / plants, 1),
        "width": round(
            100 * sum(one.interval[1] - one.interval[0] for one, _ in counted if one.interval) / plants
        ),
    }


def rejudged(model: StoredModel, without: Sequence[str]) -> Counter:
    """The counter with a judge that knows nothing of these sets or sites."""
    with tempfile.TemporaryDirectory() as folder:
        return Counter(rejudge(model, _MANIFESTS, Path(folder), without, _JUDGE_EFFORT), "cpu", tuned=False)


def with_new_crops(model: StoredModel, sets: Sets) -> Iterator[tuple[Counter, Sets]]:
    """Each fold of sets but the counter's own, with a judge that never saw that fold."""
    own = {Path(part.manifest).name for part in PLANS[model.card.name].parts}
    for fold in FOLDS:
        names = [Path(name).name for name in fold if Path(name).name not in own]
        yield rejudged(model, names), {name: sets[name] for name in names if name in sets}


def with_new_sites(model: StoredModel, sets: Sets, sites: Sequence[str]) -> Iterator[tuple[Counter, Sets]]:
    """The images whose names hold each site's, with a judge that never saw that site."""
    samples = [sample for samples in sets.values() for sample in samples]
    for site in sites:
        yield rejudged(model, [site]), {site: [one for one in samples if site in one.image.name]}


def main(
    counters: Annotated[list[str] | None, typer.Argument(help="Bundled names, or counters' folders.")] = None,
    split: Literal["val", "test"] = "test",
    most: Annotated[int, typer.Option(help="Images of each set.")] = 1000,
    only: Annotated[list[str] | None, typer.Option(help="Sets to score. Default: all.")] = None,
    stated: Annotated[bool, typer.Option(help="State the resolution that a set's manifest knows.")] = False,
    unseen: Annotated[bool, typer.Option(help="Refit each judge without the sets that it is shown.")] = False,
    site: Annotated[list[str] | None, typer.Option(help="Or without a city, and show it that.")] = None,
) -> None:
    """Print a line of JSON for each pairing, and one for them all."""
    paths = [_MANIFESTS / f"{name}.yaml" for name in ("maize", "trees", "oil-palm")]
    sets = {}
    for path in [*paths, *sorted(_MANIFESTS.glob("crops/*.yaml"))]:
        if not only or path.stem in only:
            dataset = read_dataset(path)
            samples = dataset.split("test") if split == "test" else split_samples(dataset)[1]
            sets[path.stem] = samples[:: math.ceil(len(samples) / most)]
    totals = dict.fromkeys(("images", "refused", "confidently_wrong"), 0.0)
    for name in counters or (PLANS if unseen else COUNTERS):
        model = StoredModel.open(BUNDLED / name)
        trials: Iterable[tuple[Counter, Sets]]
        if unseen or site:
            trials = with_new_sites(model, sets, site) if site else with_new_crops(model, sets)
        else:
            trials = [(Counter(model, device_name()), sets)]
        for counter, shown in trials:
            for set_name, samples in shown.items():
                row = pairing(counter, samples, stated=stated)
                print(json.dumps({"counter": counter.card.name, "set": set_name, **row}), flush=True)
                totals = {key: total + row[key] for key, total in totals.items()}
    print(json.dumps(totals))


if __name__ == "__main__":
    typer.run(main)
