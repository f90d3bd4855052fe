"""Tables with a row for each plant: `image,x,y`, or a box's corners in place of x and y."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from cropglass.errors import InvalidInput
from cropglass.labels.dataset import LabelledBox, Sample, Split
from cropglass.labels.faults import reading
from cropglass.labels.folder import Folder
from cropglass.labels.shapes import Point, number
from cropglass.labels.splits import parse_split

POINT = ("x", "y")
CORNERS = ("xmin", "ymin", "xmax", "ymax")
SPELLINGS = {
    "image": "(image|img|file|tile|photo)(name|path|file|filename)?|path",
    "x": "(centre|center|c|pixel|point)?x(centre|center|px|pixels?|coord)?",
    "y": "(centre|center|c|pixel|point)?y(centre|center|px|pixels?|coord)?",
    "label": "label|class|classname",
    **{name: name for name in (*CORNERS, "split")},
}
TITLE_LINES = 20


def read_table(file: Path, folder: Folder) -> list[Sample] | None:
    """The samples in a table, or None if it has no header of labels."""
    with file.open(encoding="utf-8-sig", newline="") as text:
        lines = list(text)
    header = _find_header(lines)
    if header is None:
        return None
    images: dict[str, Path] = {}
    splits: dict[Path, Split | None] = {}
    points: dict[Path, list[Point]] = defaultdict(list)
    boxes: dict[Path, list[LabelledBox]] = defaultdict(list)
    for line, row in _rows(file, lines, *header):
        with reading(file, line):
            name = row["image"]
            if not name:
                raise InvalidInput("the image's name is missing.")
            image = images[name] = images.get(name) or folder.image(name, file)
            split = parse_split(row.get("split"))
            if splits.setdefault(image, split) != split:
                raise InvalidInput(f"{name} is in another split on an earlier line.")
            frame = folder.frame(image)
            if any(row.get(column) for column in CORNERS):
                x0, y0, x1, y1 = (_coordinate(row, column) for column in CORNERS)
                boxes[image].append(LabelledBox(frame.box((x0, y0, x1, y1)), row.get("label") or "plant"))
            elif any(row.get(column) for column in POINT):
                points[image].append(frame.point(_coordinate(row, "x"), _coordinate(row, "y")))
    return [
        Sample(image, tuple(points[image]), tuple(boxes[image]), split) for image, split in splits.items()
    ]


def _find_header(lines: list[str]) -> tuple[int, str] | None:
    """The header's index and the separator, which is whichever one splits it into the columns needed."""
    for index, line in enumerate(lines[:TITLE_LINES]):
        for separator in ",;\t|":
            columns = set(map(_column, line.split(separator)))
            if "image" in columns and (columns.issuperset(POINT) or columns.issuperset(CORNERS)):
                return index, separator
    return None


def _column(heading: str) -> str | None:
    word = re.sub("[^a-z0-9]", "", heading.lower())
    return next((name for name, pattern in SPELLINGS.items() if re.fullmatch(pattern, word)), None)


def _rows(file: Path, lines: list[str], start: int, separator: str) -> Iterator[tuple[int, dict[str, str]]]:
    reader = csv.reader(islice(lines, start, None), delimiter=separator, skipinitialspace=True)
    try:
        columns = [_column(heading) for heading in next(reader)]
        for cells in reader:
            if any(map(str.strip, cells)):
                row = {column: cell.strip() for column, cell in zip(columns, cells, strict=False) if column}
                yield start + reader.line_num, {"image": "", **row}
    except csv.Error as error:
        with reading(file, start + reader.line_num):
            raise InvalidInput(f"{error}.") from error


def _coordinate(row: dict[str, str], column: str) -> float:
    return number(row.get(column), column)
