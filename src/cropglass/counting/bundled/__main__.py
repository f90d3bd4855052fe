"""Make the bundled counters. Run it from the repository's root, with DATA naming the sets' folder."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from cropglass.counting.bundled.known import write_known_scenes
from cropglass.counting.bundled.making import finish, gather, learn
from cropglass.counting.bundled.plans import PLANS
from cropglass.counting.bundled.rejudging import rejudge
from cropglass.counting.counter import Counter
from cropglass.counting.evaluation import evaluate_counter
from cropglass.counting.training.train import write_card
from cropglass.labels import read_dataset
from cropglass.runtime import choose_device
from cropglass.store import StoredModel

app = typer.Typer(help=__doc__, add_completion=False)
_MANIFESTS = Path("datasets")


@app.command()
def scenes() -> None:
    """Describe every set's scenes, in the package's own file."""
    write_known_scenes(_MANIFESTS)


@app.command()
def counter(
    name: str,
    out: Path,
    start: Annotated[
        Path | None, typer.Option("--from", help="A counter's folder. With another network, it teaches.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="In place of the plan's.")] = None,
    without: Annotated[list[str] | None, typer.Option(help="A set or a city to know nothing of.")] = None,
) -> None:
    """Learn and calibrate one counter. The one to start from also marks the plants that labels miss."""
    plan, device = PLANS[name], choose_device()
    plan = replace(plan, recipe=replace(plan.recipe, steps=steps or plan.recipe.steps))
    if not start and any(part.gaps or part.use == "rehearsed" for part in plan.parts):
        raise typer.BadParameter(f"{name} learns from an earlier counter's answers.", param_hint="--from")
    earlier = StoredModel.open(start) if start else None
    lessons = gather(plan, _MANIFESTS, Counter(earlier, device) if earlier else None, without or ())
    out.mkdir(parents=True, exist_ok=True)
    network, spent = learn(plan, earlier, lessons, device, checkpoint := out / "run.checkpoint")
    checkpoint.unlink()
    training = {
        "steps": spent.steps,
        "seconds": round(spent.seconds),
        "seed": plan.recipe.seed,
        "device": device.type,
        "from": earlier and f"{earlier.card.name} version {earlier.card.version}",
    }
    finish(name, plan, network, lessons, training, out, device)


@app.command()
def judge(start: Path, out: Path) -> None:
    """Copy a counter with a judge that is learnt anew, as after the known scenes change."""
    rejudge(StoredModel.open(start), _MANIFESTS, out)


@app.command()
def score(folder: Path) -> None:
    """Put a finished counter's test figures on its card: `test` for its first set, and the others by name."""
    model = StoredModel.open(folder)
    tuned = Counter(model, choose_device())
    for index, part in enumerate(PLANS[model.card.name].parts):
        samples = read_dataset(_MANIFESTS / f"{part.manifest}.yaml").split("test")
        key = f"test {Path(part.manifest).name}" if index else "test"
        model.card.metrics[key] = evaluate_counter(tuned, samples)
    write_card(model)


if __name__ == "__main__":
    app()
