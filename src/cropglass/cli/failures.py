"""Turn the failures that a user can act on into a sentence and an exit status, with no traceback."""

from typing import Any

import typer
from typer.core import TyperGroup


class Explaining(TyperGroup):
    """A command group that explains foreseen failures. Any other exception is a bug, and keeps its trace."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (typer.Exit, BrokenPipeError):
            raise
        except Exception as error:
            message = explain(error)
            if message is None:
                raise
            typer.echo(f"Error: {message}", err=True)
            raise typer.Exit(1) from error


def explain(error: Exception) -> str | None:
    """Say what went wrong, or return None if the failure is not the user's to fix."""
    from pydantic import ValidationError

    from cropglass.errors import CropglassError
    from cropglass_client import ClientError

    if isinstance(error, CropglassError | ClientError):
        return str(error)
    if isinstance(error, ValidationError):
        return " ".join(f"{': '.join(map(str, (*fault['loc'], fault['msg'])))}." for fault in error.errors())
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return None
