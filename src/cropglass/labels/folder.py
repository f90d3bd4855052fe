"""The files of a data set, and which image a label file means by a name."""

import os
import unicodedata
import warnings
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PurePosixPath

from PIL import ExifTags, Image

from cropglass.errors import InvalidInput
from cropglass.labels.shapes import Frame

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff", ".heic", ".heif", ".bmp"}


def files_under(root: Path) -> list[Path]:
    """Every file below a folder, in order, without hidden ones and macOS's resource forks."""
    found: list[Path] = []
    visited = set()
    for folder, folders, names in os.walk(root, followlinks=True):
        real = Path(folder).resolve()
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        found += (Path(folder, name) for name in sorted(names) if not name.startswith((".", "~$")))
    return found


def is_image(path: Path) -> bool:
    """Whether a file's name is an image's."""
    return path.suffix.lower() in IMAGE_SUFFIXES


def fold(name: str) -> str:
    """A name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def upright_size(image: Path) -> Frame:
    """An image's size after EXIF rotation, from its header alone."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(image) as opened:
            sideways = opened.format != "TIFF" and opened.getexif().get(ExifTags.Base.Orientation, 1) > 4
            return Frame(*(opened.size[::-1] if sideways else opened.size))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InvalidInput(f"{image} cannot be read as an image.") from error


class Folder:
    """Finds images by the names that label files give, which often are paths on another machine."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._frames: dict[Path, Frame] = {}

    @cached_property
    def files(self) -> list[Path]:
        """Every file."""
        return files_under(self.root)

    @cached_property
    def _images(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in filter(is_image, self.files):
            index[fold(path.name)].append(path)
            index[fold(path.stem)].append(path)
        return index

    def find(self, name: str, label_file: Path) -> Path | None:
        """The image with that name, with or without its suffix, or None."""
        given = PurePosixPath(name.strip().replace("\\", "/"))
        for base in (label_file.parent, self.root):
            if os.path.isfile(base / given):  # noqa: PTH113, since Path.is_file raises on an overlong name
                return Path(os.path.normpath(base / given))
        ranked = defaultdict(list)
        for path in self._images.get(fold(given.name), []):
            ranked[self._likeness(path, given, label_file)].append(path)
        if not ranked:
            return None
        best = ranked[max(ranked)]
        if len(best) > 1:
            raise InvalidInput(f"{name!r} could be {best[0]} or {best[1]}.", "Give its folder as well.")
        return best[0]

    def image(self, name: str, label_file: Path) -> Path:
        """The image with that name."""
        if found := self.find(name, label_file):
            return found
        raise InvalidInput(
            f"there is no image {name[:200]!r} under {self.root}.",
            "Put the images beside the labels, or name the folder that holds both.",
        )

    def frame(self, image: Path) -> Frame:
        """An image's upright size."""
        if image not in self._frames:
            self._frames[image] = upright_size(image)
        return self._frames[image]

    def _likeness(self, path: Path, given: PurePosixPath, label_file: Path) -> tuple[int, int, bool]:
        """Rank by trailing folders shared with the name, then by nearness to the label file."""
        folders = [fold(part) for part in path.parent.parts]
        stated = [fold(part) for part in given.parent.parts]
        tail = os.path.commonprefix([folders[::-1], stated[::-1]])
        words = {fold(part) for part in label_file.with_suffix("").parts}
        return (
            len(tail),
            len(words.intersection(folders)),
            any("mask" in part for part in folders[-1:]) is False,
        )
