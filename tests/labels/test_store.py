import shutil
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import pytest
from PIL import Image

from cropglass.errors import CropglassError, InvalidInput, NotFound
from cropglass.labels.store import LabelStore, NewLabel


def tile(shade, kind="PNG"):
    Image.new("RGB", (40, 30), (0, shade, 0)).save(file := BytesIO(), kind)
    return file.getvalue()


@pytest.fixture
def store(home):
    return LabelStore(home, "pineapple")


def test_the_same_pixels_are_one_label_under_any_name(store, home):
    assert store.add(tile(1), [(1, 2), (3, 4)], "a.png")[0] == "added"
    assert store.add(tile(1), [(3.004, 4), (1, 2)], "copy.png")[0] == "unchanged"
    assert store.revision == 1
    assert store.add(tile(1), [(1, 2)], "a.png")[0] == "changed"
    assert [label.points for label in store.list()] == [((1, 2),)]
    assert LabelStore.names(home) == ["pineapple"]


def test_a_tiff_is_not_replaced_by_its_preview(store):
    store.add(tile(1, "TIFF"), [], "a.tif")
    _, label = store.add(tile(1), [(1, 2)], "a.png")
    assert label.image.read_bytes() == tile(1, "TIFF")


def test_every_revision_can_be_read_again(store):
    _, label = store.add(tile(1), [(1, 2)], "a.png")
    store.add(tile(1), [], "a.png")
    store.remove(label.id)
    assert [[s.points for s in store.dataset(n).samples] for n in range(4)] == [[], [((1, 2),)], [()], []]
    with pytest.raises(NotFound):
        store.get(label.id)


@pytest.mark.parametrize(
    "bad",
    [NewLabel(tile(2), [(99, 2)], "b"), NewLabel(b"text", [], "b"), NewLabel(tile(1), [(1, 2)], "twin")],
)
def test_one_bad_label_saves_none(store, bad):
    with pytest.raises(InvalidInput):
        store.add_all([NewLabel(tile(1), [], "a"), bad], "export")
    assert (store.list(), store.revision) == ([], 0)


def test_a_validation_image_never_returns_to_training(store):
    _, label = store.add(tile(1), [], "a.png")
    store.hold_out([label.id])
    assert store.add(tile(1), [(1, 2)], "a.png")[1].split == "val"


def test_writers_at_once_lose_nothing(home):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: LabelStore(home, "pineapple").add(tile(n), [(n, 1)], "a.png"), range(18)))
    assert sorted(label.points[0][0] for label in LabelStore(home, "pineapple").list()) == list(range(18))


def test_a_home_can_be_moved(store, home, tmp_path):
    store.add(tile(1), [], "a.png")
    [label] = LabelStore(shutil.move(home, tmp_path / "moved"), "pineapple").list()
    assert label.image.read_bytes() == tile(1)


def test_a_newer_format_is_not_guessed_at(store):
    store.add(tile(1), [], "a.png")
    (store.folder / "revisions/2.json").write_text('{"format": 2}')
    with pytest.raises(CropglassError, match="newer Cropglass"):
        store.list()


@pytest.mark.parametrize("name", ["../models", "a/b", ""])
def test_a_name_cannot_leave_the_folder(home, name):
    with pytest.raises(InvalidInput):
        LabelStore(home, name)
