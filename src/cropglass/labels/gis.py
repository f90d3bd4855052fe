"""A point layer over a mosaic, with polygons around the ground on which every plant is marked."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import shapely
from numpy.typing import NDArray
from pyproj import CRS, Transformer
from rasterio.features import geometry_mask
from rasterio.io import DatasetReader
from rasterio.transform import Affine
from rasterio.windows import Window
from scipy.spatial import KDTree

from cropglass.errors import InvalidInput
from cropglass.labels.archive import cache_folder
from cropglass.labels.chips import write_chip
from cropglass.labels.dataset import Sample, Split
from cropglass.labels.faults import reading
from cropglass.labels.findings import Finding
from cropglass.labels.folder import Folder
from cropglass.labels.splits import parse_split

# A field's outline says nothing about where its plants were marked.
_BOUNDARY_NAME = re.compile("block|bound|field|parcel|alert", re.IGNORECASE)
_CHIP_SIDES = (512, 2048)
_PLANTS_ACROSS_A_CHIP = 10
_SLIVER = 0.05


@dataclass(frozen=True)
class _Layer:
    file: Path
    name: str
    crs: str | None
    shapes: NDArray[np.object_]
    splits: list[str | None]

    @property
    def title(self) -> str:
        return self.file.name if self.name == self.file.stem else f"{self.file.name}:{self.name}"

    @property
    def holds_points(self) -> bool:
        return bool((shapely.get_dimensions(self.shapes) == 0).any())

    def in_pixels(self, raster: DatasetReader) -> NDArray[np.object_]:
        """The shapes in a raster's pixels."""
        if self.crs is None:
            raise InvalidInput(
                f"{self.file} states no coordinate system.", "Export it with one (a .prj file)."
            )
        to_map = Transformer.from_crs(CRS(self.crs).to_2d(), CRS(raster.crs.to_wkt()).to_2d(), always_xy=True)
        to_pixels = ~raster.transform
        with np.errstate(invalid="ignore"):
            shapes = shapely.transform(
                self.shapes, lambda xy: np.column_stack(to_pixels * to_map.transform(*xy.T))
            )
        if not np.isfinite(shapely.get_coordinates(shapes)).all():
            raise InvalidInput(f"{self.file} has coordinates that its coordinate system cannot hold.")
        return shapes


def read_layers(files: list[Path], around: list[Path], folder: Folder) -> list[Finding]:
    """Chips of each folder's mosaic, for the point layer in `files`. `around` may hold its labelled areas."""
    layers: dict[Path, list[_Layer]] = defaultdict(list)
    for file in dict.fromkeys([*files, *around]):
        with reading(file):
            layers[file.parent] += _load(file)
    findings = []
    for parent, found in layers.items():
        points = [layer for layer in found if layer.holds_points and layer.file in files]
        if len(points) > 1:
            titles = " and ".join(layer.title for layer in points)
            raise InvalidInput(f"{parent} has several point layers: {titles}.", "Name the file to read.")
        for layer in points:
            areas = _labelled_areas([other for other in found if not other.holds_points], layer)
            with reading(layer.file), rasterio.open(_mosaic_under(areas, folder)) as raster:
                findings += (Finding(layer.file, sample) for sample in _cut(raster, layer, areas))
    return findings


def _load(file: Path) -> Iterator[_Layer]:
    try:
        for name, kind in pyogrio.list_layers(file):
            if kind is not None:
                meta, _, wkb, columns = pyogrio.raw.read(file, layer=name, force_2d=True)
                fields = {
                    field.lower(): column for field, column in zip(meta["fields"], columns, strict=True)
                }
                splits = [
                    text if isinstance(text, str) else None for text in fields.get("split", [None] * len(wkb))
                ]
                if len(wkb):
                    yield _Layer(file, name, meta["crs"], shapely.from_wkb(wkb, on_invalid="fix"), splits)
    except (RuntimeError, ValueError, shapely.errors.ShapelyError) as error:
        raise InvalidInput(f"this cannot be read as a GIS layer ({error}).") from error


def _labelled_areas(layers: list[_Layer], points: _Layer) -> _Layer:
    chosen = (
        [layer for layer in layers if any(layer.splits)]
        or [layer for layer in layers if re.search("label|annotat", layer.title, re.IGNORECASE)]
        or [layer for layer in layers if not _BOUNDARY_NAME.search(layer.name)]
    )
    if len(chosen) != 1:
        found = f"Any of {', '.join(layer.title for layer in chosen)} could" if chosen else "No polygon layer"
        raise InvalidInput(
            f"{found} say{'' if chosen else 's'} where {points.file} marks every plant.",
            "Draw polygons around that ground, and save them beside the points as labelled-areas.",
        )
    return chosen[0]


