"""Whatever a label file holds, reading it gives sound labels or a message, and never a crash.

CROPGLASS_FUZZ=5000 runs that many examples for each format in place of the usual few.
"""

import copy
import json
import os
import re
import zipfile
from io import BytesIO

import numpy as np
import pytest
import rasterio
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cropglass.errors import InvalidInput
from cropglass.labels import read_dataset

fuzz = settings(
    max_examples=int(os.environ.get("CROPGLASS_FUZZ", 60)), suppress_health_check=list(HealthCheck)
)

WORDS = [
    *"\"'\0\n\r,;<>&[]{}#:*/\\.-",
    "",
    "..",
    "nan",
    "1e999",
    "1e308",
    "-1e308",
    "0",
    "²",
    "a.png",
    "x" * 5000,
]
words = st.sampled_from(WORDS) | st.text(max_size=5) | st.floats().map(str) | st.integers().map(str)
values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from([10**400, "\ud800"]) | words,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(words, inner, max_size=2),
    max_leaves=5,
)


def mangled_text(data, text):
    """Swap, drop or double a few words or marks, and now and then spoil the bytes."""
    tokens = re.findall(r"[\w.]+|\W", text)
    for _ in range(data.draw(st.integers(1, 3))):
        index = data.draw(st.integers(0, len(tokens) - 1))
        tokens[index] = data.draw(words | st.sampled_from(tokens) | st.just(tokens[index] * 2))
    encoded = "".join(tokens).encode()
    return mangled_bytes(data, encoded) if data.draw(st.integers(0, 9)) == 9 else encoded


def mangled_bytes(data, encoded):
    start = data.draw(st.integers(0, len(encoded)))
    return (
        encoded[:start] + data.draw(st.binary(max_size=4)) + encoded[start + data.draw(st.integers(0, 4)) :]
    )


def mangled_json(data, document):
    """Replace or remove one value, at any depth."""
    document = copy.deepcopy(document)

    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            yield node, key
            yield from places(node[key])

    found = list(places(document))
    node, key = found[data.draw(st.integers(0, len(found) - 1))]
    if data.draw(st.integers(0, 4)):
        node[key] = data.draw(values)
    else:
        del node[key]
    return json.dumps(document)


def assert_sound_or_refused(root):
    try:
        dataset = read_dataset(root)
    except InvalidInput as error:
        assert str(root.parent) in error.detail or "no file or folder" in error.detail
        return
    for sample in dataset.samples:
        assert sample.image.is_file()
        assert all(0 <= x <= 200 and 0 <= y <= 100 for x, y in sample.centres)
        for box in sample.boxes:
            x0, y0, x1, y1 = box.xyxy
            assert box.label and 0 <= x0 < x1 <= 200 and 0 <= y0 < y1 <= 100


@pytest.mark.parametrize("name", ["csv", "points", "coco", "yolo", "voc", "label studio", "cvat", "manifest"])
@fuzz
@given(data=st.data())
def test_mangled_label_files(write, formats, name, data):
    files = {
        **formats,
        "points": {"points.csv": "image;x;y;split\na.png;10,5;20;train\na.png;;;train\n"},
        "manifest": {"cropglass.yaml": "sources: [{name: A, url: B}]\nrename: {blight: rot}\ngsd_cm: 2\n"},
    }[name]
    file = data.draw(st.sampled_from(list(files)))
    mangle = mangled_text if isinstance(files[file], str) else mangled_json
    base = formats["csv"] if name == "manifest" else {}
    assert_sound_or_refused(write({"a.png": (200, 100)} | base | files | {file: mangle(data, files[file])}))


@fuzz
@given(data=st.data())
def test_mangled_zip_files(write, formats, data):
    with zipfile.ZipFile(file := BytesIO(), "w") as archive:
        member = zipfile.ZipInfo("annotations.xml")
        archive.writestr(member, formats["cvat"]["annotations.xml"], zipfile.ZIP_DEFLATED)
    assert_sound_or_refused(write({"a.png": (200, 100), "export.zip": mangled_bytes(data, file.getvalue())}))


@fuzz
@given(data=st.data())
def test_mangled_images(write, formats, data):
    root = write({"a.png": (200, 100)} | formats["coco"])
    header, rest = (image := (root / "a.png").read_bytes())[:60], image[60:]
    assert_sound_or_refused(write({"a.png": mangled_bytes(data, header) + rest}))


@fuzz
@given(data=st.data())
def test_mangled_layers(write, data):
    def layer(kind, coordinates, **properties):
        feature = {"geometry": {"type": kind, "coordinates": coordinates}, "properties": properties}
        return {"type": "FeatureCollection", "features": [feature]}

    square = [[[10.0, 50.0], [10.001, 50.0], [10.001, 49.9995], [10.0, 49.9995], [10.0, 50.0]]]
    files = {
        "plants.geojson": layer("Point", [10.0005, 49.9998]),
        "areas.geojson": layer("Polygon", square, split="val"),
    }
    file = data.draw(st.sampled_from(list(files)))
    root = write(files | {file: mangled_json(data, files[file])})
    if not (root / "field.tif").exists():
        grid = rasterio.Affine(1e-5, 0, 10, 0, -1e-5, 50)
        with rasterio.open(
            root / "field.tif", "w", "GTiff", 200, 100, 3, "EPSG:4326", grid, "uint8"
        ) as raster:
            raster.write(np.full((3, 100, 200), 90, np.uint8))
    assert_sound_or_refused(root)


@fuzz
@given(
    points=st.lists(st.tuples(st.integers(8, 800), st.integers(8, 400)), unique=True),
    separator=st.sampled_from(",;\t"),
)
def test_points_survive_any_separator(write, points, separator):
    mark = "," if separator == ";" else "."
    rows = [("a.png", *(str(quarters / 4).replace(".", mark) for quarters in point)) for point in points]
    text = "\n".join(map(separator.join, [("image", "x", "y"), ("a.png", "", ""), *rows]))
    [sample] = read_dataset(write({"a.png": (200, 100), "points.csv": text})).samples
    assert sample.points == tuple((x / 4, y / 4) for x, y in points)
