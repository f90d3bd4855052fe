"""Faults in label files, reported with the place where they stand."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from cropglass.errors import InvalidInput


class BadLabel(InvalidInput):
    """A fault whose message already names its file."""


@contextmanager
def reading(file: Path, place: int | str | None = None) -> Iterator[None]:
    """Name the file, and the line number or entry, in any fault met inside. The innermost use wins."""
    where = str(file) if place is None else f"{file}, {'line ' if isinstance(place, int) else ''}{place}"
    try:
        yield
    except BadLabel:
        raise
    except InvalidInput as error:
        raise BadLabel(f"{where}: {error.detail}", error.remedy) from error
    except ValidationError as error:
        first = error.errors()[0]
        entry = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in first["loc"])
        raise BadLabel(f"{where}{', ' if entry else ''}{entry.lstrip('.')}: {first['msg']}.") from error
    except UnicodeError as error:
        raise BadLabel(f"{where}: this is not UTF-8 text.", "Save it again as UTF-8.") from error
    except OSError as error:
        raise BadLabel(f"{where}: {error.strerror or error}.") from error
