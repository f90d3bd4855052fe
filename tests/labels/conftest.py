import json

import pytest
from PIL import Image


@pytest.fixture
def write(tmp_path):
    """Lay out a data set from {path: content}: a size makes an image, text is text, the rest is JSON."""

    def write(files):
        root = tmp_path / "set"
        for name, content in files.items():
            path = root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, tuple):
                Image.new("RGB", content, "green").save(path)
            elif isinstance(content, bytes):
                path.write_bytes(content)
            else:
                path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return root

    return write


@pytest.fixture
def formats():
    """The box (10, 20) to (110, 70), called blight, on the 200 x 100 image a.png, in each format."""
    region = {"x": 5, "y": 20, "width": 50, "height": 50, "rectanglelabels": ["blight"]}
    result = {
        "id": "r",
        "type": "rectanglelabels",
        "original_width": 200,
        "original_height": 100,
        "value": region,
    }
    return {
        "csv": {"boxes.csv": "image,xmin,ymin,xmax,ymax,label\na.png,10,20,110,70,blight\n"},
        "coco": {
            "coco.json": {
                "images": [{"id": 7, "file_name": "a.png", "width": 200, "height": 100}],
                "categories": [{"id": 0, "name": "rust"}, {"id": 5, "name": "blight"}],
                "annotations": [{"id": 1, "image_id": 7, "category_id": 5, "bbox": [10, 20, 100, 50]}],
            }
        },
        "yolo": {"a.txt": "1 0.30 0.45 0.50 0.50\n", "data.yaml": "names: [rust, blight]\n"},
        "voc": {
            "a.xml": "<annotation><size><width>200</width><height>100</height></size>\n"
            "<object><name>blight</name>"
            "<bndbox><xmin>11</xmin><ymin>21</ymin><xmax>110</xmax><ymax>70</ymax></bndbox>"
            "</object></annotation>"
        },
        "label studio": {
            "export.json": [{"data": {"image": "a.png"}, "annotations": [{"result": [result]}]}]
        },
        "cvat": {
            "annotations.xml": '<annotations>\n<image name="a.png" width="200" height="100">\n'
            '<box label="blight" xtl="10" ytl="20" xbr="110" ybr="70"/></image></annotations>'
        },
    }
