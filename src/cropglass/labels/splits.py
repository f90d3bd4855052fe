"""The split that a word, a file name or a folder stands for."""

import re
from pathlib import PurePath

from cropglass.errors import InvalidInput
from cropglass.labels.dataset import Split

SPLITS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def parse_split(text: str | None) -> Split | None:
    """The split that a column or attribute states. Blank means none."""
    word = (text or "").strip().lower()
    if word and word not in SPLITS:
        raise InvalidInput(f"{text!r} is not a split.", "Use train, val or test, or leave it empty.")
    return SPLITS.get(word)


def split_of(path: PurePath) -> Split | None:
    """The split named by the innermost part of a path that names one, as `instances_val2017.json` does."""
    for part in reversed(path.parts):
        named = {SPLITS[word] for word in re.findall("[a-z]+", part.lower()) if word in SPLITS}
        if len(named) == 1:
            return named.pop()
    return None
