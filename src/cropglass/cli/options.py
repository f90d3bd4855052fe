"""Options that several commands share."""

from typing import Annotated, Literal

import typer

Device = Annotated[
    Literal["auto", "cpu", "cuda"],
    typer.Option(envvar="CROPGLASS_DEVICE", help="Where to compute. auto takes a GPU if there is one."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, one object per line.")]
