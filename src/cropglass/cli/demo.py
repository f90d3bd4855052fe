"""`cropglass demo` and `cropglass simulate`."""

from pathlib import Path
from typing import Annotated

import typer

Seed = Annotated[int, typer.Option(min=0, help="The same seed draws the same field.")]


def simulate(
    out: Annotated[Path, typer.Argument(help="The folder to write to.", file_okay=False)],
    plants: Annotated[int, typer.Option(min=5_000, max=20_000_000, help="Plants in flower.")] = 30_000,
    tiles: Annotated[
        int | None, typer.Option(min=1, help="Write this many labelled training tiles instead of a field.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Draw a simulated pineapple field whose every flower is known."""
    from cropglass.field.simulator import SimulatedField, write_training_set

    if tiles:
        write_training_set(out, tiles, seed)
        print(out)
    else:
        print(*SimulatedField(plants, seed).write(out), sep="\n")


def demo() -> None:
    """Count a simulated pineapple field and write its report."""
