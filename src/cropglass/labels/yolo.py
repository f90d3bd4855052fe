"""YOLO: a text file for each image, with a box or a polygon on each line, in shares of the image's size."""

import os
from pathlib import Path
from typing import Any

from cropglass.errors import InvalidInput
from cropglass.labels.dataset import LabelledBox, Sample
from cropglass.labels.documents import load_yaml
from cropglass.labels.faults import reading
from cropglass.labels.folder import Folder, fold, is_image
from cropglass.labels.shapes import Frame, bounds, number

NAME_LISTS = {"classes.txt", "obj.names", "classes.names", "_darknet.labels"}


def read_yolo(folder: Folder) -> list[tuple[Path, Sample]]:
    """Each label file with its sample."""
    texts = {fold(str(file)): file for file in folder.files if file.suffix.lower() == ".txt"}
    pairs = []
    for image in filter(is_image, folder.files):
        if file := next((texts[key] for key in map(fold, _label_paths(image)) if key in texts), None):
            pairs.append((file, image))
    if not pairs:
        return []
    names = _class_names(folder)
    return [(file, Sample(image, boxes=_boxes(file, image, folder, names))) for file, image in pairs]


def _label_paths(image: Path) -> list[str]:
    """Under `labels` in place of the innermost `images`, or beside the image."""
    beside = str(image.with_suffix(".txt"))
    head, found, tail = fold(beside).rpartition(f"{os.sep}images{os.sep}")
    return [os.sep.join([head, "labels", tail]), beside] if found else [beside]  # noqa: PTH118


def _class_names(folder: Folder) -> dict[str, str] | None:
    for file in folder.files:
        with reading(file):
            names: Any = None
            if file.suffix.lower() in {".yaml", ".yml"} and isinstance(document := load_yaml(file), dict):
                names = document.get("names")
            elif file.name.lower() in NAME_LISTS:
                names = file.read_text(encoding="utf-8-sig").strip().splitlines()
            if isinstance(names, list):
                names = dict(enumerate(names))
            if isinstance(names, dict):
                return {str(index): str(name).strip() for index, name in names.items()}
    return None


def _boxes(file: Path, image: Path, folder: Folder, names: dict[str, str] | None) -> tuple[LabelledBox, ...]:
    with reading(file):
        frame = folder.frame(image)
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    boxes = []
    for line, text in enumerate(lines, 1):
        if words := text.split():
            with reading(file, line):
                boxes.append(_box(words, frame, names))
    return tuple(boxes)


def _box(words: list[str], frame: Frame, names: dict[str, str] | None) -> LabelledBox:
    index = f"{number(words[0], 'the class'):g}"
    shares = [number(word) for word in words[1:]]
    if not index.isdigit() or (names is not None and index not in names):
        raise InvalidInput(
            f"there is no class {index}.", "Classes count from 0, in the order of their names."
        )
    if len(shares) == 4:
        x, y, width, height = shares
        x0, y0, x1, y1 = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    elif len(shares) >= 6 and len(shares) % 2 == 0:
        x0, y0, x1, y1 = bounds(shares)
    else:
        raise InvalidInput(
            f"{len(shares)} numbers follow the class.",
            "Give centre x, centre y, width and height, or a polygon.",
        )
    if max(shares) > 1.5:
        raise InvalidInput(f"{max(shares):g} is not between 0 and 1.", "Divide pixels by the image's size.")
    xyxy = (x0 * frame.width, y0 * frame.height, x1 * frame.width, y1 * frame.height)
    return LabelledBox(frame.box(xyxy), names[index] if names else f"class {index}")
