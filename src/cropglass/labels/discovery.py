"""From a folder or a label file to a data set."""

from dataclasses import replace
from pathlib import Path

from cropglass.errors import InvalidInput
from cropglass.labels.coco import read_coco
from cropglass.labels.dataset import Dataset, Sample
from cropglass.labels.documents import load_json
from cropglass.labels.faults import reading
from cropglass.labels.folder import Folder
from cropglass.labels.point_csv import read_table
from cropglass.labels.splits import split_of
from cropglass.labels.yolo import read_yolo


def read_dataset(path: Path | str) -> Dataset:
    """Read a folder or a label file, in whichever format it is."""
    path = Path(path).absolute()
    folder = Folder(path if path.is_dir() else path.parent)
    found: list[tuple[Path, Sample]] = []
    for file in folder.files if path.is_dir() else [path]:
        with reading(file):
            if file.suffix == ".csv":
                found += ((file, sample) for sample in read_table(file, folder) or [])
            elif file.suffix == ".json":
                found += ((file, sample) for sample in read_coco(load_json(file), file, folder))
    if path.is_dir() or path.suffix == ".yaml":
        found += read_yolo(folder)
    if not found:
        raise InvalidInput(f"{path} holds no labels.")
    return Dataset(
        [
            replace(
                sample,
                points=tuple(dict.fromkeys(sample.points)),
                split=sample.split or split_of(file.relative_to(folder.root)),
            )
            for file, sample in found
        ]
    )
