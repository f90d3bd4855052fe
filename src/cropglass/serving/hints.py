"""What a caller probably meant by a route or an option that does not exist. Only failures come here."""

from collections.abc import Collection, Mapping
from difflib import SequenceMatcher, get_close_matches
from typing import Any

Paths = Mapping[str, Mapping[str, Any]]
"""An OpenAPI document's `paths`: for each route's template, the operation of each method."""

_ALIKE = 0.7
_MOST_SEGMENTS = 6  # More than any route has. It bounds the work that a long path can cause.


def likely_route(method: str, path: str, paths: Paths) -> str | None:
    """The route whose words are most like the path's, as in `POST /v1/count/{model}`."""
    given = _segments(path.lower())[:_MOST_SEGMENTS]
    template = max(paths, key=lambda template: _fit(given, _segments(template)))
    if _fit(given, _segments(template))[0] <= 0:
        return None
    methods = [name.upper() for name in paths[template]]
    return f"{method if method in methods else methods[0]} {template}"


def likely_option(name: str, options: Collection[str]) -> str | None:
    """The option whose name is most like this one."""
    return next(iter(get_close_matches(name.lower(), options, 1)), None)


def _segments(path: str) -> list[str]:
    """Those after the version, which all routes share and so tells none apart."""
    return [segment for segment in path.split("/v1/", 1)[-1].split("/") if segment]


def _fit(given: list[str], wanted: list[str]) -> tuple[float, int]:
    """A template gains by each of its words that the path has, and loses by the rest. Length breaks ties."""
    words = (word for word in wanted if not word.startswith("{"))
    ratios = (max((SequenceMatcher(None, g, word).ratio() for g in given), default=0) for word in words)
    return sum(ratio if ratio >= _ALIKE else -0.5 for ratio in ratios), -abs(len(given) - len(wanted))
