import zipfile

import pytest

from cropglass.errors import InvalidInput
from cropglass.labels import read_dataset
from cropglass_client.schemas import Source

SIZE = (200, 100)
ROW = "0 0.3 0.45 0.5 0.5"


def splits(root):
    return {sample.image.stem: sample.split for sample in read_dataset(root).samples}


@pytest.mark.parametrize(
    "files",
    [
        {
            "a.png": SIZE,
            "b.png": SIZE,
            "train.csv": "image,x,y\na.png,5,5",
            "val2017.csv": "image,x,y\nb.png,5,5",
        },
        {"train/a.png": SIZE, "Valid/b.png": SIZE, "points.csv": "image,x,y\na.png,5,5\nb.png,5,5"},
        {
            "train/images/a.png": SIZE,
            "train/labels/a.txt": ROW,
            "valid/images/b.png": SIZE,
            "valid/labels/b.txt": ROW,
        },
        {
            "images/train/a.png": SIZE,
            "labels/train/a.txt": ROW,
            "images/val/b.png": SIZE,
            "labels/val/b.txt": ROW,
        },
        {
            **{"north/a.png": SIZE, "north/a.txt": ROW, "south/b.png": SIZE, "south/b.txt": ROW},
            "data.yaml": "train: /content/north\nval: ../south/\nnames: [plant]",
        },
        {
            **{
                "JPEGImages/a.png": SIZE,
                "Annotations/a.xml": "<annotation/>",
                "ImageSets/Main/train.txt": "a",
            },
            **{
                "JPEGImages/b.png": SIZE,
                "Annotations/b.xml": "<annotation/>",
                "ImageSets/Main/val.txt": "b\n",
            },
        },
    ],
)
def test_splits_come_from_names_folders_and_lists(write, files):
    assert splits(write(files)) == {"a": "train", "b": "val"}


def test_a_test_plot_is_no_test_split(write):
    assert splits(write({"test plots/test_1.png": SIZE, "test plots/test_1.txt": ROW})) == {"test_1": None}


def test_an_image_in_two_splits_is_refused(write):
    with pytest.raises(InvalidInput, match="is in test and in train"):
        read_dataset(
            write({"a.png": SIZE, "train.csv": "image,x,y\na.png,5,5", "test.csv": "image,x,y\na.png,5,5"})
        )


def test_a_bare_name_means_the_image_in_the_label_files_own_split(write):
    files = {"train/a.png": SIZE, "val/a.png": SIZE, "annotations/val.csv": "image,x,y\na.png,5,5"}
    [sample] = read_dataset(write(files) / "annotations/val.csv").samples
    assert sample.image.parent.name == "val"


def test_a_name_that_fits_two_images_is_refused(write):
    with pytest.raises(InvalidInput, match=r"line 2: 'a.png' could be .*north.* or .*south"):
        read_dataset(write({"north/a.png": SIZE, "south/a.png": SIZE, "points.csv": "image,x,y\na.png,5,5"}))


def test_other_files_do_no_harm(write, caplog):
    clutter = {
        "yields.csv": "block,tonnes",
        "._points.csv": b"\0\5\xff",
        "notes.txt": b"\xff",
        "run.json": {},
    }
    assert splits(write({"a.png": SIZE, "points.csv": "image,x,y\na.png,5,5"} | clutter)) == {"a": None}
    assert "yields.csv" in caplog.text


@pytest.mark.parametrize(
    ("name", "message"), [("", "holds no labelled image"), ("gone", "no file or folder")]
)
def test_no_labels(write, name, message):
    with pytest.raises(InvalidInput, match=message):
        read_dataset(write({"a.png": SIZE}) / name)


