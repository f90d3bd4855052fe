"""The `cropglass` command. Its modules import heavy libraries inside their functions, so help is instant."""

from importlib import import_module
from importlib.util import find_spec

import typer

from cropglass.cli.failures import Explaining

app = typer.Typer(
    cls=Explaining,
    help="Count plants in drone imagery and diagnose leaf photos.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # Rich alone would double the time that help takes.
    pretty_exceptions_enable=False,
)
train = typer.Typer(help="Train a model on your own labels.", no_args_is_help=True)
app.add_typer(train, name="train")

for group, name, module, attribute in [
    (app, "serve", "serve", "serve"),
    (app, "count", "count", "count"),
    (app, "diagnose", "diagnose", "diagnose"),
    (app, "evaluate", "evaluate", "evaluate"),
    (app, "demo", "demo", "demo"),
    (app, "simulate", "demo", "simulate"),
    (app, "review", "review", "app"),
    (app, "models", "models", "app"),
    (train, "counter", "counter", "train"),
    (train, "diagnoser", "diagnoser", "train"),
]:
    if find_spec(f"{__name__}.{module}"):
        command = getattr(import_module(f"{__name__}.{module}"), attribute)
        if isinstance(command, typer.Typer):
            group.add_typer(command, name=name)
        else:
            group.command(name)(command)


def main() -> None:
    """Run the command line."""
    app(prog_name="cropglass")