def _mosaic_under(areas: _Layer, folder: Folder) -> Path:
    rasters = [image for image in folder.images if image.suffix.lower() in {".tif", ".tiff"}]
    near = [image for image in rasters if image.is_relative_to(areas.file.parent)] or rasters
    mosaics = []
    for path in near:
        with rasterio.open(path) as raster:
            shapes = shapely.make_valid(areas.in_pixels(raster)) if raster.crs and raster.count >= 3 else []
            if shapely.intersects(shapes, _extent(raster)).any():
                mosaics.append(path)
    if not mosaics:
        raise InvalidInput(
            f"no colour GeoTIFF under {folder.root} overlaps {areas.title}.",
            "Put the mosaic beside the layers, and check their coordinate systems.",
        )
    if len(mosaics) > 1:
        raise InvalidInput(
            f"{mosaics[0].name} and {mosaics[1].name} both lie under {areas.title}.",
            "Give each mosaic a folder with its own layers.",
        )
    return mosaics[0]


def _extent(raster: DatasetReader) -> shapely.Polygon:
    return shapely.box(0, 0, raster.width, raster.height)


def _cut(raster: DatasetReader, layer: _Layer, areas: _Layer) -> Iterator[Sample]:
    points = np.unique(shapely.get_coordinates(_checked(layer, raster, dimension=0)), axis=0)
    ground = _ground_by_split(areas, raster)
    if not any(shapely.intersects_xy(shape, *points.T).any() for shape in ground.values()):
        raise InvalidInput(
            f"none of its points lies in {areas.title}.", "Check both layers' coordinate systems."
        )
    tree = KDTree(points)
    spacing = np.median(tree.query(points, k=2)[0][:, 1])
    side = int(np.clip(spacing * _PLANTS_ACROSS_A_CHIP, *_CHIP_SIDES))
    mosaic = Path(raster.name)
    cache = cache_folder(
        "chips", mosaic, str((side, *ground)).encode(), *(shape.wkb for shape in ground.values())
    )
    cache.mkdir(parents=True, exist_ok=True)
    unclaimed = np.ones(len(points), bool)
    for split, shape in ground.items():
        for number, part in enumerate(shapely.get_parts(shape)):
            shapely.prepare(part)
            for window in _windows(part, side):
                corner, size = (
                    np.array([window.col_off, window.row_off]),
                    np.array([window.width, window.height]),
                )
                near = np.array(tree.query_ball_point(corner + size / 2, size.max() / 2, p=np.inf), int)
                within = ((points[near] >= corner) & (points[near] <= corner + size)).all(axis=1)
                mine = np.sort(near[within & unclaimed[near] & shapely.intersects_xy(part, *points[near].T)])
                unclaimed[mine] = False
                piece = shapely.clip_by_rect(part, *corner, *(corner + size))
                if piece.is_empty or (not len(mine) and piece.area < _SLIVER * size.prod()):
                    continue
                path = cache / f"{mosaic.stem}_{split or 'area'}{number}_x{corner[0]}_y{corner[1]}.tif"
                if not path.exists():
                    inside = geometry_mask(
                        [piece], size[::-1], Affine.translation(*corner), all_touched=True, invert=True
                    )
                    write_chip(raster, window, path, inside)
                yield Sample(
                    path, tuple((x, y) for x, y in (points[mine] - corner).round(3).tolist()), split=split
                )


def _checked(layer: _Layer, raster: DatasetReader, dimension: int) -> NDArray[np.object_]:
    """A layer's shapes in pixels, which must all be points (0) or all polygons (2)."""
    dimensions = shapely.get_dimensions(layer.shapes)
    for index in np.flatnonzero((dimensions != dimension) & (dimensions >= 0))[:1]:
        with reading(layer.file, f"feature {index + 1}"):
            wanted = "polygon" if dimension else "point"
            raise InvalidInput(f"a {layer.shapes[index].geom_type} stands among {wanted}s.", "Remove it.")
    return layer.in_pixels(raster)


def _ground_by_split(areas: _Layer, raster: DatasetReader) -> dict[Split | None, shapely.Geometry]:
    """The labelled ground of each split. Where areas overlap, the held-out one keeps the ground."""
    shapes: dict[Split | None, list[shapely.Geometry]] = {"test": [], "val": [], "train": [], None: []}
    for index, (shape, text) in enumerate(
        zip(_checked(areas, raster, dimension=2), areas.splits, strict=True)
    ):
        with reading(areas.file, f"feature {index + 1}"):
            shapes[parse_split(text)].append(shapely.make_valid(shape))
    free, ground = _extent(raster), {}
    for split, polygons in shapes.items():
        parts = shapely.get_parts(shapely.union_all(polygons).intersection(free))
        if len(parts := parts[shapely.area(parts) >= 1]):
            ground[split] = shapely.MultiPolygon(list(parts))
            free = free.difference(ground[split])
    return ground


def _windows(part: shapely.Polygon, side: int) -> Iterator[Window]:
    """Equal windows of about `side` pixels that cover a polygon's bounds."""
    x0, y0, x1, y1 = np.round(part.bounds, 3)
    spans = ((math.floor(x0), math.ceil(x1)), (math.floor(y0), math.ceil(y1)))
    xs, ys = (
        np.linspace(low, high, max(1, round((high - low) / side)) + 1).round().astype(int).tolist()
        for low, high in spans
    )
    for (top, bottom), (left, right) in product(pairwise(ys), pairwise(xs)):
        yield Window(left, top, right - left, bottom - top)