def test_companion_files_add_sentences_a_caption_and_a_mask(write):
    root = write(
        {
            "train/images/a.png": SIZE,
            "train/labels/a.txt": f"{ROW}\n0 0.8 0.5 0.1 0.1",
            "train/sentences/a.txt": "-\nBrown\u00a0rings.\n",
            "train/captions/a.txt": "Two leaves,\none diseased.\n",
            "train/lesion_masks/a.png": SIZE,
        }
    )
    [sample] = read_dataset(root).samples
    assert [box.sentence for box in sample.boxes] == [None, "Brown rings."]
    assert (sample.caption, sample.lesion_mask) == (
        "Two leaves, one diseased.",
        root / "train/lesion_masks/a.png",
    )


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"sentences/a.txt": "One.\nTwo."}, "2 sentences for 1 boxes"),
        ({"lesion_masks/a.png": (9, 9)}, "mask is 9 x 9"),
    ],
)
def test_companion_files_must_fit(write, files, message):
    with pytest.raises(InvalidInput, match=message):
        read_dataset(write({"a.png": SIZE, "a.txt": ROW} | files))


def test_the_manifest_gives_credit_names_crops_and_resolution(write, formats):
    manifest = """
        sources: [{name: North field, license: CC BY 4.0, credit: The co-operative}]
        rename: {Blight: early blight}
        crop: tomato
        gsd_cm: 1.5
    """
    dataset = read_dataset(write({"a.png": SIZE, "Cropglass.YAML": manifest} | formats["yolo"]))
    [box] = dataset.samples[0].boxes
    assert (box.label, box.crop, dataset.samples[0].gsd_cm) == ("early blight", "tomato", 1.5)
    assert dataset.sources == [Source(name="North field", licence="CC BY 4.0", credit="The co-operative")]


def test_a_manifest_joins_data_sets_that_lie_elsewhere(write, monkeypatch):
    root = write(
        {
            **{
                "one/a.png": SIZE,
                "one/a.txt": ROW,
                "one/classes.txt": "Rust",
                "one/cropglass.yaml": "sources: {name: A}",
            },
            **{"two/b.png": SIZE, "two/b.txt": ROW, "two/classes.txt": "rust "},
            "recipes/both.yaml": "data: [../one, $PLACE/two]",
        }
    )
    monkeypatch.setenv("PLACE", str(root))
    dataset = read_dataset(root / "recipes/both.yaml")
    assert [sample.boxes[0].label for sample in dataset.samples] == ["Rust", "Rust"]
    assert [source.name for source in dataset.sources] == ["A", "two"]


@pytest.mark.parametrize("text", ["source: {name: A}", "sources: {name: A, lisence: MIT}", "format: 2"])
def test_a_manifest_with_an_unknown_key_or_format_is_refused(write, text):
    with pytest.raises(InvalidInput, match=r"cropglass\.yaml, (source|format)"):
        read_dataset(write({"a.png": SIZE, "a.txt": ROW, "cropglass.yaml": text}))


def test_a_zipped_export_finds_its_images_beside_it_and_stays_in_the_cache(write, formats, home):
    root = write({"a.png": SIZE})
    with zipfile.ZipFile(root / "export.zip", "w") as archive:
        archive.writestr("../../../../annotations.xml", formats["cvat"]["annotations.xml"])
    assert (
        read_dataset(root).samples[0].centres
        == read_dataset(root / "export.zip").samples[0].centres
        == [(60, 45)]
    )
    assert [path.is_relative_to(home / "cache") for path in root.parent.rglob("annotations.xml")] == [True]


def test_a_zip_bomb_is_refused_unopened(write, home):
    root = write({"a.png": SIZE})
    with zipfile.ZipFile(root / "export.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("points.csv", bytes(101_000_000))
    with pytest.raises(InvalidInput, match="past the limit"):
        read_dataset(root / "export.zip")
    assert not list(home.rglob("*.csv"))


def test_xml_entities_neither_read_files_nor_multiply(write, formats):
    root = write({"a.png": SIZE, "private.dat": "private"})
    xml = formats["voc"]["a.xml"].replace("blight", "blight&e9;")
    write({"a.xml": f'<!DOCTYPE annotation [<!ENTITY e9 SYSTEM "{root}/private.dat">]>{xml}'})
    assert read_dataset(root).samples[0].boxes[0].label == "blight"
    laughs = "".join(f'<!ENTITY e{level} "{f"&e{level - 1};" * 10}">' for level in range(1, 10))
    write({"a.xml": f'<!DOCTYPE annotation [<!ENTITY e0 "{"ha" * 50}">{laughs}]>{xml}'})
    with pytest.raises(InvalidInput, match="not valid XML"):
        read_dataset(root)
